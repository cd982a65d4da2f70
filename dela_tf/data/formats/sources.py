"""From a path to the files behind it and their reader, and what follows every reader."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from dela_tf.data.conform import conform, with_described_labels, with_hierarchy
from dela_tf.data.dataset import Dataset
from dela_tf.data.formats.text import COMPRESSIONS
from dela_tf.data.hierarchy import with_parent_names
from dela_tf.data.matrices import is_numbered
from dela_tf.data.tables.pictures import SUFFIXES
from dela_tf.data.tables.request import Request
from dela_tf.errors import InputError, listing, notify, remedy_for
from dela_tf.files import with_origins

# Extension -> module in `formats`, imported on use because some need optional packages.
_READERS = {
    ".arff": "arff",
    **dict.fromkeys((".csv", ".tsv", ".tab"), "delimited"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json_lines"),
    **dict.fromkeys((".svm", ".libsvm", ".svmlight"), "libsvm"),
    **dict.fromkeys((".txt", ".dat", ".data", ".train", ".valid", ".test", ".ft", ""), "plain"),
    ".mat": "matlab",
    ".npz": "npz",
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".tfrecord", ".tfrecords", ".tfrec"), "tfrecord"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
}
_BINARY = ("matlab", "npz", "parquet", "xlsx")
_STREAMED = ("delimited", "json_lines", "libsvm", "plain", "parquet", "tfrecord")
_SHARD_NUMBER = re.compile(r"-\d+-of-\d+$")


def unpacked_name(path: Path) -> Path:
    """The file's name without a compression's extension or a number such as `-0001-of-0020`."""
    name = path.stem if path.suffix.lower() in COMPRESSIONS else path.name
    return Path(_SHARD_NUMBER.sub("", name))


def format_of(path: Path) -> str:
    """The name of the file's reader."""
    reader = _READERS.get(unpacked_name(path).suffix.lower())
    if reader is None or (path.suffix.lower() in COMPRESSIONS and reader in _BINARY):
        formats = listing(filter(None, _READERS), limit=30)
        raise InputError(
            f"{path} is not in a format that can be read; save it as one of {formats}."
        )
    return reader


def reader_of(path: Path) -> ModuleType:
    """The module that reads the file."""
    return import_module(f"dela_tf.data.formats.{format_of(path)}")


def files_of(path: Path) -> list[Path]:
    """The file, or a folder's shards in order. Names that begin with `.` or `_` are skipped."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        if path.exists() or str(path) == "-":
            raise InputError(
                f"{path} is standard input, a pipe or a device, and data is read more than once; "
                "save it to a file."
            )
        raise InputError(f"{path} does not exist.")
    files = _files_under(path, hidden="._")
    if not files:
        raise InputError(f"The folder {path} holds no files; check that it is the right one.")
    kinds = {unpacked_name(file).suffix.lower(): file for file in files}
    if len(kinds) > 1 or not is_streamable(files[0]):
        raise InputError(
            f"{path} is a folder with {listing(_within(file, path) for file in kinds.values())}; "
            "name one file, or keep only shards of one format in it (CSV, TSV, JSON Lines, LIBSVM, "
            "Parquet or TFRecord)."
        )
    if "=" in _within(files[0].parent, path):
        notify(f"Folder names such as {files[0].parent.name!r} are not read as columns.")
    return files


def pictures_in(path: Path) -> list[str]:
    """Return the relative paths of a folder's pictures, in order. A picture names itself."""
    if not path.is_dir():
        return [path.name] if path.is_file() and path.suffix.lower() in SUFFIXES else []
    files = _files_under(path, hidden=".")
    pictures = [file for file in files if file.suffix.lower() in SUFFIXES]
    if pictures and (
        others := [file.name for file in files if file.suffix.lower() not in SUFFIXES]
    ):
        notify(f"Left out the files that are not named like pictures: {listing(others)}.")
    return [_within(file, path) for file in pictures]


def _files_under(folder: Path, hidden: str) -> list[Path]:
    """List files in subfolders too, but no path with a part that begins with one of `hidden`."""
    shown = (p for p in folder.rglob("*") if not re.search(f"(^|/)[{hidden}]", _within(p, folder)))
    return sorted(filter(Path.is_file, shown), key=_natural_order)


def _within(file: Path, folder: Path) -> str:
    return file.relative_to(folder).as_posix()


def _natural_order(path: Path) -> list[str]:
    return [part.zfill(30) for part in re.split(r"(\d+)", path.as_posix())]


def is_streamable(file: Path) -> bool:
    """Whether the file's format can be read piece by piece."""
    return _READERS.get(unpacked_name(file).suffix.lower()) in _STREAMED


@contextmanager
def errors_with_path(path: Path) -> Iterator[None]:
    """Turn what goes wrong in reading into an `InputError` that names the file."""
    try:
        yield
    except InputError as error:
        raise type(error)(with_origins(f"{path}: {error}")) from None
    except ConnectionError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except ModuleNotFoundError as error:
        raise InputError(
            f"Reading {path} needs the package {error.name}; {remedy_for(error)}."
        ) from None


def finished(data: Dataset, request: Request) -> Dataset:
    """What a reader returned, under the user's label names and in the form of `like`."""
    names, found = list(data.options.label_names), data.label_names
    separator = request.options.hierarchy
    if len(set(names)) < len(names):
        raise InputError("--label-names holds a name twice; make them all different.")
    if (
        names
        and data.has_labels
        and set(found) not in (set(names), set(with_parent_names(names, separator)))
    ):
        if len(names) != len(found) or not (is_numbered(found) or not data.options.header):
            raise InputError(
                f"--label-names gives {len(names)} names, but the labels are {listing(found)}; it "
                "needs one name for each numbered label."
            )
        data = data.replace(label_names=names)
    if like := request.like:
        data = conform(data, like)
    elif request.options.roles and all(v is None for v in (data.weights, data.groups, data.times)):
        raise InputError(
            f"It has no named columns for {listing(request.options.roles)}; save it as a table, or "
            "give `fit` the arrays `sample_weight` and `groups`."
        )
    else:
        data = with_described_labels(with_hierarchy(data, separator))
    return data.replace(name=unpacked_name(request.path).stem)


def notice_unknown(count: int, path: Path) -> None:
    """Say that `count` label cells are unknown, if any are."""
    if count:
        notify(
            f"{count:,} label cells in {path.name} are unknown, and take no part in the loss or "
            "in any metric."
        )
