"""The names that an export gives to a table's columns."""

import re
import unicodedata
from collections.abc import Iterable


def input_names(columns: Iterable[str]) -> dict[str, str]:
    """An input name for each column: its own if a signature allows it, and else a near one.

    A name must be an ASCII identifier, and must differ from the others by more than its case.
    """
    columns, names = list(columns), {}
    usable = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
    taken: set[str] = set()
    for column in sorted(columns, key=lambda column: not usable.fullmatch(column)):
        stem = column
        if not usable.fullmatch(stem):
            letters = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", column))
            stem = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")
            stem = stem if usable.fullmatch(stem) else f"column_{stem or columns.index(column) + 1}"
        name, repeat = stem, 1
        while name.lower() in taken:
            name = f"{stem}_{(repeat := repeat + 1)}"
        taken.add(name.lower())
        names[column] = name
    return {names[column]: column for column in columns}
