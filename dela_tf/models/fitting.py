"""Keras' `compile`, `fit`, `evaluate` and `predict`, made right for multi-label data."""

import inspect
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from dela_tf import internals
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import Blocks, DiskMatrix, Matrix
from dela_tf.data.trainable import AnyLabels
from dela_tf.layers.tensors import is_sparse, is_very_sparse
from dela_tf.models import compiling
from dela_tf.models.batches import (
    Batch,
    ModelInput,
    batch_rows,
    dense_batches,
    fitting_rows,
    input_shape,
    leading_rows,
)
from dela_tf.models.optimizers import FusedAdam
from dela_tf.support.errors import InputError, listing, require

_KERAS_BATCH_SIZE = 32
_BAD_LABELS = "Labels must lie between 0 and 1, with NaN for unknown; recode -1/+1 as 0/1."
_FIT_POSITIONS = list(inspect.signature(keras.Model.fit).parameters)[4:]  # After `batch_size`.


class MultiLabelFitting(keras.Model):
    """Checks labels, losses and metrics, and batches SciPy matrices itself.

    Keras would hand every SciPy matrix on as a sparse tensor, which XLA refuses.
    """

    num_labels: int
    backbone: keras.Layer | None
    front_ends: dict[str, keras.Layer] | None
    seed: int | None
    fits_by_solver = False
    masks_unknown_labels = True  # Otherwise it refuses to train on them.
    needs_full_batches = False
    train_function: Any
    _strict_metrics: tuple[str, ...] = ()
    _steps_are_known = False

    def adapt(self, y: np.ndarray) -> None:
        """Take what the built model needs from the training labels, (rows, labels), if it has not.

        `fit` calls this first. A custom training loop must do so itself.
        """

    @property
    def floats_per_row(self) -> int:
        """Roughly the largest activation that predicting one row needs, to size batches by."""
        return self.num_labels

    def scores(self, batch: Batch) -> np.ndarray:
        """Return the scores of one batch of tensors, (rows, labels)."""
        return self.predict_on_batch(batch)

    def conclude(self, x: ModelInput, y: np.ndarray) -> None:
        """Fit what comes after gradient descent, such as a cut-off. `fit` calls this last."""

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
        self._has_metrics = bool(metrics or weighted)
        if self.has_sparse_step:
            kwargs["jit_compile"] = False  # XLA needs fixed shapes.
        if isinstance(optimizer, str) and optimizer.lower() == "adam":
            optimizer = FusedAdam(name="adam")  # The same arithmetic, in fewer passes.
        super().compile(optimizer, metrics=metrics, weighted_metrics=weighted, **kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Restore the optimizer, which Keras skips for a model that has its own `compile`."""
        arguments = keras.saving.deserialize_keras_object(config)
        for metric in keras.tree.flatten(
            [arguments.get(k) for k in ("metrics", "weighted_metrics")]
        ):
            if isinstance(metric, keras.metrics.FBetaScore) and metric.threshold is None:
                metric.threshold = 0.5  # A stored file must open, though `compile` refuses this.
        self.compile(**arguments)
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
        x = self._as_blocks(x)
        weights, validation = kwargs.pop("sample_weight", None), kwargs.pop("validation_data", None)
        share = kwargs.get("validation_split")
        if share and validation is None and (sp.issparse(x) or isinstance(x, np.ndarray | Blocks)):
            (x, y, weights), validation = split_tail((x, y, weights), share)
            del kwargs["validation_split"]
        return self._fit(x, y, weights, validation, batch_size, kwargs)

    def _fit(
        self, x: Any, y: Any, weights: Any, validation: Any, batch_size: Any, kwargs: dict[str, Any]
    ) -> keras.callbacks.History:
        if validation is not None:
            parts = validation if isinstance(validation, tuple | list) else (validation,)
            size = kwargs.get("validation_batch_size") or batch_size
            held_x, held_y, held_weights = keras.utils.unpack_x_y_sample_weight(tuple(parts))
            held = self._inputs(held_x, held_y, held_weights, size)
            kwargs["validation_data"] = (held["x"], held["y"], held["sample_weight"])
        shuffle = kwargs.pop("shuffle", True)
        # A further call must not repeat the first one's order.
        steps = int(self.optimizer.iterations) if self.compiled and self.optimizer else 0
        epoch = kwargs.get("initial_epoch") or steps
        data = self._inputs(x, y, weights, batch_size, shuffle, epoch, training=True)
        shuffle = shuffle and not isinstance(data["x"], tf.data.Dataset)
        rows = self.adapted_rows(x, y)
        is_dataset = isinstance(data["x"], tf.data.Dataset)
        self._steps_are_known = not is_dataset or bool(data["x"].cardinality() > 0)
        self._steps_are_known &= kwargs.get("steps_per_epoch") is None
        history = super().fit(**data, shuffle=shuffle, **kwargs)
        if rows is not None:
            self.conclude(*rows)
        return history

    def make_train_function(self, force: bool = False) -> None:
        """Trace the step once. Keras traces it again for the last, shorter batch."""
        if self.train_function is not None and not force:
            return
        super().make_train_function(force)
        special = self.run_eagerly or self.jit_compile or self.steps_per_execution != 1
        if special or self.distribute_strategy is not tf.distribute.get_strategy():
            return
        standard = self.train_function
        traced = tf.function(lambda batches: self.train_step(next(batches)), autograph=False)

        def step(batches: Any) -> Any:
            plain = self._steps_are_known and isinstance(batches, tf.data.Iterator)
            if plain and not self.optimizer.built:
                self._build_for(batches.element_spec[0])
            return (traced if plain else standard)(batches)

        self.train_function = step

    def _build_for(self, x: tf.TypeSpec | dict[str, tf.TypeSpec]) -> None:
        """Create the variables now, since a step that creates any is traced twice."""
        if not self.built and isinstance(x, tf.TensorSpec | tf.SparseTensorSpec) and x.shape.rank:
            self.build(tuple(x.shape))
        if self.built:
            self.optimizer.build(self.trainable_weights)

    @property
    def has_sparse_step(self) -> bool:
        """Whether a training step takes sparse labels, and scores only some of them."""
        return False

    @property
    def reads_training_labels(self) -> bool:
        """Whether the model has its own `adapt` or `conclude`, which need dense labels."""
        own, plain = type(self), MultiLabelFitting
        return (own.adapt, own.conclude) != (plain.adapt, plain.conclude)

    def adapted_rows(self, x: Any, y: Any) -> tuple[Any, np.ndarray] | None:
        """Run `adapt` and return the rows for `conclude`, if the model has either."""
        if self.fits_by_solver or not self.reads_training_labels:
            return None
        if y is None and not isinstance(x, tf.data.Dataset):
            raise InputError(
                f"{type(self).__name__} reads its training data more than once; give it arrays "
                "or a `tf.data.Dataset`."
            )
        features, labels = leading_rows(x) if y is None else fitting_rows(x, y)
        self.build(input_shape(features))
        self.adapt(labels)
        self.predict_function = self.test_function = None  # They may hold what `adapt` changed.
        return features, labels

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
        if not internals.reuses_validation_data(kwargs):
            x, y, sample_weight, batch_size = self._inputs(x, y, sample_weight, batch_size).values()
        return super().evaluate(x, y, batch_size, verbose, sample_weight, *args, **kwargs)

    def predict(self, x: Any, batch_size: Any = None, *args: Any, **kwargs: Any) -> np.ndarray:
        """As in Keras. `x` may be a SciPy sparse matrix. Returns (rows, labels)."""
        if isinstance(x, tf.data.Dataset):
            x = dense_batches(x)
        elif sp.issparse(x := self._as_blocks(x)) or isinstance(x, Blocks):
            x, batch_size = self._batches((x,), batch_size), None
        return super().predict(x, batch_size, *args, **kwargs)

    def _inputs(
        self,
        x: Any,
        y: Any,
        weights: Any,
        size: Any,
        shuffle: bool = False,
        epoch: int = 0,
        training: bool = False,
    ) -> dict[str, Any]:
        """Check the labels, and return the data arguments to hand to Keras."""
        if isinstance(x, tf.data.Dataset):
            x = self._guarded(dense_batches(x), training)
        elif y is not None:
            self.check_labels(y, training)
            fill = training and self.needs_full_batches
            arrays = [part for part in (self._as_blocks(x), y, weights) if part is not None]
            own = any(is_sparse(part) or isinstance(part, Blocks | Labels) for part in arrays)
            # Keras shuffles by the global random state, which the model's seed does not govern.
            if fill or own or (shuffle and self._shuffles_itself(x)):
                x = self._batches(tuple(arrays), size, shuffle, epoch, fill)
                y = weights = size = None
        return {"x": x, "y": y, "sample_weight": weights, "batch_size": size}

    def _as_blocks(self, x: Any) -> Any:
        """Wrap a dict of blocks, so that its rows can be taken together."""
        if not isinstance(x, dict) or sp.issparse(x):
            return x
        return Blocks({name: b if sp.issparse(b) else np.asarray(b) for name, b in x.items()})

    def _batches(
        self,
        arrays: tuple[Any, ...],
        size: Any,
        shuffle: bool = False,
        epoch: int = 0,
        fill: bool = False,
    ) -> tf.data.Dataset:
        sparse = self.takes_sparse_batches(arrays[0])
        return batch_rows(
            arrays,
            size or _KERAS_BATCH_SIZE,
            shuffle,
            self.seed,
            epoch,
            sparse,
            fill,
            keep_labels_sparse=self.has_sparse_step,
        )

    def takes_sparse_batches(self, x: ModelInput) -> bool:
        """Whether batches of `x` are best left sparse. XLA and backbones need them dense."""
        blocks = x.parts.values() if isinstance(x, Blocks) else [x]
        plain = not (self.jit_compile or self.backbone or self.front_ends)
        return plain and all(map(is_sparse if self.has_sparse_step else is_very_sparse, blocks))

    def _shuffles_itself(self, x: Any) -> bool:
        return self.seed is not None and _is_numeric_array(x)

    def _check_label_shape(self, shape: Sequence[int | None]) -> None:
        fits = len(shape) == 2 and shape[1] in (None, self.num_labels)
        require(fits, "y", f"of shape (rows, {self.num_labels})", tuple(shape))

    def check_labels(self, y: AnyLabels | Matrix, training: bool) -> None:
        """Refuse labels of the wrong shape or range, or unknown ones that cannot be masked."""
        self._check_label_shape(np.shape(y))
        if isinstance(y, DiskMatrix):  # Its reader has checked the range.
            values = np.where(y.unknown, np.nan, 0)
        elif isinstance(y, Labels):
            values = np.append(y.cells.data, np.nan if y.unlabelled.any() else 0)
        else:
            values = sp.csr_matrix(y).data if sp.issparse(y) else np.asarray(y)
        if ((values < 0) | (values > 1)).any():
            raise InputError(_BAD_LABELS)
        if (refusal := self._unknown_labels_refusal(training)) and (values != values).any():
            raise InputError(refusal)

    def _guarded(self, dataset: tf.data.Dataset, training: bool) -> tf.data.Dataset:
        """`check_labels` as a pipeline step, where XLA cannot drop the assertions."""
        if not (isinstance(dataset.element_spec, tuple) and len(dataset.element_spec) > 1):
            raise InputError("The dataset must yield (x, y) or (x, y, sample_weight) batches.")

        def guard(*batch: Any) -> Any:
            y = tf.cast(batch[1], tf.float32)
            tf.debugging.Assert(~tf.reduce_any((y < 0) | (y > 1)), [_BAD_LABELS])
            if refusal := self._unknown_labels_refusal(training):
                tf.debugging.Assert(tf.reduce_all(tf.equal(y, y)), [refusal])
            return batch

        return dataset.map(guard)

    def _unknown_labels_refusal(self, training: bool) -> str | None:
        if training and not self.masks_unknown_labels:
            return (
                f"{type(self).__name__} cannot train on unknown labels; fill them in, or choose a "
                "model that masks them, such as dela."
            )
        if not self._strict_metrics:
            return None
        return (
            f"The metrics {listing(self._strict_metrics)} would misread unknown (NaN) labels; "
            'compile with "average_precision", or use `dela_tf.metrics.evaluate`.'
        )


def _is_numeric_array(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind in "biuf"


def split_tail(parts: tuple[Any, ...], share: float) -> tuple[tuple, tuple]:
    """Hold out the last rows, as Keras' `validation_split` does."""
    parts = tuple(sp.csr_matrix(part) if sp.issparse(part) else part for part in parts)
    cut = math.floor(parts[0].shape[0] * (1 - share))

    def cut_out(rows: slice) -> tuple:
        taken = (None if part is None else part[rows] for part in parts)
        return tuple(Blocks(part) if type(part) is dict else part for part in taken)

    return cut_out(slice(cut)), cut_out(slice(cut, None))
