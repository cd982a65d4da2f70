"""The file of a person's decisions. It is an ordinary table, and the only record of them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from dela_tf.data import ReadOptions, Schema, read
from dela_tf.data.row_keys import content_keys
from dela_tf.data.tables.sources import LABELS_COLUMN
from dela_tf.labelling import tables
from dela_tf.labelling.tables import Labelled, tags_of
from dela_tf.support.errors import InputError
from dela_tf.support.files import check_writable, flush
from dela_tf.support.locks import exclusive


def locked(out: Path) -> AbstractContextManager[None]:
    """Keep other processes from labelling into the same file."""
    check_writable(out := out.resolve())
    busy = f"Another process is labelling into {out}; use its page."
    return exclusive(out.with_name(f".{out.name}.lock"), busy)


class Sheet:
    """Rows by the hash of their inputs. A change is on the disk when its method returns.

    Args:
        path: A CSV or JSON Lines file, which need not exist.
        schema: That of the rows to label.

    Attributes:
        inputs: The conformed inputs of the rows that were last read from the file, by their keys.
    """

    def __init__(self, path: Path, schema: Schema) -> None:
        self.path, self._schema = path, replace(schema, label_names=[], options=ReadOptions())
        self._lines: list[tuple[int, Labelled]] = []
        self._places: dict[int, int] = {}
        self._stamp: tuple[int, int] | None = None
        self._form: tuple[list[str], Sequence[str]] | None = None  # Known once we have written it.
        self.inputs = pd.DataFrame()

    def __iter__(self) -> Iterator[tuple[int, Labelled]]:
        """Yield each key and its row, in the file's order."""
        return iter(self._lines)

    def get(self, key: int) -> Labelled | None:
        """Return a row. Its tags are None if it was skipped."""
        return self._lines[self._places[key]][1] if key in self._places else None

    def refresh(self) -> bool:
        """Read the file if anyone else has changed it, and say whether they had."""
        if (stamp := self._present_stamp()) == self._stamp:
            return False
        if stamp and stamp[0]:  # A file that has gone is written again at the next decision.
            self._read()
        self._stamp, self._form = stamp, None
        return True

    def _read(self) -> None:
        data = read(self.path, like=self._schema, keep_cells=True, label_list=LABELS_COLUMN)
        if data.sources is None or data.by_model.any():
            raise InputError(
                f"{self.path} was not written by `dela label`; name another file, and give this "
                "one as DATA if it holds rows to check."
            )
        keys, cells = content_keys(data), tables.cells_of(data, self.path.parent)
        rows = map(
            Labelled,
            cells,
            tags_of(data),
            np.where(data.sparse_labels.unlabelled, "", data.sources),
        )
        self._keep(list(zip(keys.tolist(), rows, strict=True)))
        self.inputs = data.table.set_axis(keys)

    def put(self, key: int, row: Labelled | None, names: Sequence[str]) -> None:
        """Add or replace a row, or remove it with None. `names` are all tags."""
        if row and key not in self._places and self._form == (self._columns(row), names):
            tables.append(self.path, [row], *self._form, self.path.suffix.lower())
            flush(self.path)
            self._places[key], self._stamp = len(self._lines), self._present_stamp()
            return self._lines.append((key, row))
        lines = [(k, row if k == key else own) for k, own in self._lines]
        lines += [(key, row)] * (key not in self._places)
        self._write([(k, own) for k, own in lines if own], names)

    def rename(self, new_name: Callable[[str], str], names: Sequence[str]) -> None:
        """Give every row's tags their new names."""
        if self._lines:
            tagged = (
                (k, row, row.tags and list(map(new_name, row.tags))) for k, row in self._lines
            )
            self._write([(k, row._replace(tags=tags)) for k, row, tags in tagged], names)

    def _write(self, lines: list[tuple[int, Labelled]], names: Sequence[str]) -> None:
        columns = list(dict.fromkeys(name for _, row in lines for name in row.cells))
        if lines:
            tables.save(self.path, (row for _, row in lines), columns, names)
        else:
            self.path.unlink(missing_ok=True)
        self._keep(lines)
        self._stamp, self._form = self._present_stamp(), (columns, list(names)) if lines else None

    def _keep(self, lines: list[tuple[int, Labelled]]) -> None:
        self._lines, self._places = lines, {key: place for place, (key, _) in enumerate(lines)}

    def _columns(self, row: Labelled) -> list[str]:
        return list(dict.fromkeys([*(self._form[0] if self._form else ()), *row.cells]))

    def _present_stamp(self) -> tuple[int, int] | None:
        return ((s := self.path.stat()).st_size, s.st_mtime_ns) if self.path.exists() else None
