"""Checks and translates what `compile` is given."""

from typing import Any

import keras

from dela_tf.errors import InputError
from dela_tf.modeling.average_precision import AveragePrecision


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
