"""The losses and metrics that `compile` takes, in their multi-label meaning."""

from typing import Any

import keras
import tensorflow as tf

from dela_tf import internals
from dela_tf.support.errors import InputError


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


def check_loss(model_name: str, loss: str | keras.Loss | None, loss_weights: object) -> None:
    """Refuse any loss but plain binary cross entropy, which is part of the model's objective."""
    if loss_weights is None and (loss is None or _is_plain_cross_entropy(loss)):
        return
    received = f"loss={loss!r}" if loss_weights is None else f"loss_weights={loss_weights!r}"
    raise InputError(
        f"{model_name} computes its own objective and cannot use {received}. Leave the loss out, "
        'or pass "binary_crossentropy"; to weight labels, build it with `positive_weight`.'
    )


def _is_plain_cross_entropy(loss: str | keras.Loss) -> bool:
    if isinstance(loss, str):
        return loss in ("binary_crossentropy", "bce", "BCE", "BinaryCrossentropy")
    if type(loss) is keras.losses.BinaryCrossentropy:
        return bool(loss.get_config() == type(loss)(name=loss.name).get_config())
    return loss is keras.losses.binary_crossentropy


def resolve_metrics(metrics: Any) -> Any:
    """Give metric names their multi-label meaning. Keras would read "accuracy" as categorical."""

    def resolve(metric: Any) -> Any:
        if metric == "average_precision":
            return AveragePrecision()
        if metric in ("accuracy", "acc"):
            return keras.metrics.BinaryAccuracy(name=metric)
        if metric in ("f1_score", "F1Score", "f_beta_score", "FBetaScore"):
            return keras.metrics.F1Score("micro", threshold=0.5, name=metric)
        if isinstance(metric, keras.metrics.FBetaScore) and metric.threshold is None:
            raise InputError(
                f"The metric {metric.name!r} has no threshold, so it would score each row's top "
                "label alone; build it with `threshold=0.5`."
            )
        return metric

    return None if metrics is None else keras.tree.map_structure(resolve, metrics)


def metrics_needing_all_labels(*metrics: Any) -> list[str]:
    """The names of those metrics that would misread an unknown label."""
    return [
        str(getattr(metric, "name", metric))
        for metric in keras.tree.flatten(metrics)
        if metric is not None and not isinstance(metric, AveragePrecision)
    ]
