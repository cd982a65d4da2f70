"""`read`: one door to every format."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from dela_tf.data.conform import conform
from dela_tf.data.dataset import Dataset, Schema, is_numbered
from dela_tf.data.options import ReadOptions
from dela_tf.data.readers.text import COMPRESSIONS
from dela_tf.data.request import Request
from dela_tf.errors import InputError, listing, notify
from dela_tf.files import PathLike

# Extension -> module in `readers`, imported on use because some need optional packages.
_READERS = {
    ".arff": "arff",
    **dict.fromkeys((".csv", ".tsv", ".tab"), "delimited"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json_lines"),
    **dict.fromkeys((".svm", ".libsvm", ".svmlight"), "libsvm"),
    **dict.fromkeys((".txt", ".dat", ".data", ""), "plain"),
    ".mat": "matlab",
    ".npz": "npz",
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
}
_BINARY = ("matlab", "npz", "parquet", "xlsx")


def read(
    path: PathLike, *, like: Schema | None = None, with_labels: bool = True, **options: Any
) -> Dataset:
    """Read multi-label data from a file.

    Args:
        path: ARFF, CSV, TSV, JSON Lines, LIBSVM or Extreme Classification Repository text (each
            also as .gz, .bz2 or .xz), Parquet, xlsx, `.mat` or `.npz`.
        like: A trained classifier's `schema_`. The file is then read as its training data was.
        with_labels: False reads features alone, for prediction.
        **options: See `ReadOptions`, such as `labels="tag_*"` or `label_list="tags"`.

    Raises:
        InputError: The file is missing, malformed, ambiguous or past a limit.
    """
    path, settings = Path(path).expanduser(), ReadOptions(**options)
    if not path.is_file():
        problem = "is a folder; name a file in it" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}.")
    packed = path.suffix.lower() in COMPRESSIONS
    inner = Path(path.stem) if packed else path
    reader = _READERS.get(inner.suffix.lower())
    if reader is None or (packed and reader in _BINARY):
        formats = listing(filter(None, _READERS), limit=30)
        raise InputError(
            f"{path} is not in a format that can be read; save it as one of {formats}."
        )
    if like is not None:
        settings = settings.over(like.options)
    request = Request(path, inner.suffix.lower(), settings, like, with_labels)
    try:
        data = _with_label_names(import_module(f"dela_tf.data.readers.{reader}").read(request))
        data = replace(conform(data, like) if like else data, name=inner.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except ModuleNotFoundError as error:
        raise InputError(
            f"Reading {path} needs the package {error.name}; install the `tables` extra."
        ) from None
    if data.y is not None and (unknown := int(np.isnan(data.y).sum())):
        notify(
            f"{unknown:,} label cells in {path.name} are unknown, and take no part in the loss or "
            "in any metric. If a blank means no, add --blank-is-no."
        )
    return data


def _with_label_names(data: Dataset) -> Dataset:
    names, found = list(data.options.label_names), data.label_names
    if len(set(names)) < len(names):
        raise InputError("--label-names holds a name twice; make them all different.")
    if not names or data.y is None or set(names) == set(found):
        return data
    if len(names) != len(found) or not (is_numbered(found) or not data.options.header):
        raise InputError(
            f"--label-names gives {len(names)} names, but the labels are {listing(found)}; it "
            "needs one name for each numbered label."
        )
    return replace(data, label_names=names)
