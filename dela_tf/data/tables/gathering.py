"""Brings each row's tags into one column: from several, or from within a column of objects."""

import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from dela_tf.data.tables.cells import as_text, is_collection, place, text_column
from dela_tf.data.tables.indicators import NO_WORDS, is_binary
from dela_tf.data.tables.names import but_for_case, clean_name, match
from dela_tf.data.tables.nested_tags import at_path
from dela_tf.data.tables.numbers import parse_number
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.tag_syntax import split, unpacked
from dela_tf.support.errors import InputError, listing, notify

_NUMBERING = re.compile(r"[\W_]*\d*\)?$")
_FEWEST_REPEATS, _REPEATED_SHARE = 3, 0.2


def with_repeats_joined(table: pd.DataFrame, request: Request) -> pd.DataFrame:
    """Make one column of those that share a name, as Jira writes a field of several values.

    Inputs must lie side by side, and must not hold different numbers. Other repeats stay.
    """
    names, options = pd.Index(list(map(clean_name, table.columns)), dtype=object), request.options
    if not names.has_duplicates:
        return table
    tags, ignored = (
        match(list(filter(None, own)), list(names), "", required=False)
        for own in ([options.label_list], options.ignore)
    )
    columns = {}
    for name in names.unique():
        places = (names == name).nonzero()[0]
        own = table.iloc[:, places]
        if len(places) == 1 or name in ignored:
            columns[name] = own.iloc[:, 0]
        elif name in tags:
            columns[name] = _tags_of(own, request)
        else:
            rows = [list(dict.fromkeys(filter(None, map(as_text, row)))) for row in own.to_numpy()]
            numbers = (
                row for row in rows if len(row) > 1 and parse_number(row[0], ".") is not None
            )
            if places[-1] - places[0] >= len(places) or any(numbers):
                return table
            notify(f"Read the {len(places)} columns that are called {name!r} as one.")
            columns[name] = pd.Series(list(map(" | ".join, rows)), table.index, object)
    return pd.DataFrame(columns)


def with_tags_gathered(table: pd.DataFrame, request: Request) -> pd.DataFrame:
    """Return a table in which `label_list` names one column, if it names any."""
    options, inputs = request.options, request.like.feature_names if request.like else []
    if not (wanted := options.label_list) or wanted in inputs:
        return table
    taken = match([*options.named_inputs, *options.ignore], list(table), "", required=False)
    names = [name for name in table if name not in inputs]
    found = match([wanted], names, "", required=False)
    if not found:
        gathered = _by_option(table, wanted, names)
        return _by_path(table, wanted, names) if gathered is None else gathered
    if len(found) == 1:
        wanted, others = found[0], [name for name in names if name not in {*found, *taken}]
        # pandas, and R after it, number the repeats of a name.
        found += [name for name in others if re.fullmatch(rf"{re.escape(wanted)}\.+\d+", name)]
        if request.like is None:
            _question_others(table, wanted, [name for name in others if name not in found])
    elif "," in wanted and request.with_labels and request.like is None:
        match([wanted], list(table), "--label-list")
    if len(found) == 1:
        return table
    if request.like is None:
        notify(f"Read the tags from the columns {listing(found)}.")
    return table.drop(columns=found).assign(**{wanted: _tags_of(table[found], request)})


def _tags_of(columns: pd.DataFrame, request: Request) -> pd.Series:
    """Return each row's tags as a list, and "" for a row whose cells are all blank."""
    separator, fillers = request.options.tag_separator, request.fillers

    def tags(cell: object) -> list[object]:
        if is_collection(value := unpacked(cell)) and not isinstance(value, dict):
            return list(value)
        return list(split(value, separator)) if isinstance(value, str) else [value]

    filled = [[cell for cell in row if as_text(cell)] for row in columns.to_numpy(object)]
    values = {as_text(cell).lower() for row in filled for cell in row}
    if 0 < len(values) <= 4 and is_binary(pd.Series(list(values))):
        raise InputError(f"The columns {listing(columns)} hold indicators; name them in --labels.")
    if separator is None and (joined := [v for v in values if re.search(r"^[^\[({].*[|;]", v)]):
        raise InputError(
            f"The columns {listing(columns)} hold cells such as {joined[0][:60]!r}; say what "
            "divides "
            "their tags with --tag-separator (one that no cell holds keeps each cell whole)."
        )
    fillers.update(_fillers(filled))
    cells = [
        "?"
        if row and set(map(as_text, row)) == {"?"}
        else [tag for cell in row if as_text(cell) not in ("?", *fillers) for tag in tags(cell)]
        if row
        else ""
        for row in filled
    ]
    return pd.Series(cells, columns.index, object)


def _fillers(rows: list[list[object]]) -> set[str]:
    """Return what such columns hold where nothing was chosen: a no, or what rows often repeat."""
    counts = [Counter(map(as_text, row)) for row in rows]
    repeated = Counter(text for own in counts for text, count in own.items() if count > 1)
    least = max(_FEWEST_REPEATS, len(rows) * _REPEATED_SHARE)
    words = {text for text in repeated if text.lower() in NO_WORDS}
    return words | {
        text for text, count in repeated.items() if count >= least and len(repeated) == 1
    }


def _by_option(table: pd.DataFrame, wanted: str, names: list[str]) -> pd.DataFrame | None:
    """Gather a column for each option, such as `wanted.a`, `wanted_1` or `wanted (choice=a)`.

    Each holds yes and no, or else the name of its option where that was chosen.
    """
    pattern = re.escape(wanted) + r"(?:(?:\.|___| - |/)(.+)|_(\d+)| \(choice=(.+)\)| \[(.+)\])"
    found = {n: hit[hit.lastindex or 0] for n in names if (hit := re.fullmatch(pattern, n, re.I))}
    if len(found) < 2:
        return None
    own = table[list(found)]
    values = [set(text_column(own[name])) - {""} for name in found]
    rows: Sequence[object]
    if all(not held or is_binary(own[name]) for name, held in zip(found, values, strict=True)):
        cells = own.rename(columns=found).astype(object)
        rows = cells.where(cells.notna(), "").to_dict("records")
    elif max(map(len, values)) == 1 and len(set().union(*values)) == sum(map(len, values)):
        rows = [list(filter(None, map(as_text, row))) or "" for row in own.to_numpy()]
    else:
        return None
    return table.drop(columns=list(found)).assign(**{wanted: pd.Series(rows, table.index, object)})


def _question_others(table: pd.DataFrame, name: str, others: list[str]) -> None:
    """Ask about columns such as `tag2` beside `tag1`, which would be inputs that hold tags."""
    if not (stem := _NUMBERING.sub("", name[:200]).casefold()):
        return
    alike = [other for other in others if _NUMBERING.sub("", other[:200]).casefold() == stem]
    tags = set(map(as_text, table[name].tolist())) - {"", "0", "1"} if alike else set()
    if alike := [
        other for other in alike if not tags.isdisjoint(map(as_text, table[other].tolist()))
    ]:
        raise InputError(
            f"The columns {listing(alike)} hold the same tags as {name!r}; read them all with "
            f"--label-list '{name[: len(stem)]}*', or name them in --ignore or --category."
        )


def _by_path(table: pd.DataFrame, wanted: str, names: list[str]) -> pd.DataFrame:
    """Replace a column of objects by what a dotted path, such as `labels.name`, finds in it."""
    keys = wanted.split(".")
    for depth in range(len(keys) - 1, 0, -1):
        head = ".".join(keys[:depth])
        for name in [head] if head in names else but_for_case(head, names):
            cells = [at_path(cell, keys[depth:]) for cell in table[name].tolist()]
            for row, (cell, raw) in enumerate(zip(cells, table[name].tolist(), strict=True)):
                if cell is None and as_text(raw) not in ("", "?"):
                    raise InputError(
                        f"Column {name!r}, {place(table[name], row)}: no object there has the key "
                        f"{'.'.join(keys[depth:])!r}; correct --label-list."
                    )
            return table.drop(columns=name).assign(
                **{wanted: pd.Series(cells, table.index, object)}
            )
    return table
