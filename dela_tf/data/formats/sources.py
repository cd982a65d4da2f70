"""From a path to the files behind it and their reader, and what follows every reader."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from dela_tf.data.conform import conform, relabelled, with_described_labels, with_hierarchy
from dela_tf.data.dataset import Dataset
from dela_tf.data.formats.text import COMPRESSIONS, unpacked
from dela_tf.data.hierarchy import with_parent_names
from dela_tf.data.matrices import is_numbered
from dela_tf.data.tables.request import Request
from dela_tf.support.errors import InputError, listing, notify, remedy_for
from dela_tf.support.files import files_under, with_origins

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
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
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
    if len(kinds) > 1 or _READERS.get(next(iter(kinds))) not in _STREAMED:
        raise InputError(
            f"{path} is a folder with {listing(_within(file, path) for file in kinds.values())}; "
            "name one file, or keep only shards of one format in it (CSV, TSV, JSON Lines, LIBSVM, "
            "Parquet or TFRecord)."
        )
    if "=" in _within(files[0].parent, path):
        notify(f"Folder names such as {files[0].parent.name!r} are not read as columns.")
    return files


def names_in(folder: Path) -> list[str]:
    """Return the relative paths of a folder's files that are not hidden, in order."""
    return [_within(file, folder) for file in _files_under(folder, hidden=".")]


def _files_under(folder: Path, hidden: str) -> list[Path]:
    """List files in subfolders too, but no path with a part that begins with one of `hidden`."""
    shown = (
        p for p in files_under(folder) if not re.search(f"(^|/)[{hidden}]", _within(p, folder))
    )
    return sorted(filter(Path.is_file, shown), key=_natural_order)


def _within(file: Path, folder: Path) -> str:
    return file.relative_to(folder).as_posix()


def _natural_order(path: Path) -> list[str]:
    return [part.zfill(30) for part in re.split(r"(\d+)", path.as_posix())]


def is_streamable(file: Path) -> bool:
    """Whether the file's format can be read piece by piece."""
    suffix = unpacked_name(file).suffix.lower()
    if suffix in (".json", ".dat") and file.is_file():
        with errors_with_path(file):
            return not is_one_document(file)
    return _READERS.get(suffix) in _STREAMED


def is_one_document(file: Path) -> bool:
    """Say whether a text file is KEEL's, or is JSON that has no whole object on each line."""
    head = next(unpacked(file), b"").replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \r\n\t")
    first, *rest = head.split(b"\n", 1)
    if first.startswith(b"{"):
        return not first.rstrip().endswith(b"}") or not b"".join(rest).strip()
    return first.lower().startswith((b"[", b"@relation"))


def refuse_splits(folder: Path, files: list[Path]) -> None:
    """Refuse a folder with the files of several splits, since a model would see its test rows."""
    found = {}
    for name in (_within(file, folder) for file in files if file != folder):
        words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
        found[frozenset(SPLITS[word] for word in words if word in SPLITS)] = name
    found.pop(frozenset(), None)
    if len(found) > 1:
        raise InputError(
            f"{folder} holds the files of several splits, such as {listing(found.values())}; name "
            "the file or the folder of one split, or each file if they are to be joined."
        )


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
    names, found, renaming = (
        list(data.options.label_names),
        data.label_names,
        request.options.renaming,
    )
    separator = request.options.hierarchy
    if len(set(names)) < len(names):
        raise InputError("--label-names holds a name twice; make them all different.")
    if (
        names
        and data.has_labels
        and set(found) not in (set(names), set(with_parent_names(renaming.names(names), separator)))
        and not (request.like and found == request.like.label_names and not is_numbered(found))
    ):
        if len(names) != len(found) or not (is_numbered(found) or not data.options.header):
            raise InputError(
                f"--label-names gives {len(names)} names, but the labels are {listing(found)}; it "
                "needs one name for each numbered label."
            )
        data = data.replace(label_names=names)
    if data.has_labels and not request.like:
        renaming.check_used(data.label_names)
    data = relabelled(data, renaming)
    if like := request.like:
        data = conform(data, like)
    elif request.options.roles and all(v is None for v in (data.weights, data.groups, data.times)):
        raise InputError(
            f"It has no named columns for {listing(request.options.roles)}; save it as a table, or "
            "give `fit` the arrays `sample_weight` and `groups`."
        )
    else:
        data = with_described_labels(with_hierarchy(data, separator))
    is_labelled = data.has_labels and not data.sparse_labels.unlabelled.all()
    files = (request.path.name,) * is_labelled
    return data.replace(name=unpacked_name(request.path).stem, files=files)


def notice_unknown(count: int, cells: int, path: Path) -> None:
    """Say that `count` of a file's label `cells` are unknown, if only some of them are."""
    if 0 < count < cells:
        notify(
            f"{count:,} label cells in {path.name} are unknown, and take no part in the loss or "
            "in any metric."
        )
