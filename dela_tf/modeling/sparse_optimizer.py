"""An optimizer whose step touches only the rows that have a gradient."""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from dela_tf import checks
from dela_tf.modeling.optimizer import FusedAdam

_EPSILON = 1e-12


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
