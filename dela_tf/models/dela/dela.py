"""DELA (Hang & Zhang, ICML 2022)."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from dela_tf import internals
from dela_tf.layers.candidate_confidence import CandidateConfidence
from dela_tf.layers.heads import Standardiser, gather_rows
from dela_tf.layers.noise import gated_kl
from dela_tf.layers.sparse import FeatureVotes, looked_up_product, sparse_products
from dela_tf.layers.tensors import Block
from dela_tf.losses import Targets, sampled_cross_entropy
from dela_tf.losses.sampling import Shortlist, draw_offsets, draw_shortlist
from dela_tf.models.dela.ablations import DELASharedNoise, GatedModel
from dela_tf.models.registry import register
from dela_tf.support import checks
from dela_tf.support.errors import InputError, require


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
        head_width: The width of the decoder's last layer, and so of each head. Default 512.
        candidates: Allow that a given label is false. Each then counts as a positive only by its
            confidence, and as a negative by the rest; see `CandidateConfidence`. Default False.
        shortlist: Let a step of `fit` score only its batch's own labels and this many random ones,
            and read only the features that it holds. The loss stays unbiased. With `SparseAdam`,
            the step's cost then does not grow with the features or the labels. Default None.
        standardise: With a `shortlist`, normalise the heads' input over each batch, under which
            rare labels learn far sooner. Default False.
        votes: Let each feature also raise the logits of this many labels directly; see
            `FeatureVotes`. `fit` leaves these weights at zero. Default None.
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
        standardise: bool = False,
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
        self.standardise = checks.flag("standardise", standardise)
        require(shortlist or not standardise, "standardise", "false without a `shortlist`", True)
        self.standardiser = Standardiser(name="standardiser") if standardise else None
        if candidates:
            self.confidence = CandidateConfidence(name="confidence")
        self.votes = checks.optional_count("votes", votes)
        self.feature_votes = FeatureVotes(num_labels, votes, name="votes") if votes else None

    def build_network(self, num_features: int) -> None:
        super().build_network(num_features)
        if self.standardiser is not None:
            self.standardiser.build((None, self.head_width))
        if self.feature_votes is not None:
            self.feature_votes.build((None, num_features))

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        if self.shortlist and isinstance(features, tf.SparseTensor):
            start, projected = (
                looked_up_product(features, table) for table in self._uncast_tables()[:2]
            )
            z = self.latent(self._encoded(start, training=False))
        else:
            z = self.latent(self.encoder(features, training=False))
            projected = self.decoder.project(features)
        decoded = self.decoder.finish(projected, z)
        logits = self.heads(self.standardiser(decoded) if self.standardiser else decoded)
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
    def _tables(self) -> list[keras.Variable]:
        """The two weights with a row for each feature, and the three with one for each label."""
        inputs = [self.encoder.dense[0].kernel, self.decoder.x_kernel]
        return [*inputs, self.heads.kernel, self.heads.bias, self.gate_logits.table]

    @property
    def sparse_tables(self) -> list[keras.Variable]:
        return self._tables if self.shortlist else []

    def _uncast_tables(self) -> list[tf.Variable]:
        with internals.autocast_scope(None):  # Mixed precision would cast each table whole.
            return [weight.value for weight in self._tables]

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
        return self.shortlist_losses(features, labels)[0]

    def _common_pass(
        self, projected: tf.Tensor, z: tf.Tensor, noise: tf.Tensor
    ) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        """Decode one view for all labels, (rows, head_width), and give a decoder for other views.

        This view does not depend on the listed labels, so its moments bring no bias.
        """
        decoded = self.decoder.finish(projected, z + (1 + self.closed_gate) / 2 * noise)
        finish = self.standardiser.fitted_to(decoded) if self.standardiser else tf.identity
        return finish(decoded), lambda views: finish(self.decoder.finish(projected, views))

    def shortlist_losses(
        self, features: Block, shortlist: Shortlist
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Estimate `training_loss` for the listed labels, without bias in its value or gradient.

        Only the needed rows of `sparse_tables` are read, so their gradients are `tf.IndexedSlices`.
        """
        gate_logits, dtype = self.gate_logits, features.dtype
        encoder_table, decoder_table, *label_tables = self._uncast_tables()
        kernel, bias, gate_rows = (
            tf.cast(tf.gather(t, shortlist.labels), dtype) for t in label_tables
        )
        start, projected = sparse_products(features, [encoder_table, decoder_table], by_row=True)

        hidden = self._encoded(start, training=True)
        z, log_variance = self.latent(hidden), self.log_variance(hidden)
        gates = self.gate(gate_logits.of_rows(gate_rows), training=True)
        noise = self.perturbation.sample_noise(log_variance)

        common, decode = self._common_pass(projected, z, noise)

        def drawn_logits(places: tf.Tensor) -> tf.Tensor:
            views = self.perturbation([z, log_variance, gather_rows(gates, places)], noise=noise)
            products = decode(views) * gather_rows(kernel, places)
            return tf.reduce_sum(products, -1) + gather_rows(bias, places)

        logits, targets = tf.matmul(common, kernel, transpose_b=True) + bias, shortlist.targets
        offsets = draw_offsets(targets, self.label_seeds)
        entropy = sampled_cross_entropy(
            targets, logits, drawn_logits, offsets, self.sampled_labels or 1
        )
        kl = gated_kl(z, log_variance, gates, shortlist.weights / self.num_labels)
        return entropy + self.beta * kl, logits

    def training_logits(self, features: tf.Tensor) -> tf.Tensor:
        if self.candidates:
            raise self._cannot_nest("`candidates`")
        return super().training_logits(features)

    def _noisy_logits(self, features: tf.Tensor, inputs: list[tf.Tensor]) -> tf.Tensor:
        if not self.standardise:
            return super()._noisy_logits(features, inputs)
        noise = self.perturbation.sample_noise(inputs[1])
        _, decode = self._common_pass(self.decoder.project(features), inputs[0], noise)
        return self.heads(decode(self.perturbation(inputs, noise=noise)))

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        if self.standardise:
            every_label = Shortlist(tf.range(self.num_labels), tf.ones(self.num_labels), targets)
            return self.shortlist_losses(features, every_label)
        if isinstance(features, tf.SparseTensor):
            start, projected = sparse_products(features, self._uncast_tables()[:2], by_row=False)
            hidden = self._encoded(start, training=True)
        else:
            hidden, projected = (
                self.encoder(features, training=True),
                self.decoder.project(features),
            )
        z, log_variance, gates = inputs = self._latent_inputs(hidden)
        noise = self.perturbation.sample_noise(log_variance)

        def views(own: tf.Tensor) -> tf.Tensor:
            return self.perturbation([z, log_variance, own], noise=noise)

        entropy, logits = self._gated_cross_entropy(projected, gates, views, targets)
        return entropy + self.kl.row_penalties(inputs), logits
