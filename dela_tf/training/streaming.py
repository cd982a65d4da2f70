"""Encodes data that does not fit in memory.

A first pass has drawn a sample, on which the encoders are fitted. A second encodes every row into
a file on disk, from which each epoch fetches its batches in a new, uniformly random order.
"""

import numpy as np

from dela_tf.data import Dataset, Stream
from dela_tf.data.dataset import join
from dela_tf.data.digest import DataDigest
from dela_tf.data.disk_matrix import DiskMatrix
from dela_tf.data.trainable import check_labels
from dela_tf.encoders import EncodingOptions, InputEncoder
from dela_tf.errors import InputError, notify

_MOST_HELD_ROWS, _MOST_HELD_CELLS = 20_000, 10_000_000


def most_held_rows(labels: int) -> int:
    """How many validation rows a streamed run keeps in memory."""
    return min(_MOST_HELD_ROWS, _MOST_HELD_CELLS // max(1, labels))


def encode_to_disk(
    stream: Stream, validation: Dataset | None, options: EncodingOptions, fraction: float, seed: int
) -> tuple[InputEncoder, DiskMatrix, DiskMatrix, Dataset | None, str]:
    """Return the encoders, the training features and labels, the validation rows and a digest.

    A random `fraction` of the rows is held out, in place of `validation`.
    """
    schema, rows, sample, positions = stream.overview
    is_held = np.zeros(rows, bool)
    if fraction:
        count = min(round(rows * fraction), most_held_rows(len(schema.label_names)), rows - 1)
        is_held[np.random.default_rng(seed).choice(rows, count, replace=False)] = True
    sample = sample.take(np.flatnonzero(~is_held[positions]))
    encoder, _ = InputEncoder.fit_encode(sample.x, sample.kinds, options)
    if len(positions) < rows:
        notify(f"The encoders are fitted on a random {len(sample):,} of the {rows:,} rows.")

    x = DiskMatrix(encoder.width, stream.scratch)
    y = DiskMatrix(len(schema.label_names), stream.scratch)
    digest, held_parts, seen = DataDigest(), [], 0
    for chunk in stream.chunks():
        held, seen = is_held[seen : seen + len(chunk)], seen + len(chunk)
        if seen > rows:
            break
        digest.add(chunk)
        if held.any():
            held_parts.append(chunk.take(np.flatnonzero(held)))
            chunk = chunk.take(np.flatnonzero(~held))
        x.append(encoder.transform(chunk.x))
        y.append(chunk.labels)
    if seen > rows or (seen < rows and not stream.options.skip_bad_images):
        raise InputError(f"{stream.path} changed while it was read; try again once it is whole.")
    check_labels(x.shape, y, schema.label_names)
    validation = join(held_parts) if held_parts else validation
    if validation is not None:
        digest.add(validation)
    return encoder, x, y, validation, str(digest)
