"""KerasHub's transformer blocks, in the operations that TFLite runs fastest.

The converter turns each of Keras' einsums into arithmetic on shapes, which XNNPACK cannot take, so
that a block falls into eight pieces. Here the shape is read once, and a block is two pieces.
"""

import keras
import numpy as np
import tensorflow as tf

from dela_tf import internals


def lean_tokens(backbone: keras.Model, inputs: dict[str, tf.Tensor]) -> tf.Tensor | None:
    """Return a text backbone's token vectors, (rows, tokens, width), if it is built like BERT."""
    blocks, output = getattr(backbone, "transformer_layers", None), backbone.output
    output = output.get("sequence_output") if isinstance(output, dict) else output
    is_plain = blocks and all(
        type(b).__name__ == "TransformerEncoder" and not b.normalize_first for b in blocks
    )
    if not (blocks and is_plain and blocks[-1].output is output):
        return None
    x = keras.Model(backbone.input, keras.tree.flatten(blocks[0].input)[0])(inputs, training=False)
    real = tf.cast(inputs["padding_mask"], tf.float32)
    penalty = tf.expand_dims(tf.expand_dims((real - 1) * 1e9, 1), 1)
    for block in blocks:
        attention, first_norm, widening, narrowing, last_norm = internals.transformer_parts(block)
        x = _normalised(x + _attended(x, penalty, attention), first_norm)
        wide = widening.activation(_affine(x, *_weights(widening)))
        x = _normalised(x + _affine(wide, *_weights(narrowing)), last_norm)
    return x


def _affine(x: tf.Tensor, kernel: np.ndarray, bias: np.ndarray) -> tf.Tensor:
    return tf.raw_ops.BatchMatMulV2(x=x, y=kernel.reshape(-1, bias.size)) + bias.ravel()


def _attended(
    x: tf.Tensor, penalty: tf.Tensor, layer: keras.layers.MultiHeadAttention
) -> tf.Tensor:
    """Map (rows, tokens, width) to the same. `penalty`, (rows, 1, 1, tokens), hides padding."""
    weights, (rows, _, _, tokens) = _weights(layer), tf.unstack(tf.shape(penalty))
    weights[:2] = [np.float32(layer.key_dim**-0.5) * each for each in weights[:2]]

    def by_head(kernel: np.ndarray, bias: np.ndarray) -> tf.Tensor:
        heads = tf.reshape(_affine(x, kernel, bias), (rows, tokens, *bias.shape))
        return tf.transpose(heads, (0, 2, 1, 3))

    query, key, value = map(by_head, weights[:6:2], weights[1:6:2])
    shares = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) + penalty)
    mixed = tf.transpose(tf.matmul(shares, value), (0, 2, 1, 3))
    return _affine(tf.reshape(mixed, (rows, tokens, weights[5].size)), *weights[6:])


def _normalised(x: tf.Tensor, layer: keras.layers.LayerNormalization) -> tf.Tensor:
    gamma, beta = _weights(layer)
    x -= tf.reduce_mean(x, -1, keepdims=True)
    return (
        x * tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + layer.epsilon) * gamma + beta
    )


def _weights(layer: keras.Layer) -> list[np.ndarray]:
    with tf.init_scope():
        return layer.get_weights()
