"""MPVAE (Bai, Kong & Gomes, IJCAI 2020)."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf.layers.dense import KERNELS, ReLUStack, linear_dense
from dela_tf.layers.noise import Gaussian
from dela_tf.layers.tensors import densify, joined, probit_logit
from dela_tf.losses import Targets, pair_loss
from dela_tf.losses.probit import correlated_noise, probit_samples, sample_likelihood_loss
from dela_tf.models.base import AnyLabels, MultiLabelModel, Options, SearchSpace
from dela_tf.models.registry import register
from dela_tf.support import checks

SHARPNESS, KL_WEIGHT = 5.0, 1.1
_FULL_RANK_LABELS = 100


@register("mpvae")
class MPVAE(MultiLabelModel):
    """Two aligned variational encoders, decoded into a probit model with correlated labels.

    One encoder sees the labels and the other only the features. Both are trained on

        likelihood_weight * -log P(y) + ranking_weight * pair loss,

    plus 1.1 KL(label encoder || feature encoder). Prediction uses the feature encoder alone.

    Args:
        num_labels: The number of labels.
        likelihood_weight, ranking_weight: As above.
        latent_dim: The width of the latent space.
        samples: Monte Carlo draws per row. By default 100, or 10 above 100 labels.
        dropout: After each encoder layer.
        **kwargs: See `MultiLabelModel`.
    """

    source = "Bai, Kong & Gomes, IJCAI 2020"
    use = "When you want the labels' correlations as well; see `label_covariance`."
    cost = "Training holds samples by rows by labels; prediction is one pass."
    departures = (
        "Prediction uses the latent mean and the exact marginal probability, not 10,000 draws.",
        "Above 100 labels the covariance has rank 100, and 10 draws are taken.",
        "The default weights are our reading of those in the DELA paper.",
        "Unknown labels are integrated out, and are 0.5 to the label encoder.",
        "Thresholds come from validation rows, where the authors' code picks them on test rows.",
    )
    refused_options = ("positive_weight",)

    def __init__(
        self,
        num_labels: int,
        *,
        likelihood_weight: float = 0.5,
        ranking_weight: float = 10.0,
        latent_dim: int = 50,
        samples: int | None = None,
        dropout: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.likelihood_weight = checks.non_negative("likelihood_weight", likelihood_weight)
        self.ranking_weight = checks.non_negative("ranking_weight", ranking_weight)
        self.latent_dim = checks.count("latent_dim", latent_dim)
        usual = 100 if num_labels <= _FULL_RANK_LABELS else 10
        self.samples = checks.optional_count("samples", samples) or usual
        self.dropout = checks.fraction("dropout", dropout)

        def network(name: str, widths: tuple, rate: float, outputs: int | None) -> ReLUStack:
            return ReLUStack(widths, rate, self._seeds(), 0.0, outputs, ["glorot"] * 2, name=name)

        self.feature_encoder = network("feature_encoder", (256, 512, 256), dropout, 2 * latent_dim)
        self.label_encoder = network("label_encoder", (512, 256), dropout, 2 * latent_dim)
        self.decoder = network("decoder", (256, 512), 0.0, None)
        self.feature_head = linear_dense(num_labels, self._seeds, "glorot", name="feature_head")
        self.label_head = linear_dense(num_labels, self._seeds, "glorot", name="label_head")
        self.noise_seeds = keras.random.SeedGenerator(self._seeds())

    def build_network(self, num_features: int) -> None:
        self.feature_encoder.build((None, num_features))
        self.label_encoder.build((None, num_features + self.num_labels))
        self.decoder.build((None, num_features + self.latent_dim))
        for head in (self.feature_head, self.label_head):
            head.build((None, self.decoder.width))
        shape = self.num_labels, min(self.num_labels, _FULL_RANK_LABELS)
        start = KERNELS["glorot"](seed=self._seeds())
        self.factor = self.add_weight(shape, start, autocast=False, name="factor")

    def label_covariance(self) -> np.ndarray:
        """The covariance of the labels' latent variables, (labels, labels)."""
        factor = self.factor.numpy()
        return factor @ factor.T + np.eye(self.num_labels)

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        z = Gaussian.split(self.feature_encoder(features, training=False)).mean
        return self._marginal(self.feature_head(self.decoder(joined(features, z))))

    def _marginal(self, means: tf.Tensor) -> tf.Tensor:
        variance = 1 + tf.reduce_sum(tf.square(self.factor), axis=-1)
        return probit_logit(tf.cast(means, tf.float32) * tf.math.rsqrt(variance))

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        x, rows = densify(features), tf.shape(targets.values)[0]
        from_x = Gaussian.split(self.feature_encoder(features, training=True))
        from_y = Gaussian.split(self.label_encoder(joined(x, targets.filled), training=True))
        normal = keras.random.normal(
            (rows, self.latent_dim), dtype="float32", seed=self.noise_seeds
        )
        noise = correlated_noise(self.factor, rows, self.samples, self.noise_seeds)
        loss = KL_WEIGHT * from_y.kl(from_x)
        for latent, head in ((from_y, self.label_head), (from_x, self.feature_head)):
            means = head(self.decoder(joined(x, latent.sample(normal))))
            drawn = probit_samples(means, noise)
            ranking = tf.reduce_mean(pair_loss(targets, drawn, SHARPNESS), axis=0) / SHARPNESS
            likelihood = sample_likelihood_loss(targets, drawn)
            loss += self.likelihood_weight * likelihood + self.ranking_weight * ranking
        return loss, self._marginal(means)

    def set_label_prior(self, logits: np.ndarray) -> None:
        deviations = np.sqrt(1 + np.square(self.factor.numpy()).sum(axis=-1))
        for head in (self.feature_head, self.label_head):
            head.bias.assign(tf.math.ndtri(tf.sigmoid(logits)) * deviations)

    @classmethod
    def recipe_options(cls, recipe: str, common: Options, y: AnyLabels) -> Options:
        if recipe == "paper":
            return {"halve_every": 67, "l2": 1e-5}
        return {"dropout": 0.1, "l2": common["l2"] / 2}

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        super().search_space(hp, wide)
        hp.Float("likelihood_weight", 0.1, 10.0, sampling="log")
        hp.Float("ranking_weight", 0.1, 200.0, sampling="log")
