"""A graph isomorphism layer (Xu et al., ICLR 2019), for CLIF's label graph."""

import math

import keras
import tensorflow as tf

from dela_tf.layers.initializers import Seeds, linear_dense


class GraphIsomorphism(keras.layers.Layer):
    """`MLP((1 + epsilon) * nodes + graph @ nodes)`, plus `nodes` if the widths are equal.

    Each dense layer is normalised over the nodes. They are the same at every call, so the
    current statistics serve in training and prediction alike.

    Inputs: nodes (labels, features) and graph (labels, labels). Output: (labels, width).
    """

    def __init__(self, width: int, seed: int | None = None, **kwargs: object) -> None:
        super().__init__(**kwargs)
        seeds, self.widths = Seeds(seed), (math.ceil(width / 2), width)
        # The normalisation would cancel a bias.
        self.dense = [linear_dense(n, seeds, "he", use_bias=False) for n in self.widths]
        self.norms = [keras.layers.GroupNormalization(-1, epsilon=1e-5) for _ in self.widths]

    def build(self, nodes_shape: tuple) -> None:
        self.epsilon = self.add_weight((), "zeros", name="epsilon")
        sizes = (nodes_shape[-1], *self.widths)
        for dense, norm, size in zip(self.dense, self.norms, sizes, strict=False):
            dense.build((None, size))
            norm.build((1, nodes_shape[0], dense.units))

    def call(self, nodes: tf.Tensor, graph: tf.Tensor) -> tf.Tensor:
        hidden = (1 + self.epsilon) * nodes + tf.matmul(graph, nodes)
        for dense, norm in zip(self.dense, self.norms, strict=True):
            hidden = tf.nn.leaky_relu(norm(dense(hidden)[None])[0], 0.1)
        return hidden + nodes if nodes.shape[-1] == hidden.shape[-1] else hidden
