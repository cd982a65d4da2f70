"""DELA (Hang & Zhang, ICML 2022)."""

from typing import Any

import keras
import tensorflow as tf

from dela_tf import checks, internals
from dela_tf.errors import InputError
from dela_tf.layers.candidate_confidence import CandidateConfidence
from dela_tf.layers.feature_votes import FeatureVotes
from dela_tf.layers.kl_regularizer import gated_kl
from dela_tf.layers.label_heads import gather_rows
from dela_tf.layers.sparse_products import looked_up_product, sparse_products
from dela_tf.layers.tensors import Block
from dela_tf.losses import Targets, sampled_cross_entropy
from dela_tf.losses.label_sampling import draw_offsets
from dela_tf.losses.shortlist import Shortlist, draw_shortlist
from dela_tf.modeling.registry import register
from dela_tf.models.dela.dela_sn import DELASharedNoise
from dela_tf.models.dela.gated import GatedModel


@register("dela")
class DELA(GatedModel, DELASharedNoise):
    """Learns which latent features are useless for each label, and to ignore them.

    In training, label k reads `z + gates_k * noise`, where a gate of 1 marks a feature as not
    informative and a closed gate is 0.5. The loss per row is

        sum_k BCE(logit_k, y_k) + beta * mean_k KL(N(z, gates_k^2 * variance) || N(0, I))

    Prediction adds no noise, and so takes one decoder pass for all labels.

    Args:
        num_labels: The number of labels.
        beta: The weight of the KL term. Default 1e-4.
        latent_dim: The width of `z`. Default 50.
        temperature: Positive float. Lower values give gate samples closer to 0 and 1. Default 2/3.
        sampled_labels: Labels per row that get their own decoder pass in a training step.
            Default 2; None is the exact objective.
        dropout: The dropout rate after each encoder layer. Default 0.
        candidates: Allow that a given label is false. Each then counts as a positive only by its
            confidence, and as a negative by the rest; see `CandidateConfidence`. Default False.
        shortlist: Let a step of `fit` score only its batch's own labels and this many random ones,
            and read only the features that it holds. The loss stays unbiased. With `SparseAdam`,
            the step's cost then does not grow with the features or the labels. Default None.
        votes: Let each feature also raise the logits of this many labels directly, which holds
            what the narrow layers cannot about rare ones. `Classifier` counts these weights after
            training; `fit` leaves them at zero. Default None.
        backbone, front_ends, input_dropout, positive_weight, seed: See `MultiLabelModel`.

    Example:
        >>> model = DELA(num_labels=374, beta=1e-4)
        >>> model.compile(optimizer="adam", metrics=["average_precision"])

    Reference:
        Hang & Zhang, "Dual Perspective of Label-Specific Feature Learning for Multi-Label
        Classification", ICML 2022.
    """

    use = "The first choice for most data."
    cost = "Little more than a plain network's, whatever the number of labels."
    closed_gate = 0.5  # At 0 a closed gate would have no variance, and an infinite KL.

    def __init__(
        self,
        num_labels: int,
        *,
        candidates: bool = False,
        shortlist: int | None = None,
        votes: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.candidates = checks.flag("candidates", candidates)
        self.shortlist = checks.optional_count("shortlist", shortlist)
        if shortlist and (candidates or self.direct_share or self.sampled_labels is None):
            raise InputError(
                "`shortlist` cannot go with `candidates`, a direct path or `sampled_labels=None`, "
                "which score every label; set it to None."
            )
        if candidates:
            self.confidence = CandidateConfidence(name="confidence")
        self.votes = checks.optional_count("votes", votes)
        self.feature_votes = FeatureVotes(num_labels, votes, name="votes") if votes else None

    def build_network(self, num_features: int) -> None:
        super().build_network(num_features)
        if self.feature_votes is not None:
            self.feature_votes.build((None, num_features))

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        if self.shortlist and isinstance(features, tf.SparseTensor):
            start, projected = (looked_up_product(features, table) for table in self._tables()[:2])
            z = self.latent(self._encoded(start, training=False))
            logits = self.heads(self.decoder.finish(projected, z))
        else:
            logits = super().logits(features)
        if self.feature_votes is None:
            return logits
        return tf.cast(logits, tf.float32) + self.feature_votes(features)

    def _soft_targets(self, targets: Targets, logits: tf.Tensor) -> Targets:
        if not self.candidates:
            return targets
        known = tf.sign(targets.weights)
        values = self.confidence(targets.values, known, tf.cast(logits, tf.float32), training=True)
        return targets._replace(values=values)

    def _gates(self, z: tf.Tensor) -> tf.Tensor:
        return self.gate(self.gate_logits(z), training=True)

    @property
    def sparse_tables(self) -> list[keras.Variable]:
        if not self.shortlist:
            return []
        inputs = [self.encoder.dense[0].kernel, self.decoder.x_kernel]
        return [*inputs, self.heads.kernel, self.heads.bias, self.gate_logits.table]

    def _tables(self) -> list[tf.Variable]:
        with internals.autocast_scope(None):  # Mixed precision would cast each table whole.
            return [weight.value for weight in self.sparse_tables]

    def _encoded(self, start: tf.Tensor, training: bool) -> tf.Tensor:
        """Run the encoder on from the features' product with its first kernel, (rows, 256)."""
        first = self.encoder.dense[0]
        return self.encoder.after_first(first.activation(start + first.bias), training)

    @property
    def has_sparse_step(self) -> bool:
        return bool(self.shortlist)

    def sparse_row_losses(self, features: Block, y: Block) -> tf.Tensor:
        assert self.shortlist
        labels = draw_shortlist(
            y, self.num_labels, self.shortlist, self.label_seeds, self.positive_weight
        )
        return self.shortlist_losses(features, labels)

    def shortlist_losses(self, features: Block, shortlist: Shortlist) -> tf.Tensor:
        """Estimate `training_loss`, (rows,), without bias in its value or its gradient.

        Only the needed rows of `sparse_tables` are read, so their gradients are `tf.IndexedSlices`.
        """
        gate_logits, dtype = self.gate_logits, features.dtype
        encoder_table, decoder_table, *label_tables = self._tables()
        kernel, bias, gate_rows = (
            tf.cast(tf.gather(t, shortlist.labels), dtype) for t in label_tables
        )
        start, projected = sparse_products(features, [encoder_table, decoder_table])

        hidden = self._encoded(start, training=True)
        z, log_variance = self.latent(hidden), self.log_variance(hidden)
        gates = self.gate(gate_logits.of_rows(gate_rows), training=True)
        noise = self.perturbation.sample_noise(log_variance)

        def drawn_logits(places: tf.Tensor) -> tf.Tensor:
            views = self.perturbation([z, log_variance, gather_rows(gates, places)], noise=noise)
            decoded = self.decoder.finish(projected, views)
            return tf.reduce_sum(decoded * gather_rows(kernel, places), -1) + gather_rows(
                bias, places
            )

        mean_gate = tf.stop_gradient(tf.reduce_mean(gates, axis=0))
        decoded = self.decoder.finish(projected, z + mean_gate * noise)
        logits, targets = tf.matmul(decoded, kernel, transpose_b=True) + bias, shortlist.targets
        offsets = draw_offsets(targets, self.label_seeds)
        entropy = sampled_cross_entropy(
            targets, logits, drawn_logits, offsets, self.sampled_labels or 1
        )
        return entropy + self.beta * gated_kl(
            z, log_variance, gates, shortlist.weights / self.num_labels
        )

    def training_logits(self, features: tf.Tensor) -> tf.Tensor:
        if self.candidates:
            raise self._cannot_nest("`candidates`")
        return super().training_logits(features)

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        z, log_variance, gates = inputs = self._latent_inputs(features)
        noise = self.perturbation.sample_noise(log_variance)

        def views(own: tf.Tensor) -> tf.Tensor:
            return self.perturbation([z, log_variance, own], noise=noise)

        entropy, logits = self._gated_cross_entropy(features, gates, views, targets)
        return entropy + self.kl.row_penalties(inputs), logits
