"""A multi-layer perceptron."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from dela_tf.layers.initializers import Seeds, linear_dense, relu_dense


@keras.saving.register_keras_serializable(package="dela_tf")
class ReLUStack(keras.layers.Layer):
    """Dense ReLU layers of the given widths, each followed by dropout.

    Args:
        widths, dropout, seed: Of the ReLU layers.
        slope: Makes them leaky.
        outputs: The width of a last, linear layer, if there is to be one.
        kernels: How the ReLU layers and the linear one start; keys of `initializers.KERNELS`.

    Input: (rows, features), dense or sparse. Output: (rows, width).
    """

    def __init__(
        self,
        widths: Sequence[int],
        dropout: float = 0.0,
        seed: int | None = None,
        slope: float = 0.0,
        outputs: int | None = None,
        kernels: Sequence[str] = ("he", "fan in"),
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        self.widths, self.dropout, self.seed = tuple(widths), dropout, seed
        self.slope, self.outputs, self.kernels = slope, outputs, tuple(kernels)
        self.width = outputs or self.widths[-1]
        seeds = Seeds(seed)
        self.dense = [
            relu_dense(width, seeds, slope, kernels[0], name=f"dense_{i}")
            for i, width in enumerate(widths)
        ]
        self.seed_generator = keras.random.SeedGenerator(seeds())
        self.last = linear_dense(outputs, seeds, kernels[1], name="last") if outputs else None

    def build(self, input_shape: tuple) -> None:
        for layer, width in zip(self.dense, (input_shape[-1], *self.widths), strict=False):
            layer.build((None, width))
        if self.last is not None:
            self.last.build((None, self.widths[-1]))

    def call(self, x: tf.Tensor, training: bool | None = False) -> tf.Tensor:
        return self.after_first(self.dense[0](x) if self.dense else x, training)

    def after_first(self, x: tf.Tensor, training: bool | None = False) -> tf.Tensor:
        """Go on from the first layer's output, (rows, its width)."""
        for number, layer in enumerate(self.dense):
            x = layer(x) if number else x
            if training and self.dropout:
                x = keras.random.dropout(x, self.dropout, seed=self.seed_generator)
        return x if self.last is None else self.last(x)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], self.width

    def get_config(self) -> dict[str, object]:
        lists = {"widths": list(self.widths), "kernels": list(self.kernels)}
        plain = {name: getattr(self, name) for name in ("dropout", "seed", "slope", "outputs")}
        return {**super().get_config(), **lists, **plain}
