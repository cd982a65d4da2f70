"""Opens the rows that a teacher or a person is to label."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from dela_tf.data import Dataset, Stream, read
from dela_tf.data.conform import with_described_labels
from dela_tf.data.formats import folder, sources
from dela_tf.data.formats.descriptions import GivenDescriptions, read_options
from dela_tf.data.labels import Labels
from dela_tf.support import remote
from dela_tf.support.files import PathLike

Given: TypeAlias = PathLike | Dataset
_MOST_BYTES_IN_MEMORY = 2_000_000


def opened(
    data: Given, reading: Mapping[str, object], with_labels: bool = True
) -> Dataset | Stream:
    """Read rows with their cells as they were written. A large file is streamed."""
    if isinstance(data, Dataset):
        return data
    path, options = remote.local(data), {**reading, "keep_cells": True}
    if _is_large(path):
        return Stream(path, with_labels=with_labels, **options)  # type: ignore[arg-type]
    return read(path, with_labels=with_labels, **options)  # type: ignore[arg-type]


def described(data: Dataset, label_descriptions: GivenDescriptions | None) -> Dataset:
    """Return `data` with the described tags among its labels, whether or not it had any."""
    if not data.has_labels:
        data = data.replace(y=Labels.from_tags([None] * len(data), []), label_names=[])
    options = read_options({"label_descriptions": label_descriptions}).over(data.options)
    return with_described_labels(data.replace(options=options))


def _is_large(path: Path) -> bool:
    if not path.exists() or folder.of_items(path):
        return False
    files = sources.files_of(path)
    size = sum(file.stat().st_size for file in files)
    return sources.is_streamable(files[0]) and size > _MOST_BYTES_IN_MEMORY
