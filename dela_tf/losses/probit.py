"""The multivariate probit likelihood, by sampling (Bai, Kong & Gomes, 2020)."""

import math

import keras
import tensorflow as tf

from dela_tf.losses.cross_entropy import Targets

_FLOOR = 1e-6


def multivariate_probit_loss(
    y: tf.Tensor | Targets,
    means: tf.Tensor,
    factor: tf.Tensor,
    samples: int = 100,
    seed: int | keras.random.SeedGenerator | None = None,
) -> tf.Tensor:
    """-log P(y), where a label is on if its part of N(means, factor factor' + I) is above 0.

    Args:
        y, means: (rows, labels). Unknown labels are integrated out.
        factor: (labels, rank).
        samples, seed: Of the Monte Carlo estimate.

    Returns:
        (rows,).
    """
    noise = correlated_noise(factor, tf.shape(means)[0], samples, seed)
    return sample_likelihood_loss(Targets.of(y), probit_samples(means, noise))


def correlated_noise(
    factor: tf.Tensor, rows: tf.Tensor, samples: int, seed: int | keras.random.SeedGenerator | None
) -> tf.Tensor:
    """Draws from N(0, factor factor'), (samples, rows, labels)."""
    labels, rank = factor.shape
    draws = keras.random.normal((samples * rows, rank), dtype="float32", seed=seed)
    noise = tf.matmul(draws, tf.cast(factor, tf.float32), transpose_b=True)
    return tf.reshape(noise, (samples, -1, labels))


def probit_samples(means: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Each label's probability given each draw, kept off 0 and 1: (samples, rows, labels)."""
    shifted = tf.cast(means, tf.float32) + noise
    return 0.5 + (0.5 - _FLOOR / 2) * tf.math.erf(shifted * math.sqrt(0.5))


def sample_likelihood_loss(targets: Targets, probabilities: tf.Tensor) -> tf.Tensor:
    """-log of the mean over the draws of the whole label set's likelihood, (rows,)."""
    likelihood = (1 - targets.values) + (2 * targets.values - 1) * probabilities
    per_draw = tf.reduce_sum(targets.weights * tf.math.log(tf.maximum(likelihood, 1e-7)), axis=-1)
    return math.log(probabilities.shape[0]) - tf.reduce_logsumexp(per_draw, axis=0)
