"""Turns arrays, sparse matrices and `tf.data` into the batches that the models take."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.data.disk_matrix import DiskMatrix
from dela_tf.errors import InputError
from dela_tf.layers.tensors import dense_array, densify, sparse_cells

_LEADING_ROWS, _LEADING_FLOATS = 100_000, 50_000_000
_SAMPLED_LABEL_CELLS = 10_000_000


class Share(NamedTuple):
    """Of each batch, cut into `parts` equal ones, the `taken` that begin at `first`."""

    first: int = 0
    taken: int = 1
    parts: int = 1


def batch_rows(
    arrays: tuple[Any, ...],
    batch_size: int,
    shuffle: bool = False,
    seed: int | None = None,
    first_epoch: int = 0,
    keep_first_sparse: bool = False,
    fill_last: bool = False,
    share: Share | None = None,
) -> tf.data.Dataset:
    """Batch aligned arrays as float32. Sparse matrices are made dense one batch at a time.

    With `shuffle`, each pass takes a new order, which depends only on `seed` and the pass's number.
    With `fill_last`, the first rows are used again to make the last batch as large as the others.
    With `share`, the parts of a batch come one after another, as batches of their own.
    """
    parts, share = [_indexable(part) for part in arrays], share or Share()
    sizes = [part.shape[0] for part in parts]
    if len(set(sizes)) > 1:
        raise InputError(f"Features, labels and weights need the same number of rows; got {sizes}.")
    rows, epochs = sizes[0], itertools.count(first_epoch)
    length = rows + -rows % (batch_size if fill_last and rows > batch_size else share.parts)

    def next_order() -> np.ndarray:
        order = np.arange(rows, dtype=np.int64)
        if shuffle:
            np.random.default_rng(None if seed is None else (seed, next(epochs))).shuffle(order)
        return np.resize(order, length)

    def one_pass(_: tf.Tensor) -> tf.data.Dataset:
        order = tf.ensure_shape(tf.numpy_function(next_order, [], tf.int64), (length,))
        indices = tf.data.Dataset.from_tensor_slices(order).batch(batch_size)
        return indices if share.parts == 1 else indices.flat_map(own_parts)

    def own_parts(index: tf.Tensor) -> tf.data.Dataset:
        own = tf.reshape(index, (share.parts, -1))[share.first : share.first + share.taken]
        return tf.data.Dataset.from_tensor_slices(own)

    def take(index: tf.Tensor) -> tuple[Any, ...]:
        first = (_take_sparse if keep_first_sparse else _take_dense)(parts[0], index)
        return first, *(_take_dense(part, index) for part in parts[1:])

    # Not `from_generator`: it changes the process's malloc settings, and every later training step
    # then pays page faults for its tensors.
    batches = tf.data.Dataset.range(1).flat_map(one_pass).map(take)
    count = math.ceil(rows / batch_size) * share.taken
    counted = batches.apply(tf.data.experimental.assert_cardinality(count))
    options = tf.data.Options()
    options.autotune.enabled = False  # Its thread would be started again for every epoch.
    return counted.prefetch(2).with_options(options)


def _indexable(part: Any) -> Any:
    if isinstance(part, DiskMatrix):
        return part
    return sp.csr_matrix(part) if sp.issparse(part) else np.asarray(part)


def _take_dense(part: Any, index: tf.Tensor) -> tf.Tensor:
    batch = tf.numpy_function(lambda rows: dense_array(part[rows]), [index], tf.float32)
    return tf.ensure_shape(batch, (None, *part.shape[1:]))


def _take_sparse(part: sp.csr_matrix, index: tf.Tensor) -> tf.SparseTensor:
    cells, values = tf.numpy_function(
        lambda rows: sparse_cells(part[rows]), [index], (tf.int64, tf.float32)
    )
    shape = tf.stack([tf.size(index, tf.int64), part.shape[1]])
    return tf.SparseTensor(tf.reshape(cells, (-1, 2)), tf.reshape(values, (-1,)), shape)


def fitting_rows(*parts: Any) -> tuple[Any, ...]:
    """Aligned rows in memory, the last part being the labels, which come dense.

    These are all rows of arrays, and evenly spaced ones of a `DiskMatrix`.
    """
    *features, labels = map(_indexable, parts)
    if isinstance(labels, DiskMatrix):
        count = min(len(labels), _LEADING_ROWS, _SAMPLED_LABEL_CELLS // labels.shape[1])
        chosen = np.linspace(0, len(labels) - 1, count).astype(np.int64)
        features, labels = [part[chosen] for part in features], labels[chosen]
    return *features, dense_array(labels)


def leading_rows(dataset: tf.data.Dataset) -> tuple[Any, np.ndarray]:
    """The features and labels of a dataset's first rows."""
    batches, rows, floats = [], 0, 0
    for batch in dense_batches(dataset).as_numpy_iterator():
        batches.append(batch[:2])
        rows, floats = rows + len(batch[1]), floats + batch[0].size + batch[1].size
        if rows >= _LEADING_ROWS or floats >= _LEADING_FLOATS:
            break
    features, labels = map(np.concatenate, zip(*batches, strict=True))
    return features, dense_array(labels)


def dense_batches(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Densify inside the pipeline, since sparse operations do not compile under XLA."""
    specs = tf.nest.flatten(dataset.element_spec)
    if not any(isinstance(spec, tf.SparseTensorSpec) for spec in specs):
        return dataset
    return dataset.map(lambda *batch: densify(batch if len(batch) > 1 else batch[0]))
