"""Adam as the paper runs it, and a form whose step touches only the rows with a gradient."""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from dela_tf import internals
from dela_tf.support import checks

_EPSILON = 1e-12


@keras.saving.register_keras_serializable(package="dela_tf")
class FusedAdam(internals.OpenAdam):
    """Adam on TensorFlow's fused kernel, which passes over each weight once instead of ten times.

    Args:
        learning_rate: A number or a schedule.
        l2: Added to the gradient as `l2 * weight`, like PyTorch's `weight_decay`. Keras' own
            `weight_decay` is decoupled from the gradient, which is another method.
        gate_rate: Multiplies the learning rate of the weights behind the label gates.
        **kwargs: As for `keras.optimizers.Adam`, without `amsgrad`.
    """

    def __init__(
        self,
        learning_rate: float | keras.optimizers.schedules.LearningRateSchedule = 1e-3,
        l2: float = 0.0,
        gate_rate: float = 1.0,
        **kwargs: object,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        checks.require(not self.amsgrad, "amsgrad", "False", self.amsgrad)
        self.l2 = checks.non_negative("l2", l2)
        self.gate_rate = checks.non_negative("gate_rate", gate_rate)

    def build(self, var_list: list[keras.Variable]) -> None:
        super().build(var_list)
        gates = ("gate_logits" in weight.path for weight in var_list)
        self._shares = [(self.gate_rate if gate else 1.0, self.l2) for gate in gates]

    def treat_as_pretrained(self, weights: Sequence[keras.Variable], rate_share: float) -> None:
        """Give these weights of a built optimizer a share of the rate, and no L2 penalty."""
        for weight in weights:
            self._shares[self.slots(weight.value)[0]] = (rate_share, 0.0)

    def clip(self, gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        """Clip the whole batch's gradient. Keras would clip each replica's share by itself."""
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        if replicas == 1 or not (self.global_clipnorm or self.clipnorm or self.clipvalue):
            return super().clip(gradients)
        shares = [tf.convert_to_tensor(gradient) for gradient in gradients]
        whole = tf.distribute.get_replica_context().all_reduce("SUM", shares)
        return [gradient / replicas for gradient in super().clip(whole)]

    def update_step(
        self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor
    ) -> None:
        index, momentum, velocity = self.slots(variable)
        gradient = tf.convert_to_tensor(gradient)
        rate_share, l2 = self._shares[index]
        if l2:
            gradient += l2 * variable
        step, rate, beta_1, beta_2, epsilon = (
            tf.cast(value, variable.dtype)
            for value in (
                self.iterations + 1,
                learning_rate,
                self.beta_1,
                self.beta_2,
                self.epsilon,
            )
        )
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=momentum.handle,
            v=velocity.handle,
            beta1_power=tf.pow(beta_1, step),
            beta2_power=tf.pow(beta_2, step),
            lr=rate * rate_share,
            beta1=beta_1,
            beta2=beta_2,
            epsilon=epsilon,
            grad=gradient,
        )

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "l2": self.l2, "gate_rate": self.gate_rate}


@keras.saving.register_keras_serializable(package="dela_tf")
class SparseAdam(FusedAdam):
    """`FusedAdam`, except for tables, which get Adagrad with one accumulator for each row.

    A table's rows that have no gradient do not change, and tables take no L2 penalty.

    Args:
        learning_rate, l2, gate_rate, **kwargs: As for `FusedAdam`.
        tables: A model's `sparse_tables`, or their positions among its trainable weights.
        table_rate: Multiplies the learning rate of the tables.
    """

    def __init__(
        self,
        learning_rate: float | keras.optimizers.schedules.LearningRateSchedule = 1e-3,
        l2: float = 0.0,
        gate_rate: float = 1.0,
        tables: Sequence[keras.Variable | int] = (),
        table_rate: float = 12.0,
        **kwargs: object,
    ) -> None:
        super().__init__(learning_rate, l2, gate_rate, **kwargs)
        self._tables = tuple(t if isinstance(t, int) else id(t) for t in tables)
        self.table_rate = checks.positive("table_rate", table_rate)

    def build(self, var_list: list[keras.Variable]) -> None:
        given = set(self._tables)
        self._tables = tuple(i for i, w in enumerate(var_list) if given & {i, id(w)})
        self._table_paths = {var_list[i].path for i in self._tables}
        super().build(var_list)

    def add_variable_from_reference(
        self,
        reference_variable: keras.Variable,
        name: str | None = None,
        initializer: str = "zeros",
    ) -> keras.Variable:
        """Give a table one number for each row, in place of each of Adam's moments."""
        if reference_variable.path not in self._table_paths:
            return super().add_variable_from_reference(reference_variable, name, initializer)
        name = f"{reference_variable.path.replace('/', '_')}_{name}"
        return self.add_variable(reference_variable.shape[:1], initializer, "float32", name=name)

    def update_step(
        self,
        gradient: tf.Tensor | tf.IndexedSlices,
        variable: tf.Variable,
        learning_rate: tf.Tensor,
    ) -> None:
        index, _, squares = self.slots(variable)
        if index not in self._tables:
            return super().update_step(gradient, variable, learning_rate)
        if not isinstance(gradient, tf.IndexedSlices):
            rows, values = tf.range(variable.shape[0]), gradient
        elif tf.distribute.has_strategy():  # Each replica names its own rows.
            rows, places = tf.unique(gradient.indices)
            values = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
        else:
            rows, values = gradient.indices, gradient.values
        flat = tf.reshape(values, (tf.size(rows), math.prod(variable.shape[1:])))
        total = tf.gather(squares, rows) + tf.reduce_mean(tf.square(flat), axis=1)
        squares.scatter_update(tf.IndexedSlices(total, rows))
        rate = (
            learning_rate
            * self.table_rate
            * self._shares[index][0]
            * tf.math.rsqrt(total + _EPSILON)
        )
        variable.scatter_sub(
            tf.IndexedSlices(tf.reshape(flat * rate[:, None], tf.shape(values)), rows)
        )
        return None

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "tables": list(self._tables), "table_rate": self.table_rate}
