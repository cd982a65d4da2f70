"""Encodes data that does not fit in memory.

A first pass has drawn a sample, on which the encoders are fitted. A second encodes every row into
a file on disk, from which each epoch fetches its batches in a new, uniformly random order.
"""

from collections.abc import Iterator

import numpy as np

from dela_tf.data import Dataset, Stream
from dela_tf.data.dataset import join
from dela_tf.data.matrices import FEATURES, DiskMatrix, Features
from dela_tf.data.meanings import worded
from dela_tf.data.row_keys import DataDigest
from dela_tf.data.stream import SAMPLE_ROWS
from dela_tf.data.tokens import tokens_of
from dela_tf.data.trainable import check_labels, rows_by_label_count
from dela_tf.encoders import EncodingOptions, InputEncoder
from dela_tf.encoders.base import Use
from dela_tf.models.scorers import Rows
from dela_tf.support.errors import InputError, notify
from dela_tf.training.depth import with_chosen_depths
from dela_tf.training.encoding import Encoded
from dela_tf.training.split import Side, Split, StreamSplit, notice_shared_owners

_MOST_DENSE_LABELS, _ROWS_A_SPARSE_CHUNK = 1000, 10_000


def encode_to_disk(
    stream: Stream, given: Dataset | None, options: EncodingOptions, split: Split
) -> Encoded:
    """Encode a stream. Rows are held out of it unless validation rows are `given`."""
    schema, rows, _, positions = stream.overview
    width, marks = len(schema.label_names), StreamSplit(stream, split, holds_out=given is None)
    options = with_chosen_depths(options, marks.sample, split.seed)
    encoder, blocks = InputEncoder.fit_encode(marks.sample.x, marks.sample.kinds, options)
    has_tokens = bool(tokens_of(blocks))
    del blocks
    sparse = width > _MOST_DENSE_LABELS and options.sparse_streams

    def marked_chunks() -> Iterator[tuple[Dataset, Side, Side]]:
        """Yield each chunk, its training rows and its held-out rows."""
        seen = 0
        for chunk in stream.chunks(rows=_ROWS_A_SPARSE_CHUNK if sparse else None):
            if (seen := seen + len(chunk)) > rows:
                break
            yield chunk, *marks.sides(chunk, seen - len(chunk))
        if seen > rows or (seen < rows and not stream.options.skip_bad_images):
            raise InputError(
                f"{stream.path} changed while it was read; try again once it is whole."
            )

    def training_tables() -> Iterator[Features]:
        return (training.rows.x for _, training, _ in marked_chunks())

    if len(positions) < rows:
        parts = [part.refitted(training_tables(), options) for part in encoder.parts]
        if set(parts) & set(encoder.parts):
            notify(
                f"The encoders are fitted on a random {len(marks.sample):,} of the {rows:,} rows."
            )
        encoder = InputEncoder(parts)

    x, y = DiskMatrix(encoder.width, stream.scratch), DiskMatrix(width, stream.scratch)
    digest, label_counts = DataDigest(sparse_labels=sparse), np.zeros(2, int)
    held_parts, weights, trained, picked = [], [], [], []
    for chunk, training, rest in marked_chunks():
        digest.add(chunk)
        if len(rest.rows):
            held_parts.append(
                rest if rest.rows.weights is None else rest.take(rest.rows.weights > 0)
            )
        # Among many labels, a row of unknown ones would take the room of hundreds.
        training = training.take(~(training.rows.sparse_labels.unlabelled & sparse))
        x.append(encoder.transform((chunk := training.rows).x, Use.STREAMING))
        y.append(chunk.sparse_labels.cells if sparse else chunk.labels)
        trained.append(training.remembered)
        if has_tokens:
            picked.append(chunk.take(slice(None, None, 1 + rows // SAMPLE_ROWS)))
        label_counts += rows_by_label_count(chunk)
        weights += [] if chunk.weights is None else [chunk.weights]
    if weights and sum(map(len, weights)) < len(x):
        raise InputError(f"Some shards of {stream.path} lack the column of weights; add it.")
    check_labels(x.shape, y, schema.label_names, worded(schema.label_names, options.label_texts))

    held = None if given is None else split.side(given)
    if held_parts:
        tables, keys, before = zip(*held_parts, strict=True)
        held = Side(join(tables), np.concatenate(keys), np.concatenate(before))
    if held is not None:
        digest.add(held.rows)
        notice_shared_owners(marks.sample, held.rows)
    row_weights = np.concatenate(weights) if weights else None
    sample = None
    if picked:
        blocks = encoder.blocks((some := join(picked)).x, Use.TRAINING)
        sample = Rows(
            x=blocks.parts[FEATURES],
            y=some.sparse_labels,
            weights=some.weights,
            tokens=tokens_of(blocks),
        )
    return Encoded(
        encoder=encoder,
        rows=Rows(x=x, y=y, weights=row_weights, sample=sample),
        trained=np.concatenate(trained),
        held=held,
        digest=str(digest),
        label_counts=label_counts,
        new_rows=len(x),
    )
