"""The Keras models that turn token ids or pixels into an embedding and token vectors."""

import hashlib
import math
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from dela_tf.embedders.architectures import as_transformer, layer_count
from dela_tf.embedders.transformer import Transformer
from dela_tf.features.pixels import PADDING
from dela_tf.layers.pooling import LabelPooling, Tokens
from dela_tf.support.errors import InputError
from dela_tf.support.files import to_json

PICTURES_PER_BATCH, _FEWEST_TO_COMPILE = 4, 64
PATCHES_A_SIDE = 4


def unit_length(x: tf.Tensor) -> tf.Tensor:
    """Scale each row of (rows, width) to length 1, in float32."""
    x = tf.cast(x, tf.float32)
    return x * tf.math.rsqrt(tf.maximum(tf.reduce_sum(x * x, axis=-1, keepdims=True), 1e-12))


class EmbeddingNetwork(keras.Model):
    """A pretrained backbone with its preprocessing and pooling.

    It returns embeddings of length 1, (rows, width), and token vectors, (rows, tokens, any width).

    Args:
        backbone: The pretrained model.
        options: Plain values that say how to feed it and how to pool its output.
    """

    def __init__(self, backbone: keras.Model, options: dict[str, Any], **kwargs: object) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.backbone, self.options, self.built = backbone, dict(options), True

    def __dir__(self) -> list[str]:
        """Keras reads all listed attributes to find weights, so costly ones are left out."""
        costly = (
            name
            for name in dir(type(self))
            if isinstance(getattr(type(self), name), cached_property)
        )
        return sorted(set(super().__dir__()).difference(costly))

    @property
    def spec(self) -> tf.TensorSpec:
        """The form of the input."""
        raise NotImplementedError

    @cached_property
    def traced(self) -> tf.types.experimental.PolymorphicFunction:
        """The prediction as one graph for batches of every size."""
        return tf.function(self.call, input_signature=[self.spec], autograph=False)

    def encode(self, batch: np.ndarray, rows_in_all: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the outputs for one batch of a job that has `rows_in_all`."""
        return self.traced(batch)

    @cached_property
    def width(self) -> int:
        """The length of an embedding."""
        return int(self.traced.get_concrete_function().output_shapes[0][-1])

    @cached_property
    def token_width(self) -> int:
        """The length of a token's vector."""
        return int(self.traced.get_concrete_function().output_shapes[1][-1])

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the weights and the options. The weights must not change after this."""
        digest = hashlib.sha256(
            to_json([type(self).__name__, self.options], sort_keys=True).encode()
        )
        for weight in (*self.backbone.weights, *self.own_weights):
            digest.update(np.ascontiguousarray(weight.numpy()).data)
        return digest.hexdigest()

    def copy(self, dtype: str = "float32") -> Self:
        """Return a network with the same weights, whose backbone computes under policy `dtype`."""
        backbone = type(self.backbone).from_config({**self.backbone.get_config(), "dtype": dtype})
        backbone.set_weights(self.backbone.get_weights())
        return self._on(backbone)

    def _on(self, backbone: keras.Model, **options: object) -> Self:
        """Return a network like this one, on another backbone."""
        other = type(self)(backbone, self.options | options)
        for weight, source in zip(other.own_weights, self.own_weights, strict=True):
            weight.assign(source.numpy())
        return other

    @property
    def own_weights(self) -> list[keras.Variable]:
        """The weights that are not the backbone's."""
        return []

    def get_config(self) -> dict[str, object]:
        backbone = keras.saving.serialize_keras_object(self.backbone)
        return {"backbone": backbone, "options": dict(self.options)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(keras.saving.deserialize_keras_object(config["backbone"]), config["options"])


@keras.saving.register_keras_serializable(package="dela_tf")
class TextNetwork(EmbeddingNetwork):
    """Takes int32 token ids (rows, tokens), filled up with `PADDING`.

    With the option `depths`, it gives the outputs after each of those layers, side by side.
    """

    def __init__(self, backbone: keras.Model, options: dict[str, Any], **kwargs: object) -> None:
        super().__init__(backbone, options, **kwargs)
        self.projections, self._cuts = [], cache(self._first_layers)
        for step in options.get("projections", ()):
            layer = keras.layers.Dense(step["units"], step["activation"], dtype="float32")
            layer.build((None, step["inputs"]))
            self.projections.append(layer)

    @property
    def own_weights(self) -> list[keras.Variable]:
        return [weight for layer in self.projections for weight in layer.weights]

    @property
    def spec(self) -> tf.TensorSpec:
        return tf.TensorSpec((None, None), tf.int32)

    @property
    def depth(self) -> int | None:
        """The number of layers, if the network can be cut after any of them."""
        return layer_count(self.backbone)

    def cut(self, layers: int | None) -> Self:
        """Return the network that ends after so many layers. All callers share it."""
        if layers is None or layers == self.depth:
            return self
        if self.depth is None or layers > self.depth:
            has = f"only {self.depth} layers" if self.depth else "layers that cannot be cut"
            raise InputError(f"The text encoder has {has}; leave out --layers {layers}.")
        return self._cuts(layers)

    def _first_layers(self, layers: int) -> Self:
        with tf.init_scope():
            return self._on(as_transformer(self.backbone, layers))

    def lean(self) -> Self:
        """Return this network in the operations that TFLite runs fastest, if it has that form."""
        is_lean = self.depth is None or isinstance(self.backbone, Transformer)
        return self if is_lean else self._cuts(self.depth)

    def at_depths(self, depths: Sequence[int]) -> Self:
        """Return a network that gives the outputs of `cut` for all these depths in one pass."""
        return self._on(self.lean().backbone, depths=list(depths))

    def call(self, ids: tf.Tensor, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        real = tf.cast(ids > PADDING, tf.int32)
        if not (depths := self.options.get("depths")):
            tokens = self._tokens(ids * real, real, training)
            return self._embedding(tokens, real), tokens
        layers = list(self.backbone.by_layer(ids * real, real))
        chosen = [layers[depth - 1] for depth in depths]
        return tf.concat([self._embedding(t, real) for t in chosen], 1), tf.concat(chosen, 2)

    def _tokens(self, ids: tf.Tensor, real: tf.Tensor, training: bool) -> tf.Tensor:
        if isinstance(self.backbone, Transformer):
            return self.backbone.call(ids, real, training)
        zeros = tf.minimum(real, 0)  # TFLite's converter turns `0 * real` into an empty tensor.
        offered = {"token_ids": ids, "padding_mask": real, "segment_ids": zeros}
        found = self.backbone({k: offered[k] for k in self.backbone.input}, training=training)
        return tf.cast(found["sequence_output"] if isinstance(found, dict) else found, "float32")

    def _embedding(self, tokens: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        pooled = self._pooled(tokens, tf.cast(real, tf.float32))
        for layer in self.projections:
            pooled = layer(pooled)
        return unit_length(pooled)

    def _pooled(self, tokens: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        if (pooling := self.options["pooling"]) == "cls":
            return tokens[:, 0]
        if pooling == "lasttoken":
            real -= tf.pad(real[:, 1:], [[0, 0], [0, 1]])
        weights = tf.expand_dims(real, 2)  # TFLite has no `[:, :, None]`.
        if pooling == "max":
            return tf.reduce_max(tokens + (weights - 1) * 1e4, axis=1)
        return tf.reduce_sum(tokens * weights, axis=1) / tf.maximum(tf.reduce_sum(weights, 1), 1.0)


@keras.saving.register_keras_serializable(package="dela_tf")
class PictureNetwork(EmbeddingNetwork):
    """Takes float32 pixels from 0 to 255, (rows, height, width, 3).

    A transformer gives its class token beside the mean of its other tokens, and a convolutional
    network the mean of its last feature map. Its tokens are the means over a grid of patches, row
    by row. A picture of `PADDING` gives zeros.
    """

    @property
    def fitting(self) -> tuple[list[int], bool]:
        """The `size` and `eight_bits` of `fitted_pixels`."""
        return list(self.options["size"]), self.options.get("eight_bits", False)

    @property
    def spec(self) -> tf.TensorSpec:
        return tf.TensorSpec((None, *self.options["size"], 3), tf.float32)

    def call(self, pixels: tf.Tensor, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        scale, offset = (np.array(self.options[key], "f") for key in ("scale", "offset"))
        pooled, cells = self.embedded(pixels * scale + offset)
        present = tf.cast(pixels[:, 0, 0, :1] > PADDING / 2, tf.float32)
        return pooled * present, cells * tf.expand_dims(present, 2)

    def embedded(self, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the embeddings and the tokens of scaled pixels."""
        given = tf.nest.map_structure(lambda _: pixels, self.backbone.input)
        # Batch normalisation keeps its statistics, which small batches would spoil.
        outputs = self.backbone(given, training=False)
        if not self.is_transformer:
            _, height, across, width = outputs.shape
            cells = grid_means(tf.reshape(outputs, (-1, height * across, width)), height, across)
            return unit_length(tf.reduce_mean(outputs, (1, 2))), cells
        parts, side = (
            [outputs[:, 0], tf.reduce_mean(outputs[:, 1:], axis=1)],
            math.isqrt(outputs.shape[1]),
        )
        pooled = unit_length(tf.concat([unit_length(part) for part in parts], axis=1))
        return pooled, grid_means(outputs[:, -side * side :], side, side)

    @property
    def is_transformer(self) -> bool:
        """Whether the backbone is one, rather than convolutional."""
        return len(self.backbone.output.shape) == 3

    @cached_property
    def _compiled(self) -> tf.types.experimental.PolymorphicFunction:
        return tf.function(self.call, jit_compile=True, autograph=False)

    def encode(self, batch: np.ndarray, rows_in_all: int) -> tuple[tf.Tensor, tf.Tensor]:
        """XLA makes a transformer a third quicker, once some seconds of compiling are paid."""
        if (
            self.is_transformer
            and len(batch) == PICTURES_PER_BATCH
            and rows_in_all >= _FEWEST_TO_COMPILE
        ):
            return self._compiled(batch)
        return super().encode(batch, rows_in_all)


def grid_means(patches: tf.Tensor, height: int, across: int) -> tf.Tensor:
    """Average (rows, height * across, width) over each cell of the grid, (rows, cells, width)."""
    grid = np.kron(_grid_shares(height), _grid_shares(across))
    cells = tf.matmul(tf.cast(patches, tf.float32), grid, transpose_a=True, transpose_b=True)
    return tf.transpose(cells, (0, 2, 1))


def _grid_shares(patches: int) -> np.ndarray:
    """Return the share of each patch in each cell along one side, (cells, patches)."""
    overlap = np.kron(np.eye(PATCHES_A_SIDE, dtype="f"), np.ones(patches, "f"))
    return overlap.reshape(PATCHES_A_SIDE, patches, PATCHES_A_SIDE).sum(axis=2) / patches


def centred(tokens: tf.Tensor, center: Sequence[float]) -> tf.Tensor:
    """Centre (tokens, width) and scale each to length 1. Those of a missing picture stay zeros."""
    tokens = tf.cast(tokens, tf.float32)
    present = tf.reduce_sum(tokens * tokens, axis=-1, keepdims=True) > 0
    return unit_length(tokens - np.array(center, "f")) * tf.cast(present, tf.float32)


def standardized(embeddings: tf.Tensor, center: Sequence[float], scale: float) -> tf.Tensor:
    """Centre and scale (rows, width). The zeros of a missing picture stay zeros."""
    present = tf.reduce_sum(embeddings * embeddings, axis=1, keepdims=True) > 0.5
    return (embeddings - np.array(center, "f")) * (scale * tf.cast(present, tf.float32))


@keras.saving.register_keras_serializable(package="dela_tf")
class FrontEnd(keras.layers.Layer):
    """A network as the trainable start of a model: its input, to a block (rows, width).

    In training, pictures are zoomed and shifted a little. They are never mirrored, since a label
    may depend on left and right. The tables of words and of positions stay frozen.
    With a `pooling`, it returns that layer's logits too, of tokens centred on `token_center`.
    """

    def __init__(
        self,
        network: EmbeddingNetwork,
        center: Sequence[float],
        scale: float,
        seed: int | None = None,
        pooling: LabelPooling | None = None,
        token_center: Sequence[float] = (),
        **kwargs: object,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.pooling, self.token_center = pooling, tuple(token_center)
        self.network, self.center, self.scale, self.seed = network, tuple(center), scale, seed
        self.augmentations = []
        if isinstance(network, PictureNetwork):
            self.augmentations = [
                keras.layers.RandomZoom((-0.2, 0.0), seed=seed, dtype="float32"),
                keras.layers.RandomTranslation(0.05, 0.05, seed=seed, dtype="float32"),
            ]
        for layer in network.backbone.layers:
            # A pooler's output is never read.
            if "embedding" in type(layer).__name__.lower() or layer.name == "pooled_dense":
                layer.trainable = False
        self.built = True

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
        for augment in self.augmentations if training else ():
            x = augment(x, training=True)
        embeddings, tokens = self.network(x, training=bool(training))
        block = standardized(embeddings, self.center, self.scale)
        if self.pooling is None or not training:
            return block
        real = (
            x > PADDING if isinstance(self.network, TextNetwork) else tf.ones((1, tokens.shape[1]))
        )
        return block, self.pooling.pooled(
            Tokens.of_padded(centred(tokens, self.token_center), real)
        )

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], len(self.center)

    def get_config(self) -> dict[str, object]:
        layers = keras.saving.serialize_keras_object(
            {"network": self.network, "pooling": self.pooling}
        )
        plain = {name: getattr(self, name) for name in ("center", "scale", "seed", "token_center")}
        return {**layers, **plain}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))
