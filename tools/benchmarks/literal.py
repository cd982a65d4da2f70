"""DELA exactly as written down: x and z tiled, and one full decoder pass per label.

The reference for the tests of the fast path and for the speed benchmarks. It borrows a model's
weights and none of its code.
"""

from typing import Any

import tensorflow as tf


def encode(model: Any, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The last hidden layer (rows, 256) and z (rows, latent)."""
    hidden = x
    for layer in model.encoder.dense:
        hidden = tf.nn.relu(tf.matmul(hidden, layer.kernel) + layer.bias)
    return hidden, tf.matmul(hidden, model.latent.kernel) + model.latent.bias


def decode(model: Any, x: tf.Tensor, views: tf.Tensor) -> tf.Tensor:
    """Logits (rows, labels) from x (rows, features) and each label's z (rows, labels, latent)."""
    decoder, labels = model.decoder, model.num_labels
    joined = tf.concat([tf.tile(x[:, None, :], (1, labels, 1)), views], axis=-1)
    flat = tf.reshape(joined, (-1, joined.shape[-1]))
    kernel = tf.concat([decoder.x_kernel, decoder.z_kernel], axis=0)
    first = tf.nn.relu(tf.nn.bias_add(tf.matmul(flat, kernel), decoder.bias))
    second = tf.matmul(first, decoder.second.kernel)
    second = tf.nn.relu(tf.nn.bias_add(second, decoder.second.bias))
    features = tf.reshape(second, (-1, labels, second.shape[-1]))
    return tf.reduce_sum(features * model.heads.kernel, axis=-1) + model.heads.bias


def predict(model: Any, x: tf.Tensor) -> tf.Tensor:
    """Scores (rows, labels), without noise."""
    _, z = encode(model, x)
    return tf.sigmoid(decode(model, x, tf.tile(z[:, None, :], (1, model.num_labels, 1))))


def draw(model: Any, rows: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Logistic draws for the gates (labels, latent), and normal noise (rows, latent)."""
    uniform = tf.random.uniform((model.num_labels, model.latent_dim), 1e-6, 1 - 1e-6)
    return tf.math.log(uniform / (1 - uniform)), tf.random.normal((rows, model.latent_dim))


def hard_gates(model: Any, logistic: tf.Tensor, floor: float) -> tf.Tensor:
    """Straight-through gates, (labels, latent)."""
    table = model.gate_logits
    logits = tf.matmul(table.table, table.kernel) + table.bias
    relaxed = tf.sigmoid((logits + logistic) / model.gate.temperature)
    return relaxed + tf.stop_gradient(tf.maximum(tf.round(relaxed), floor) - relaxed)


def row_losses(
    model: Any, x: tf.Tensor, y: tf.Tensor, logistic: tf.Tensor, normal: tf.Tensor
) -> tf.Tensor:
    """DELA's objective per row, (rows,), for the draws of `draw`."""
    hidden, z = encode(model, x)
    log_variance = tf.matmul(hidden, model.log_variance.kernel) + model.log_variance.bias
    gates = hard_gates(model, logistic, floor=0.5)
    noise = normal * tf.exp(log_variance / 2)
    logits = decode(model, x, z[:, None, :] + gates * noise[:, None, :])
    entropy = tf.nn.sigmoid_cross_entropy_with_logits(y, logits)
    variance = tf.square(gates) * tf.exp(log_variance)[:, None, :]
    kl = tf.square(z)[:, None, :] + variance - 1 - tf.math.log(variance)
    return tf.reduce_sum(entropy, -1) + model.beta * tf.reduce_mean(tf.reduce_sum(kl, -1) / 2, -1)
