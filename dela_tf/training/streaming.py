"""Encodes data that does not fit in memory.

A first pass has drawn a sample, on which the encoders are fitted. A second encodes every row into
a file on disk, from which each epoch fetches its batches in a new, uniformly random order.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dela_tf.data import Dataset, Stream
from dela_tf.data.dataset import join
from dela_tf.data.digest import DataDigest, input_hashes
from dela_tf.data.disk_matrix import DiskMatrix
from dela_tf.data.holdout import cutoffs, split_keys
from dela_tf.data.leaks import notice_leaks
from dela_tf.data.matrices import Features
from dela_tf.data.trainable import AnyLabels, check_labels
from dela_tf.encoders import EncodingOptions, InputEncoder
from dela_tf.errors import InputError, notify
from dela_tf.modeling.batches import ModelInput
from dela_tf.training.splitting import Holdout, most_held_rows, without_weightless_rows

_MOST_DENSE_LABELS, _ROWS_A_SPARSE_CHUNK = 1000, 10_000


class Encoded(NamedTuple):
    """The training rows after encoding, with their weights and hashes, and the held-out rows."""

    encoder: InputEncoder
    x: ModelInput
    y: AnyLabels
    weights: np.ndarray | None
    hashes: np.ndarray
    held: Dataset | None
    digest: str


def encode_to_disk(
    stream: Stream, held: Dataset | None, options: EncodingOptions, holdout: Holdout
) -> Encoded:
    """Encode a stream. Rows are held out of it unless some are `held` already."""
    schema, rows, sample, positions = stream.overview
    width, is_held, cutoff = len(schema.label_names), np.zeros(rows, bool), None
    if held is None and (share := holdout.share(rows)):
        most = most_held_rows(width, holdout.as_first_release) * (1 + holdout.calibrates)
        count, keys = min(round(rows * share), most, rows - 1), split_keys(sample, holdout.seed)
        if keys is None:
            is_held[np.random.default_rng(holdout.seed).choice(rows, count, replace=False)] = True
        else:
            cutoff = cutoffs(keys, (1 - count / rows, count / rows))[0]
            is_held[positions] = keys >= cutoff
    sample = sample.take(np.flatnonzero(~is_held[positions]))
    encoder, _ = InputEncoder.fit_encode(sample.x, sample.kinds, options)
    sparse = width > _MOST_DENSE_LABELS and not holdout.as_first_release

    def marked_chunks() -> Iterator[tuple[Dataset, np.ndarray]]:
        """Yield each chunk, and which of its rows are held out."""
        seen = 0
        for chunk in stream.chunks(rows=_ROWS_A_SPARSE_CHUNK if sparse else None):
            chosen, seen = is_held[seen : seen + len(chunk)], seen + len(chunk)
            if seen > rows:
                break
            yield chunk, chosen if cutoff is None else split_keys(chunk, holdout.seed) >= cutoff
        if seen > rows or (seen < rows and not stream.options.skip_bad_images):
            raise InputError(
                f"{stream.path} changed while it was read; try again once it is whole."
            )

    def training_tables() -> Iterator[Features]:
        for chunk, chosen in marked_chunks():
            yield chunk.take(np.flatnonzero(~chosen)).x

    if len(positions) < rows:
        parts = [part.refitted(training_tables(), options) for part in encoder.parts]
        if set(parts) & set(encoder.parts):
            notify(f"The encoders are fitted on a random {len(sample):,} of the {rows:,} rows.")
        encoder = InputEncoder(parts)
    x, y = DiskMatrix(encoder.width, stream.scratch), DiskMatrix(width, stream.scratch)
    digest = DataDigest(sparse_labels=sparse)
    held_parts, weights, hashes = [], [], []
    for chunk, chosen in marked_chunks():
        digest.add(chunk)
        if chosen.any():
            held_parts.append(without_weightless_rows(chunk.take(np.flatnonzero(chosen))))
        # Among many labels, a row of unknown ones would take the room of hundreds.
        chunk = chunk.take(np.flatnonzero(~(chosen | (chunk.sparse_labels.unlabelled & sparse))))
        x.append(encoder.transform(chunk.x))
        y.append(chunk.sparse_labels.cells if sparse else chunk.labels)
        hashes.append(input_hashes(chunk))
        weights += [] if chunk.weights is None else [chunk.weights]
    if weights and sum(map(len, weights)) < len(x):
        raise InputError(f"Some shards of {stream.path} lack the column of weights; add it.")
    check_labels(x.shape, y, schema.label_names)
    held = join(held_parts) if held_parts else held
    if held is not None:
        digest.add(held)
        notice_leaks(sample, input_hashes(sample), held)
    row_weights = np.concatenate(weights) if weights else None
    return Encoded(encoder, x, y, row_weights, np.concatenate(hashes), held, str(digest))
