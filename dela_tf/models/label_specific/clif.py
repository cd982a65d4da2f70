"""CLIF (Hang & Zhang, IEEE TPAMI 2021), with its graph isomorphism layer (Xu et al., 2019)."""

import math
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf.layers.dense import ReLUStack, Seeds, linear_dense, relu_dense
from dela_tf.layers.heads import LabelHeads, gather_rows, in_label_chunks
from dela_tf.losses import Targets, label_cross_entropy, sampled_cross_entropy
from dela_tf.losses.sampling import draw_offsets
from dela_tf.models.base import AnyLabels, MultiLabelModel, Options, SearchSpace
from dela_tf.models.registry import register
from dela_tf.models.statistics import label_graph
from dela_tf.support import checks

WIDTH, SLOPE = 512, 0.1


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


@register("clif")
class CLIF(MultiLabelModel):
    """Embeds the graph of label co-occurrences, and lets each label's embedding gate the features.

    The loss is the mean cross entropy over the labels, plus `graph_weight` times the mean squared
    gap between the embeddings' cosines and the graph.

    Args:
        num_labels: The number of labels.
        graph_weight: As above.
        embedding_dim: The width of the label embeddings.
        depth: The number of layers that encode the features.
        sampled_labels: Labels per row that get their own features in a training step, as in DELA.
            The loss stays unbiased. None takes them all, which is the exact objective.
        **kwargs: See `MultiLabelModel`.
    """

    source = "Hang & Zhang, IEEE TPAMI 2021"
    use = "Label-specific features guided by how labels co-occur; for up to a few hundred labels."
    cost = "A 512-wide layer per row and label in prediction; training samples the labels."
    departures = (
        "It follows third-party copies of the authors' code; the defaults and training are ours.",
        "The label encoder always normalises by its current statistics, and has no biases.",
        "Training samples labels; `sampled_labels=None` is the exact loss.",
    )
    label_limit = 5_000
    heads: LabelHeads

    def __init__(
        self,
        num_labels: int,
        *,
        graph_weight: float = 1e-3,
        embedding_dim: int = 256,
        depth: int = 3,
        sampled_labels: int | None = 8,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.graph_weight = checks.non_negative("graph_weight", graph_weight)
        self.embedding_dim = checks.count("embedding_dim", embedding_dim)
        self.depth = checks.count("depth", depth)
        self.sampled_labels = checks.optional_count("sampled_labels", sampled_labels)
        self.encoder = ReLUStack([WIDTH] * depth, 0.0, self._seeds(), SLOPE, name="encoder")
        self.graph_layers = [GraphIsomorphism(embedding_dim, self._seeds()) for _ in range(2)]
        self.to_gates = linear_dense(WIDTH, self._seeds, "he", name="to_gates")
        self.mixer = relu_dense(WIDTH, self._seeds, SLOPE, name="mixer")
        self.heads = LabelHeads(num_labels, self._seeds(), name="heads")
        self.label_seeds = keras.random.SeedGenerator(self._seeds())

    def build_network(self, num_features: int) -> None:
        square = (self.num_labels, self.num_labels)
        normal = keras.initializers.RandomNormal(0, 1, self._seeds())
        self.nodes = self.add_weight(square, normal, trainable=False, name="nodes")
        self.graph = self.add_weight(square, "zeros", trainable=False, name="graph")
        self.encoder.build((None, num_features))
        self.graph_layers[0].build(square)
        self.graph_layers[1].build((self.num_labels, self.embedding_dim))
        self.to_gates.build((None, self.embedding_dim))
        self.mixer.build((None, WIDTH))
        self.heads.build((None, WIDTH))

    def adapt(self, y: np.ndarray) -> None:
        if not self.graph.numpy().any():
            self.graph.assign(label_graph(y))

    def label_embeddings(self) -> tf.Tensor:
        """(labels, embedding_dim)."""
        nodes, graph = tf.convert_to_tensor(self.nodes), tf.convert_to_tensor(self.graph)
        for layer in self.graph_layers:
            nodes = layer(nodes, graph)
        return nodes

    def _own_logits(
        self, labels: tf.Tensor | slice, hidden: tf.Tensor, gates: tf.Tensor
    ) -> tf.Tensor:
        """(rows, drawn), for a slice of the labels or for indices (rows, drawn)."""
        gated = hidden[:, None, :] * gather_rows(gates, labels)
        mixed = self.mixer(tf.reshape(gated, (-1, WIDTH)))
        return self.heads(tf.reshape(mixed, (-1, *gated.shape[1:])), labels=labels)

    def _all_logits(self, hidden: tf.Tensor, gates: tf.Tensor, training: bool) -> tf.Tensor:
        return in_label_chunks(self._own_logits, (hidden, gates), self.num_labels, WIDTH, training)

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        gates = tf.sigmoid(self.to_gates(self.label_embeddings()))
        return self._all_logits(self.encoder(features), gates, training=False)

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        embeddings = self.label_embeddings()
        hidden, gates = self.encoder(features), tf.sigmoid(self.to_gates(embeddings))
        if self.sampled_labels is None or self.sampled_labels >= self.num_labels:
            logits = self._all_logits(hidden, gates, training=True)
            entropy = label_cross_entropy(targets, logits)
        else:
            logits = self.heads(self.mixer(hidden * tf.stop_gradient(tf.reduce_mean(gates, 0))))
            drawn = partial(self._own_logits, hidden=hidden, gates=gates)
            offsets = draw_offsets(targets, self.label_seeds)
            entropy = sampled_cross_entropy(targets, logits, drawn, offsets, self.sampled_labels)
        embeddings = tf.cast(embeddings, tf.float32)
        unit = embeddings / (
            tf.sqrt(tf.reduce_sum(embeddings**2, -1, keepdims=True) + 1e-24) + 1e-6
        )
        wanted = tf.cast(self.graph, tf.float32) + tf.eye(self.num_labels)
        gap = tf.reduce_mean(tf.square(tf.matmul(unit, unit, transpose_b=True) - wanted))
        return entropy / self.num_labels + self.graph_weight * gap, logits

    @property
    def floats_per_row(self) -> int:
        return self.num_labels * WIDTH

    @classmethod
    def recipe_options(cls, recipe: str, common: Options, y: AnyLabels) -> Options:
        return {"l2": common["l2"] / y.shape[1]}  # The loss is a mean over the labels.

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        super().search_space(hp, wide)
        hp.Float("graph_weight", 1e-5, 10.0, sampling="log")
        if wide:
            hp.Choice("embedding_dim", [64, 128, 256])
            hp.Int("depth", 1, 3)
