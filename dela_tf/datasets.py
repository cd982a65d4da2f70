"""Public benchmark data sets by name: `load("corel5k")`."""

import csv
import os
from dataclasses import dataclass, replace
from pathlib import Path

from dela_tf.data.dataset import Dataset
from dela_tf.data.matrices import stack_rows
from dela_tf.data.reading import read
from dela_tf.support import checks, files
from dela_tf.support.errors import InputError
from dela_tf.support.files import cache_folder, check_writable

__all__ = ["cache_folder", "load", "names"]


@dataclass(frozen=True)
class Entry:
    """Where a data set's files lie (None if nowhere public), and their SHA-256 checksums."""

    address: str | None
    files: dict[str, str]


CATALOGUE: dict[str, Entry] = {}
for _row in csv.DictReader(Path(__file__).with_suffix(".csv").read_text("utf-8").splitlines()):
    _entry = CATALOGUE.setdefault(_row["name"], Entry(_row["address"] or None, {}))
    _entry.files[_row["file"]] = _row["sha256"]


def names() -> list[str]:
    """The data sets that `load` knows."""
    return list(CATALOGUE)


def load(name: str) -> Dataset:
    """Read a data set from `DELA_DATA`, else from the cache, else download it into the cache.

    Training and test parts are joined. `DELA_MIRROR` names another address to download from.
    """
    name = checks.choice("name", str(name).lower(), CATALOGUE)
    entry, local = CATALOGUE[name], os.environ.get("DELA_DATA")
    if local and all((Path(local) / file).is_file() for file in entry.files):
        folder = Path(local)
    else:
        folder = cache_folder()
        for file, checksum in entry.files.items():
            if not (folder / file).is_file() or files.checksum(folder / file) != checksum:
                _download(os.environ.get("DELA_MIRROR") or entry.address, folder / file, checksum)
    first, *rest = (read(folder / file) for file in entry.files if not file.endswith(".xml"))
    if rest:
        x, y = (stack_rows([getattr(part, side) for part in (first, *rest)]) for side in "xy")
        first = replace(first, x=x, y=y)
    return replace(first, name=name)


def _download(address: str | None, target: Path, checksum: str) -> None:
    import pooch  # It is slow to import, and seldom needed.

    remedy = f"put {target.name} in a folder and name that folder in DELA_DATA"
    if address is None:
        raise InputError(f"{target.name} has no public address; {remedy}.")
    url = f"{address.rstrip('/')}/{target.name}"
    check_writable(target)
    pooch.get_logger().disabled = True  # Its bar says all that is needed.
    try:
        pooch.retrieve(url, checksum, target.name, target.parent, progressbar=True)
    except OSError as error:
        raise InputError(f"Could not download {url} ({error}); try again, or {remedy}.") from None
    except ValueError:
        raise InputError(
            f"{url} arrived with the wrong checksum; try again, or {remedy}."
        ) from None
