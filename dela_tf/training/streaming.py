"""Makes a `Task` of data that does not fit in memory.

A first pass has drawn a sample, on which the encoders are fitted. A second encodes every row into
a file on disk, from which each epoch fetches its batches in a new, uniformly random order.
"""

import numpy as np

from dela_tf.data import Dataset, Stream
from dela_tf.data.dataset import join
from dela_tf.data.digest import DataDigest
from dela_tf.data.disk_matrix import DiskMatrix
from dela_tf.data.trainable import check_labels
from dela_tf.errors import InputError, notify
from dela_tf.training.task import Task, fit_encoder, worth_holding_out

_MOST_HELD_ROWS, _MOST_HELD_CELLS = 20_000, 10_000_000


def most_held_rows(labels: int) -> int:
    """How many validation rows a streamed run keeps in memory."""
    return min(_MOST_HELD_ROWS, _MOST_HELD_CELLS // max(1, labels))


def streamed_task(
    stream: Stream,
    validation: Dataset | None,
    fraction: float,
    seed: int,
    scaling: str,
    max_features: float | None,
) -> Task:
    """Like `Task.create`. Without `validation`, a random `fraction` of the rows is held out."""
    schema, rows, sample, positions = stream.overview
    is_held = np.zeros(rows, bool)
    if validation is None and worth_holding_out(rows, fraction):
        count = min(round(rows * fraction), most_held_rows(len(schema.label_names)), rows - 1)
        is_held[np.random.default_rng(seed).choice(rows, count, replace=False)] = True
    sample = sample.take(np.flatnonzero(~is_held[positions]))
    encoding = {"scaling": scaling, "max_features": max_features, "streamed": True}
    encoder = fit_encoder(sample, scaling, max_features)
    if len(positions) < rows:
        notify(f"The encoders are fitted on a random {len(sample):,} of the {rows:,} rows.")

    x = DiskMatrix(encoder.output_width, stream.scratch)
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
    if seen != rows:
        raise InputError(f"{stream.path} changed while it was read; try again once it is whole.")
    check_labels(x.shape, y, schema.label_names)
    validation = join(held_parts) if held_parts else validation
    if validation is not None:
        digest.add(validation)
    held_out = None if validation is None else (encoder.transform(validation.x), validation.labels)
    return Task(schema, encoder, x, y, held_out, str(digest), encoding)
