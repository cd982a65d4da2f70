"""Each label's binary gates, and the logits through which gradient descent learns them."""

from typing import TYPE_CHECKING

import keras
import numpy as np
import tensorflow as tf

from dela_tf.layers.dense import Seeds, fan_in_uniform
from dela_tf.layers.tensors import with_slope
from dela_tf.support import checks

if TYPE_CHECKING:
    import tensorflow_probability as tfp

_TINY = float(np.finfo(np.float32).tiny)


@keras.saving.register_keras_serializable(package="dela_tf")
class LabelGateLogits(keras.layers.Layer):
    """A trainable label table passed through a dense layer: one logit per label and feature.

    The table starts from U(-10, 10) and the bias at 2, so that most gates start open.

    Args:
        num_labels: The number of labels.
        seed: Makes the initial values repeatable.

    Input: `z`, (rows, latent), of which only the width is read. Output: (labels, latent).
    """

    def __init__(self, num_labels: int, seed: int | None = None, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.num_labels = checks.count("num_labels", num_labels)
        self.seed = seed

    def build(self, input_shape: tuple) -> None:
        width, seeds = input_shape[-1], Seeds(self.seed)
        spread = keras.initializers.RandomUniform(-10, 10, seed=seeds())
        self.table = self.add_weight((self.num_labels, width), spread, name="table")
        self.kernel = self.add_weight((width, width), fan_in_uniform(width, seeds()), name="kernel")
        self.bias = self.add_weight((width,), keras.initializers.Constant(2.0), name="bias")

    def call(self, z: tf.Tensor) -> tf.Tensor:
        return self.of_rows(self.table)

    def of_rows(self, rows: tf.Tensor) -> tf.Tensor:
        """Return the logits of some rows of the table, (labels, latent)."""
        return tf.nn.bias_add(tf.matmul(rows, self.kernel), self.bias)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return self.num_labels, input_shape[-1]

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "num_labels": self.num_labels, "seed": self.seed}


@keras.saving.register_keras_serializable(package="dela_tf")
class RelaxedBernoulliGate(keras.layers.Layer):
    """Turns logits into hard gates, with a straight-through gradient.

    In training, `c ~ RelaxedBernoulli(temperature, logits)`. The forward pass gives
    `max(round(c), floor)` and the backward pass the gradient of `c`. Otherwise nothing is drawn,
    and the gate is `max([logits > 0], floor)`.

    Args:
        temperature: Above 0. The lower, the closer `c` lies to 0 or 1.
        floor: The value of a closed gate, in [0, 1). `KLRegularizer` needs it above 0.
        seed: Makes the draws repeatable.

    Input and output have the same shape, whatever it is; every element is drawn separately.
    """

    def __init__(
        self,
        temperature: float = 2 / 3,
        floor: float = 0.5,
        seed: int | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        self.temperature = checks.positive("temperature", temperature)
        self.floor = checks.fraction("floor", floor)
        self.seed = seed
        self.seed_generator = keras.random.SeedGenerator(seed)
        self.built = True

    def distribution(self, logits: tf.Tensor) -> "tfp.distributions.RelaxedBernoulli":
        """Return the distribution of `c`, whose batch shape is that of `logits`."""
        import tensorflow_probability as tfp  # It is slow to import.

        return tfp.distributions.RelaxedBernoulli(self.temperature, logits=logits)

    def sample_relaxed(self, logits: tf.Tensor) -> tf.Tensor:
        """Draw `c` from `distribution(logits)`. It lies in (0, 1)."""
        seed = tf.cast(self.seed_generator.next(), tf.int32)
        logits = tf.convert_to_tensor(logits)
        # These are the very draws of `RelaxedBernoulli`. Its own `sample` leaves the graph in a
        # global cache, and has a NaN gradient once logits / temperature passes 88.
        u = tf.random.stateless_uniform(tf.shape(logits), seed, _TINY, 1.0, logits.dtype)
        noise = (tf.math.log(u) - tf.math.log1p(-u)) * (1 / self.temperature)
        c = tf.sigmoid(noise + logits / self.temperature)
        return with_slope(c, logits, c * (1 - c) / self.temperature)

    def call(self, logits: tf.Tensor, training: bool | None = False) -> tf.Tensor:
        if not training:
            return tf.maximum(tf.cast(logits > 0, logits.dtype), self.floor)
        relaxed = self.sample_relaxed(tf.cast(logits, tf.float32))
        hard = tf.maximum(tf.cast(relaxed > 0.5, tf.float32), self.floor)
        return tf.cast(with_slope(hard, relaxed, 1.0), logits.dtype)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, object]:
        own = {"temperature": self.temperature, "floor": self.floor, "seed": self.seed}
        return {**super().get_config(), **own}
