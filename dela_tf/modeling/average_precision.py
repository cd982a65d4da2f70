"""Average precision as a compiled Keras metric."""

import keras
import tensorflow as tf

from dela_tf import internals


@keras.saving.register_keras_serializable(package="dela_tf")
class AveragePrecision(keras.metrics.Metric):
    """`dela_tf.metrics.average_precision`, accumulated batch by batch inside the graph.

    Pass it, or the string "average_precision", to `compile(metrics=...)`. Callbacks then see
    `val_average_precision`, and know that higher is better.
    """

    def __init__(self, name: str = "average_precision", **kwargs: object) -> None:
        super().__init__(name=name, **kwargs)
        self.total = self.add_variable((), "zeros", name="total")
        self.rows = self.add_variable((), "zeros", name="rows")
        internals.mark_higher_as_better(self)

    def update_state(
        self, y_true: tf.Tensor, y_pred: tf.Tensor, sample_weight: tf.Tensor | None = None
    ) -> None:
        """Take labels (NaN if unknown) and scores, both (rows, labels), and weights (rows,)."""
        y_true, scores = tf.cast(y_true, tf.float32), tf.cast(y_pred, tf.float32)
        scores = tf.where(tf.math.is_nan(y_true), tf.float32.min, scores)
        ordered, order = tf.math.top_k(scores, k=tf.shape(scores)[-1])
        hits = tf.gather(tf.cast(y_true > 0.5, tf.float32), order, batch_dims=1)
        ranks = tf.searchsorted(-ordered, -ordered, side="right")  # The worst rank among ties.
        hits_above = tf.gather(tf.cumsum(hits, axis=-1), ranks - 1, batch_dims=1)
        positives = tf.reduce_sum(hits, axis=-1)
        summed = tf.reduce_sum(hits * hits_above / tf.cast(ranks, tf.float32), axis=-1)
        weights = tf.cast(positives > 0, tf.float32)
        if sample_weight is not None:
            weights *= tf.reshape(tf.cast(sample_weight, tf.float32), (-1,))
        self.total.assign_add(tf.reduce_sum(weights * tf.math.divide_no_nan(summed, positives)))
        self.rows.assign_add(tf.reduce_sum(weights))

    def result(self) -> tf.Tensor:
        return tf.math.divide_no_nan(self.total, self.rows)
