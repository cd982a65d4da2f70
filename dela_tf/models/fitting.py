"""Keras' `compile`, `fit`, `evaluate` and `predict`, made right for multi-label data."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.errors import InputError, listing, require
from dela_tf.layers.tensors import is_very_sparse
from dela_tf.models import compiling
from dela_tf.models.batches import batch_rows, dense_batches

_KERAS_BATCH_SIZE = 32
_BAD_LABELS = "Labels must lie between 0 and 1, with NaN for unknown; recode -1/+1 as 0/1."
_FIT_POSITIONS = (
    "epochs",
    "verbose",
    "callbacks",
    "validation_split",
    "validation_data",
    "shuffle",
    "class_weight",
    "sample_weight",
    "initial_epoch",
    "steps_per_epoch",
    "validation_steps",
    "validation_batch_size",
    "validation_freq",
)


class MultiLabelFitting(keras.Model):
    """Checks labels, losses and metrics, and batches SciPy matrices itself.

    Keras would hand every SciPy matrix on as a sparse tensor, which XLA refuses.
    """

    num_labels: int
    backbone: keras.Layer | None
    seed: int | None
    _strict_metrics: tuple[str, ...] = ()

    def compile(
        self,
        optimizer: Any = "adam",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        **kwargs: Any,
    ) -> None:
        """As in Keras, but no loss is needed, and "average_precision" names a metric."""
        compiling.check_loss(type(self).__name__, loss, loss_weights)
        metrics, weighted = map(compiling.resolve_metrics, (metrics, weighted_metrics))
        self._strict_metrics = tuple(compiling.metrics_needing_all_labels(metrics, weighted))
        super().compile(optimizer, metrics=metrics, weighted_metrics=weighted, **kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Restore the optimizer, which Keras skips for a model that has its own `compile`."""
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built and self.optimizer is not None:
            self.optimizer.build(self.trainable_weights)

    def fit(
        self, x: Any = None, y: Any = None, batch_size: Any = None, *args: Any, **kwargs: Any
    ) -> keras.callbacks.History:
        """As in Keras. `x` and `y` may be SciPy sparse matrices; `class_weight` is refused."""
        kwargs.update(zip(_FIT_POSITIONS, args, strict=False))
        if kwargs.get("class_weight") is not None:
            raise InputError(
                "`class_weight` assumes one class per row; build the model with "
                "`positive_weight` instead."
            )
        weights, validation = kwargs.pop("sample_weight", None), kwargs.get("validation_data")
        share = kwargs.get("validation_split")
        if share and validation is None and (sp.issparse(x) or isinstance(x, np.ndarray)):
            (x, y, weights), validation = _split_tail((x, y, weights), share)
            del kwargs["validation_split"]
        if validation is not None:
            parts = validation if isinstance(validation, tuple | list) else (validation,)
            size = kwargs.get("validation_batch_size") or batch_size
            held_x, held_y, held_weights = keras.utils.unpack_x_y_sample_weight(tuple(parts))
            held = self._inputs(held_x, held_y, held_weights, size)
            kwargs["validation_data"] = (held["x"], held["y"], held["sample_weight"])
        shuffle = kwargs.pop("shuffle", True)
        # A further call must not repeat the first one's order.
        steps = int(self.optimizer.iterations) if self.compiled and self.optimizer else 0
        data = self._inputs(
            x, y, weights, batch_size, shuffle, kwargs.get("initial_epoch") or steps
        )
        shuffle = shuffle and not isinstance(data["x"], tf.data.Dataset)
        return super().fit(**data, shuffle=shuffle, **kwargs)

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: Any = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """As in Keras. `x` and `y` may be SciPy sparse matrices."""
        if not kwargs.get("_use_cached_eval_dataset"):
            x, y, sample_weight, batch_size = self._inputs(x, y, sample_weight, batch_size).values()
        return super().evaluate(x, y, batch_size, verbose, sample_weight, *args, **kwargs)

    def predict(self, x: Any, batch_size: Any = None, *args: Any, **kwargs: Any) -> np.ndarray:
        """As in Keras. `x` may be a SciPy sparse matrix. Returns (rows, labels)."""
        if isinstance(x, tf.data.Dataset):
            x = dense_batches(x)
        elif sp.issparse(x):
            x, batch_size = self._batches((x,), batch_size), None
        return super().predict(x, batch_size, *args, **kwargs)

    def _inputs(
        self, x: Any, y: Any, weights: Any, size: Any, shuffle: bool = False, epoch: int = 0
    ) -> dict[str, Any]:
        """Check the labels, and return the data arguments to hand to Keras."""
        if isinstance(x, tf.data.Dataset):
            x = self._guarded(dense_batches(x))
        elif y is not None:
            self._check_labels(y)
            arrays = [part for part in (x, y, weights) if part is not None]
            # Keras shuffles by the global random state, which the model's seed does not govern.
            if any(map(sp.issparse, arrays)) or (shuffle and self._shuffles_itself(x)):
                x = self._batches(tuple(arrays), size, shuffle, epoch)
                y = weights = size = None
        return {"x": x, "y": y, "sample_weight": weights, "batch_size": size}

    def _batches(
        self, arrays: tuple[Any, ...], size: Any, shuffle: bool = False, epoch: int = 0
    ) -> tf.data.Dataset:
        sparse = not self.jit_compile and self.backbone is None and is_very_sparse(arrays[0])
        return batch_rows(arrays, size or _KERAS_BATCH_SIZE, shuffle, self.seed, epoch, sparse)

    def _shuffles_itself(self, x: Any) -> bool:
        return self.seed is not None and _is_numeric_array(x)

    def _check_label_shape(self, shape: Sequence[int | None]) -> None:
        fits = len(shape) == 2 and shape[1] in (None, self.num_labels)
        require(fits, "y", f"of shape (rows, {self.num_labels})", tuple(shape))

    def _check_labels(self, y: Any) -> None:
        self._check_label_shape(np.shape(y))
        values = sp.csr_matrix(y).data if sp.issparse(y) else np.asarray(y)
        if ((values < 0) | (values > 1)).any():
            raise InputError(_BAD_LABELS)
        if self._strict_metrics and (values != values).any():
            raise InputError(self._unknown_labels_message())

    def _guarded(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        """`_check_labels` as a pipeline step, where XLA cannot drop the assertions."""
        if not (isinstance(dataset.element_spec, tuple) and len(dataset.element_spec) > 1):
            raise InputError("The dataset must yield (x, y) or (x, y, sample_weight) batches.")

        def guard(*batch: Any) -> Any:
            y = tf.cast(batch[1], tf.float32)
            tf.debugging.Assert(~tf.reduce_any((y < 0) | (y > 1)), [_BAD_LABELS])
            if self._strict_metrics:
                known = tf.reduce_all(tf.equal(y, y))
                tf.debugging.Assert(known, [self._unknown_labels_message()])
            return batch

        return dataset.map(guard)

    def _unknown_labels_message(self) -> str:
        return (
            f"The metrics {listing(self._strict_metrics)} would misread unknown (NaN) labels; "
            'compile with "average_precision", or use `dela_tf.metrics.evaluate`.'
        )


def _is_numeric_array(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind in "biuf"


def _split_tail(parts: tuple[Any, ...], share: float) -> tuple[tuple, tuple]:
    """Hold out the last rows, as Keras' `validation_split` does."""
    parts = tuple(sp.csr_matrix(part) if sp.issparse(part) else part for part in parts)
    cut = math.floor(parts[0].shape[0] * (1 - share))
    head = tuple(None if part is None else part[:cut] for part in parts)
    return head, tuple(None if part is None else part[cut:] for part in parts)
