"""How closely two networks' outputs go together over a batch."""

import tensorflow as tf


def total_correlation(a: tf.Tensor, b: tf.Tensor, ridge: float) -> tf.Tensor:
    """The sum of the canonical correlations of two (rows, width) tensors; a scalar.

    It whitens by Cholesky factors and needs singular values alone, whose gradients, unlike those
    of eigenvectors, stay finite when two of them meet.
    """
    whitened = []
    for part in (tf.cast(a, tf.float64), tf.cast(b, tf.float64)):
        rows = tf.cast(tf.shape(part)[0], tf.float64)
        centred = (part - tf.reduce_mean(part, axis=0)) / tf.sqrt(rows)
        identity = tf.eye(part.shape[-1], dtype=tf.float64)
        root = tf.linalg.cholesky(tf.matmul(centred, centred, transpose_a=True) + ridge * identity)
        whitened.append(tf.linalg.triangular_solve(root, tf.transpose(centred)))
    cross = tf.matmul(*whitened, transpose_b=True)
    return tf.cast(tf.reduce_sum(tf.linalg.svd(cross, compute_uv=False)), tf.float32)


def orthonormality_gap(z: tf.Tensor) -> tf.Tensor:
    """`|Z'Z - I|^2` of (rows, width); a scalar. A wide Z goes through `ZZ'`, of the same norm."""
    wide = z.shape[-1] > 512
    gram = tf.matmul(z, z, transpose_a=not wide, transpose_b=wide)
    return tf.reduce_sum(tf.square(gram)) - 2 * tf.reduce_sum(tf.square(z)) + z.shape[-1]
