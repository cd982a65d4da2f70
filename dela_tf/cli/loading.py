"""Opens what a command names: a RUN, or DATA as a file, a folder of shards or a data set."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from dela_tf.cli.data_options import Reading
from dela_tf.cli.output import note
from dela_tf.support import remote
from dela_tf.support.errors import InputError, listing
from dela_tf.support.files import url_of
from dela_tf.support.lazy import import_keras_without_extras

if TYPE_CHECKING:
    from dela_tf.data import Dataset, Schema, Stream
    from dela_tf.run.predictor import Predictor
    from dela_tf.run.run import Run


def check_suffix(out: Path, suffix: str) -> None:
    """Refuse a file's name that does not end as its format requires."""
    if out.suffix.lower() != suffix:
        raise InputError(f"The table is saved as {suffix[1:].upper()}; end {out.name} in {suffix}.")


def load_run(folder: Path) -> "Run":
    """Read a RUN without its `Classifier`, which would import scikit-learn."""
    import_keras_without_extras()
    from dela_tf.run.run import Run

    return Run.open(folder)


def is_lite(model: Path) -> bool:
    """Say whether a model is a TFLite export."""
    return model.suffix == ".tflite" and not model.is_dir()


def open_model(model: Path) -> tuple["Schema", Callable[[], "Predictor"]]:
    """Return a model's schema at once, and a function that gives the model, which may be slow."""
    if is_lite(model):
        from dela_tf import lite

        return (tagger := lite.load(model)).schema, lambda: tagger
    from dela_tf.run.folder import read_schema

    return read_schema(model), lambda: load_run(model)


def _is_path(source: str) -> bool:
    from dela_tf import datasets

    return os.path.isfile(source) or os.sep in source or source.lower() not in datasets.names()


def open_data(
    source: str,
    reading: Reading,
    stream: bool | None,
    like: "Schema | None" = None,
    with_labels: bool = True,
    scratch: Path | None = None,
) -> "Dataset | Stream":
    """Like `load_data`, but a stream if that is asked for, or if the data is too large."""
    from dela_tf.data import Stream, limits
    from dela_tf.data.formats import folder, sources
    from dela_tf.data.stream import SAMPLE_ROWS, rows_if_small

    if url_of(source):
        source = str(remote.local(source))
    path, rows = Path(source).expanduser(), None
    if not _is_path(source):
        if stream:
            raise InputError(f"The data set {source} fits in memory; leave out --stream.")
    elif (items := folder.of_items(path)) and (items.has_pictures or not stream):
        pass  # Pictures are decoded a batch at a time in any case.
    elif stream or (stream is None and (rows := rows_if_small(path)) is None):
        return Stream(path, like=like, with_labels=with_labels, scratch=scratch, **reading)
    elif like is None and rows and rows >= SAMPLE_ROWS:
        crowd = Stream(path, with_labels=with_labels, scratch=scratch, **reading)
        if crowd.is_crowded(rows):
            return crowd
    data = load_data(source, reading, like, with_labels)
    crowded = like is None and len(data) * len(data.label_names) > limits.MAX_LABEL_CELLS
    if crowded and stream is None and sources.is_streamable(sources.files_of(path)[0]):
        return open_data(source, reading, True, like, with_labels, scratch)
    return data


def load_data(
    source: str, reading: Reading, like: "Schema | None" = None, with_labels: bool = True
) -> "Dataset":
    """Read a file or, if there is none of that name, one of `dela_tf.datasets`."""
    from dela_tf import datasets
    from dela_tf.data import read
    from dela_tf.data.conform import conform

    if _is_path(source):
        return read(source, like=like, with_labels=with_labels, **reading)
    if reading and like is None:
        raise InputError(f"The data set {source} is read in one way; leave out {listing(reading)}.")
    data = datasets.load(source)
    return data if like is None else conform(data, like)


def load_parts(
    data: Sequence[str],
    valid: str | None,
    reading: Reading,
    stream: bool | None,
    scratch: Path | None = None,
    earlier: "Schema | None" = None,
    new_tags_absent: bool = False,
) -> tuple["Dataset | Stream", "Dataset | Stream | None"]:
    """The training data and any validation data: each a `Dataset` or a `Stream`.

    Several files, or the rows that update a RUN with the `earlier` schema, are joined in memory.
    """
    from dela_tf.data import Stream, read_together
    from dela_tf.data.tables.columns import is_used

    training: Dataset | Stream
    if len(data) == 1 and (earlier is None or not _is_path(data[0])):
        training = open_data(data[0], reading, stream, earlier, scratch=scratch)
    elif stream:
        raise InputError("Several files, and updates, are read into memory; leave out --stream.")
    else:
        training = read_together(data, like=earlier, new_tags_absent=new_tags_absent, **reading)
    if isinstance(training, Stream):
        note(f"Streaming {data[0]}.")
        rows = training.overview.rows
    else:
        rows = len(training)
    schema = training.schema
    inputs = sum(map(is_used, schema.kinds.values())) if schema.kinds else len(schema.feature_names)
    note(f"{rows} rows, {inputs} features, {len(schema.label_names)} labels")
    if valid is None:
        return training, None
    return training, open_data(valid, reading, None if stream else stream, schema)


def load_whole_parts(
    data: str, valid: str | None, reading: Reading
) -> tuple["Dataset", "Dataset | None"]:
    """Like `load_parts`, for a command that needs all rows in memory."""
    return cast(tuple["Dataset", "Dataset | None"], load_parts([data], valid, reading, False))


def load_with_any_labels(source: str, reading: Reading, like: "Schema | None") -> "Dataset":
    """With labels if they can be read, and otherwise the features alone."""
    try:
        return load_data(source, reading, like)
    except InputError as error:
        rows = load_data(source, reading, like, with_labels=False)
        note(f"Note: no metrics are taken on {source}, since its labels could not be read. {error}")
        return rows
