"""A text transformer that can be cut after any layer, in the operations that TFLite runs fastest.

Tokens stay in one matrix, (rows * tokens, width), except inside the attention. TFLite's converter
would turn each of Keras' einsums into arithmetic on shapes, which XNNPACK cannot take.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NotRequired, Self, TypedDict

import keras
import numpy as np
import tensorflow as tf

ACTIVATIONS = {
    "gelu": tf.nn.gelu,
    "gelu_approximate": partial(tf.nn.gelu, approximate=True),
    "relu": tf.nn.relu,
    "silu": tf.nn.silu,
}
_DROPOUT, _HIDDEN = 0.1, -1e9


class Architecture(TypedDict):
    """The sizes of a transformer, and the ways in which it differs from BERT.

    Attributes:
        most_tokens: The length of the longest input.
        has_offsets: Whether attention has a bias for each distance between tokens, as in MPNet.
        is_gated: Whether the blocks normalise their input and gate their hidden layer, as in
            ModernBERT.
        rotations: Each layer's base of rotary positions, which replace the table of positions.
        reaches: How far a token sees to either side in each layer, or None for no limit.
    """

    vocabulary: int
    most_tokens: int
    layers: int
    heads: int
    width: int
    hidden_width: int
    activation: str
    epsilon: float
    has_offsets: NotRequired[bool]
    is_gated: NotRequired[bool]
    rotations: NotRequired[list[float]]
    reaches: NotRequired[list[int | None]]


def _weight_shapes(sizes: Architecture) -> dict[str, tuple[int, ...]]:
    width, hidden, longest = sizes["width"], sizes["hidden_width"], sizes["most_tokens"]
    shapes: dict[str, tuple[int, ...]] = {"words": (sizes["vocabulary"], width)}
    if "rotations" not in sizes:
        shapes["positions"] = longest, width
    if sizes.get("has_offsets"):
        shapes["offsets"] = 2 * longest - 1, sizes["heads"]
    dense = dict.fromkeys(("query", "key", "value", "mix"), (width, width))
    dense |= {"widen": (width, hidden), "narrow": (hidden, width)}
    norms = ["first_norm"]
    if sizes.get("is_gated"):
        dense["gate"] = width, hidden
        norms.append("last_norm")
    for layer in range(sizes["layers"]):
        norms += [f"attention_norm{layer}", f"hidden_norm{layer}"]
        for name, shape in dense.items():
            shapes |= {f"{name}{layer}_kernel": shape, f"{name}{layer}_bias": shape[1:]}
    return shapes | {f"{norm}_{part}": (width,) for norm in norms for part in ("kernel", "bias")}


@keras.saving.register_keras_serializable(package="dela_tf")
class Transformer(keras.Model):
    """Maps int32 ids and a mask of 0 and 1, both (rows, tokens), to (rows, tokens, width).

    The tables of words and of positions are frozen.
    """

    def __init__(self, architecture: Architecture, dtype: str = "float32") -> None:
        super().__init__(dtype="float32", autocast=False)
        self.architecture = architecture.copy()
        self.product_dtype = keras.DTypePolicy(dtype).compute_dtype
        self.by_name = {
            name: self.add_weight(shape, "zeros", trainable="_" in name, name=name)
            for name, shape in _weight_shapes(architecture).items()
        }
        self.dropout, self.built = keras.layers.Dropout(_DROPOUT, dtype="float32"), True

    @classmethod
    def of(cls, architecture: Architecture, weights: Mapping[str, np.ndarray]) -> Self:
        """Take the weights that the architecture needs. A bias that is not given is 0."""
        model = cls(architecture)
        for name, variable in model.by_name.items():
            if name in weights or not name.endswith("_bias"):
                variable.assign(tf.reshape(tf.cast(weights[name], tf.float32), variable.shape))
        return model

    def first_layers(self, count: int) -> Self:
        """Return a copy that ends after so many layers."""
        weights = {name: variable.value for name, variable in self.by_name.items()}
        return self.of({**self.architecture, "layers": count}, weights)

    def trainable_words(self) -> keras.Variable:
        """Let the table of words learn, and return it."""
        self.by_name["words"].trainable = True
        return self.by_name["words"]

    @property
    def max_sequence_length(self) -> int:
        """The length of the longest input, under KerasHub's name for it."""
        return self.architecture["most_tokens"]

    def call(self, ids: tf.Tensor, real: tf.Tensor, training: bool = False) -> tf.Tensor:
        *_, last = self.by_layer(ids, real, training)
        return last

    def by_layer(
        self, ids: tf.Tensor, real: tf.Tensor, training: bool = False
    ) -> Iterator[tf.Tensor]:
        """Yield the token vectors that the transformer would give if it ended after each layer."""
        sizes, (rows, tokens) = self.architecture, tf.unstack(tf.shape(ids))
        x, places = tf.gather(self.by_name["words"].value, ids), tf.range(tokens)
        if "positions" in self.by_name:
            x += tf.gather(self.by_name["positions"].value, places)
        x = self._normalised("first_norm", tf.reshape(x, (-1, sizes["width"])))
        bias = tf.expand_dims(tf.expand_dims(tf.cast(1 - real, tf.float32) * _HIDDEN, 1), 1)
        offsets = tf.expand_dims(places, 0) - tf.expand_dims(places, 1)
        if "offsets" in self.by_name:
            own = tf.gather(self.by_name["offsets"].value, offsets + sizes["most_tokens"] - 1)
            bias += tf.transpose(own, (2, 0, 1))

        def dropped(values: tf.Tensor) -> tf.Tensor:
            return self.dropout(values, training=True) if training else values

        for layer in range(sizes["layers"]):
            first, second, seen = f"attention_norm{layer}", f"hidden_norm{layer}", bias
            if "reaches" in sizes and (reach := sizes["reaches"][layer]):
                seen += tf.cast(tf.maximum(offsets, -offsets) > reach, tf.float32) * _HIDDEN
            attended = partial(self._attended, layer, seen, rows, tokens)
            if sizes.get("is_gated"):
                x += dropped(attended(self._normalised(first, x) if layer else x))
                x += dropped(self._transformed(layer, self._normalised(second, x)))
                output = self._normalised("last_norm", x)
            else:
                x = self._normalised(first, x + dropped(attended(x)))
                output = x = self._normalised(second, x + dropped(self._transformed(layer, x)))
            yield tf.reshape(output, (rows, tokens, sizes["width"]))

    def _attended(
        self, layer: int, bias: tf.Tensor, rows: tf.Tensor, tokens: tf.Tensor, x: tf.Tensor
    ) -> tf.Tensor:
        """Map (rows * tokens, width) to the same. `bias` is added to the attention's logits."""
        sizes = self.architecture
        size = sizes["width"] // sizes["heads"]
        query, key, value = (self._dense(f"{name}{layer}", x) for name in ("query", "key", "value"))
        query, key, value = (
            tf.transpose(tf.reshape(each, (rows, tokens, sizes["heads"], size)), (0, 2, 1, 3))
            for each in (query * size**-0.5, key, value)
        )
        if "rotations" in sizes:
            query, key = (_rotated(each, sizes["rotations"][layer]) for each in (query, key))
        shares = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) + bias)
        mixed = tf.transpose(tf.matmul(shares, value), (0, 2, 1, 3))
        return self._dense(f"mix{layer}", tf.reshape(mixed, (-1, sizes["width"])))

    def _transformed(self, layer: int, x: tf.Tensor) -> tf.Tensor:
        hidden = ACTIVATIONS[self.architecture["activation"]](self._dense(f"widen{layer}", x))
        if self.architecture.get("is_gated"):
            hidden *= self._dense(f"gate{layer}", x)
        return self._dense(f"narrow{layer}", hidden)

    def _dense(self, name: str, x: tf.Tensor) -> tf.Tensor:
        kernel, bias = self._kernel_and_bias(name)
        product = tf.matmul(tf.cast(x, self.product_dtype), tf.cast(kernel, self.product_dtype))
        return tf.nn.bias_add(tf.cast(product, tf.float32), bias)

    def _normalised(self, name: str, x: tf.Tensor) -> tf.Tensor:
        scale, bias = self._kernel_and_bias(name)
        x -= tf.reduce_mean(x, -1, keepdims=True)
        variance = tf.reduce_mean(x * x, -1, keepdims=True)
        return x * tf.math.rsqrt(variance + self.architecture["epsilon"]) * scale + bias

    def _kernel_and_bias(self, name: str) -> tuple[tf.Tensor, tf.Tensor]:
        return self.by_name[f"{name}_kernel"].value, self.by_name[f"{name}_bias"].value

    def get_config(self) -> dict[str, object]:
        return {"architecture": dict(self.architecture)}


def _rotated(x: tf.Tensor, base: float) -> tf.Tensor:
    """Give (rows, heads, tokens, size) its rotary positions."""
    speeds = base ** -np.linspace(0, 1, x.shape[-1] // 2, endpoint=False, dtype=np.float32)
    angles = tf.expand_dims(tf.cast(tf.range(tf.shape(x)[2]), tf.float32), 1) * speeds
    (first, second), cosines, sines = tf.split(x, 2, axis=-1), tf.cos(angles), tf.sin(angles)
    return tf.concat([first * cosines - second * sines, second * cosines + first * sines], -1)
