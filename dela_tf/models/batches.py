"""Turns arrays, sparse matrices and `tf.data` into the batches that the models take."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.data.labels import Labels
from dela_tf.data.matrices import (
    FEATURES,
    Blocks,
    DiskMatrix,
    Matrix,
    RowSource,
    dense_array,
    to_csr,
)
from dela_tf.data.tokens import TOKENS_PER_BATCH, TokenVectors, slices_within, token_counts
from dela_tf.data.trainable import AnyLabels
from dela_tf.layers.pooling import Tokens
from dela_tf.layers.tensors import (
    Block,
    densify,
    is_sparse,
    rows_per_batch,
    sparse_cells,
    sparse_tensor,
)
from dela_tf.support.errors import InputError

_LEADING_ROWS, _LEADING_FLOATS = 100_000, 50_000_000
_SAMPLED_LABEL_CELLS = 10_000_000
_USUAL_LENGTH = 50_000  # Stands for an axis of varying length, whose tokens each cost many floats.
# AutoGraph would take a second to convert the functions of a dataset.
_plainly = tf.autograph.experimental.do_not_convert

Shape: TypeAlias = tuple[int | None, ...]
ModelInput: TypeAlias = Matrix | RowSource | Blocks  # It holds all rows.
Batch: TypeAlias = Block | dict[str, Block]


class Share(NamedTuple):
    """Of each batch, cut into `parts` equal ones, the `taken` that begin at `first`."""

    first: int = 0
    taken: int = 1
    parts: int = 1


def batch_rows(
    arrays: tuple[ModelInput | AnyLabels, ...],
    batch_size: int,
    shuffle: bool = False,
    seed: int | None = None,
    first_epoch: int = 0,
    keep_first_sparse: bool = False,
    fill_last: bool = False,
    share: Share | None = None,
    keep_labels_sparse: bool = False,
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

    @_plainly
    def one_pass(_: tf.Tensor) -> tf.data.Dataset:
        order = tf.ensure_shape(tf.numpy_function(next_order, [], tf.int64), (length,))
        indices = tf.data.Dataset.from_tensor_slices(order).batch(batch_size)
        return indices if share.parts == 1 else indices.flat_map(own_parts)

    @_plainly
    def own_parts(index: tf.Tensor) -> tf.data.Dataset:
        own = tf.reshape(index, (share.parts, -1))[share.first : share.first + share.taken]
        return tf.data.Dataset.from_tensor_slices(own)

    @_plainly
    def take(index: tf.Tensor) -> tuple[Batch, ...]:
        first = _take(parts[0], index, keep_first_sparse)
        return first, *(
            _take_sparse(part, index)
            if keep_labels_sparse and _is_sparse(part)
            else _take_dense(part, index)
            for part in parts[1:]
        )

    # Not `from_generator`: it changes the process's malloc settings, and every later training step
    # then pays page faults for its tensors.
    batches = tf.data.Dataset.range(1).flat_map(one_pass).map(take)
    count = math.ceil(rows / batch_size) * share.taken
    counted = batches.apply(tf.data.experimental.assert_cardinality(count))
    options = tf.data.Options()
    options.autotune.enabled = False  # Its thread would be started again for every epoch.
    # These rewrites gain nothing here, and would run again for every epoch too.
    options.experimental_optimization.apply_default_optimizations = False
    return counted.prefetch(2).with_options(options)


def input_shape(x: ModelInput) -> Shape | dict[str, Shape]:
    """Return the shape to build a model with."""
    if isinstance(x, Blocks):
        return {name: (None, *part.shape[1:]) for name, part in x.parts.items()}
    return None, *x.shape[1:]


def tensor_batches(x: ModelInput, floats_per_row: int, keep_sparse: bool) -> Iterator[Batch]:
    """Yield all rows in order, in batches of bounded memory and without a `tf.data` pipeline."""

    def converted(block: Matrix | TokenVectors) -> Block | Tokens:
        if isinstance(block, TokenVectors):
            return Tokens.of(block)
        return sparse_tensor(to_csr(block)) if keep_sparse else tf.constant(_dense_block(block))

    blocks = x if isinstance(x, Blocks) else Blocks({FEATURES: x})
    parts = [part for part in blocks.parts.values() if not isinstance(part, TokenVectors)]
    widths = [math.prod(size or _USUAL_LENGTH for size in part.shape[1:]) for part in parts]
    step = rows_per_batch(max(floats_per_row, 0 if keep_sparse else sum(widths)))
    for rows in slices_within(token_counts(blocks), TOKENS_PER_BATCH, step):
        if blocks is x:
            yield {name: converted(block) for name, block in x[rows].items()}
        else:
            yield sparse_tensor(x[rows]) if keep_sparse else tf.constant(dense_array(x[rows]))


def _indexable(part: ModelInput | AnyLabels) -> ModelInput | AnyLabels:
    if isinstance(part, Blocks | Labels | DiskMatrix):
        return part
    return sp.csr_matrix(part) if sp.issparse(part) else np.asarray(part)


def _is_sparse(part: ModelInput | AnyLabels) -> bool:
    return isinstance(part, Labels) or is_sparse(part)


def _dense_block(rows: Matrix) -> np.ndarray:
    """Token ids and pixels keep their dtype. All else becomes float32."""
    return dense_array(rows) if sp.issparse(rows) or rows.dtype.kind in "fb" else rows


def _take(x: ModelInput, index: tf.Tensor, keep_sparse: bool) -> Batch:
    if not isinstance(x, Blocks):
        return (_take_sparse if keep_sparse else _take_dense)(x, index)
    return {
        name: _take_sparse(part, index) if keep_sparse else _take_dense(part, index, _dense_block)
        for name, part in x.parts.items()
    }


def _take_dense(
    part: ModelInput | AnyLabels,
    index: tf.Tensor,
    convert: Callable[[Matrix], np.ndarray] = dense_array,
) -> tf.Tensor:
    dtype = convert(part[:1]).dtype
    batch = tf.numpy_function(lambda rows: convert(part[rows]), [index], tf.as_dtype(dtype))
    return tf.ensure_shape(batch, (None, *part.shape[1:]))


def _take_sparse(part: ModelInput | AnyLabels, index: tf.Tensor) -> tf.SparseTensor:
    cells, values = tf.numpy_function(
        lambda rows: sparse_cells(_stored_cells(part[rows])), [index], (tf.int64, tf.float32)
    )
    shape = tf.stack([tf.size(index, tf.int64), part.shape[1]])
    return tf.SparseTensor(tf.reshape(cells, (-1, 2)), tf.reshape(values, (-1,)), shape)


def _stored_cells(rows: sp.csr_matrix | Labels) -> sp.csr_matrix:
    """A row without labels stores no cells, but must show as unknown in each."""
    if not isinstance(rows, Labels):
        return rows
    return sp.csr_matrix(rows.toarray()) if rows.unlabelled.any() else rows.cells


def fitting_rows(*parts: ModelInput | AnyLabels) -> tuple[Matrix, ...]:
    """Aligned rows in memory, the last part being the labels, which come dense.

    These are all rows of arrays, and evenly spaced ones of a `DiskMatrix`.
    """
    *features, labels = map(_indexable, parts)
    if isinstance(labels, DiskMatrix):
        count = min(len(labels), _LEADING_ROWS, _SAMPLED_LABEL_CELLS // labels.shape[1])
        chosen = np.linspace(0, len(labels) - 1, count).astype(np.int64)
        features, labels = [part[chosen] for part in features], labels[chosen]
    return *features, dense_array(labels)


def leading_rows(dataset: tf.data.Dataset) -> tuple[np.ndarray | Blocks, np.ndarray]:
    """The features and labels of a dataset's first rows."""
    return all_rows(dataset, _LEADING_ROWS, _LEADING_FLOATS)


def all_rows(
    dataset: tf.data.Dataset, most_rows: float = math.inf, most_floats: float = math.inf
) -> tuple[np.ndarray | Blocks, np.ndarray]:
    """Return the features and labels of a dataset's batches, until either limit is reached."""
    batches, rows, floats = [], 0, 0
    for batch in dense_batches(dataset).as_numpy_iterator():
        batches.append(batch[:2])
        rows, floats = rows + len(batch[1]), sum((a.size for a in tf.nest.flatten(batch)), floats)
        if rows >= most_rows or floats >= most_floats:
            break
    features, labels = tf.nest.map_structure(lambda *parts: np.concatenate(parts), *batches)
    return Blocks(features) if isinstance(features, dict) else features, dense_array(labels)


def dense_batches(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Densify inside the pipeline, since sparse operations do not compile under XLA."""
    specs = tf.nest.flatten(dataset.element_spec)
    if not any(isinstance(spec, tf.SparseTensorSpec) for spec in specs):
        return dataset
    return dataset.map(_plainly(lambda *batch: densify(batch if len(batch) > 1 else batch[0])))
