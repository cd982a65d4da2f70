"""The flags that say how to read DATA, shared by every command that reads some."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from dela_tf.support.errors import InputError

Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A file, a folder of shards, or a data set's name.")
]
Reading = dict[str, Any]
Streaming = Annotated[
    bool | None,
    typer.Option("--stream/--no-stream", help="Read piece by piece. Default: if DATA is large."),
]

# ReadOptions field: (type, flag, metavar, help)
_Flags = dict[str, tuple[Any, str, str | None, str]]
_TASK_FLAGS: _Flags = {
    "labels": (list[str], "--labels", "A,B,C", "Indicator columns; patterns such as tag_* work."),
    "label_list": (str, "--label-list", "COLUMN", "The tags' column, a pattern, or a dotted path."),
    "label_count": (int, "--label-count", "N", "The first N columns are labels; -N, the last."),
    "label_names": (str, "--label-names", "FILE|A,B", "Names for numbered labels, one per line."),
    "label_descriptions": (
        str,
        "--label-descriptions",
        "FILE",
        "Each tag and what it means; no row need be labelled.",
    ),
    "label_map": (str, "--label-map", "FILE", "Old and new names, to rename, merge or drop tags."),
    "label_source": (
        str,
        "--label-source",
        "COLUMN|model:NAME",
        "Who labelled each row: a person or a model.",
    ),
    "tag_separator": (str, "--tag-separator", "TEXT", "What divides the tags within a cell."),
    "blank_is_no": (bool, "--blank-is-no", None, "An empty label cell means no."),
    "blank_is_unknown": (bool, "--blank-is-unknown", None, "An empty label cell is not labelled."),
    "unknown": (str, "--unknown", "VALUE", "One more spelling of an unknown label."),
    "label_cutoff": (float, "--label-cutoff", "SHARE", "The least share of votes that means yes."),
    "group": (str, "--group", "COLUMN", "Rows that belong together, such as one customer's."),
}
_COLUMN_FLAGS: _Flags = {
    "text": (list[str], "--text", "COLUMN", "Read a column as text."),
    "category": (list[str], "--category", "COLUMN", "Read a column as categories."),
    "number": (list[str], "--number", "COLUMN", "Read a column as numbers."),
    "ignore": (list[str], "--ignore", "COLUMN", "Leave a column out."),
    "image": (list[str], "--image", "COLUMN", "Read a column as pictures, or as their paths."),
    "date": (list[str], "--date", "COLUMN", "Read a column as dates."),
    "category_list": (list[str], "--category-list", "COLUMN", "Read several categories a cell."),
    "vector": (list[str], "--vector", "COLUMN", "Read a vector a cell, such as an embedding."),
    "weight": (str, "--weight", "COLUMN", "How much each row counts in training."),
    "split_by_time": (str, "--split-by-time", "COLUMN", "Hold out the latest rows."),
    "hierarchy": (str, "--hierarchy", "SEPARATOR", "With /, the tag a/b implies the tag a."),
}
_FILE_FLAGS: _Flags = {
    "id_column": (str, "--id", "COLUMN", "The column that identifies a row."),
    "no_header": (bool, "--no-header", None, "No header row: the columns are 1, 2, 3..."),
    "delimiter": (str, "--delimiter", "CHAR", "The field separator, or 'tab'."),
    "encoding": (str, "--encoding", "NAME", "The text encoding."),
    "decimal": (str, "--decimal", ".|,", "The decimal mark."),
    "date_order": (str, "--date-order", "dmy|mdy|ymd", "How to read a date such as 03/04/24."),
    "sheet": (str, "--sheet", "NAME", "The sheet of a workbook."),
    "index_base": (int, "--index-base", "0|1", "The first feature's number in a LIBSVM file."),
    "orientation": (str, "--orientation", "WAY", "rows-by-labels or labels-by-rows, if square."),
    "image_root": (str, "--image-root", "FOLDER", "Where pictures' paths start. Default: DATA's."),
    "accept": (list[str], "--accept", "CHECK", "Read DATA although this check asks about it."),
    "skip_bad_images": (bool, "--skip-bad-images", None, "Skip missing and damaged pictures."),
}


def _with_flags(flags: _Flags) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add `flags` to a command, which receives those that were given as `reading`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            given = {name: values.pop(name) for name in flags}
            reading = {k: v for k, v in given.items() if v is not None and v is not False}
            if reading.pop("no_header", False):
                reading["header"] = False
            if "label_names" in reading:
                reading["label_names"] = _label_names(reading["label_names"])
            command(**values, reading=reading)

        own = inspect.signature(command).parameters.values()
        parameters = [parameter for parameter in own if parameter.name != "reading"]
        for name, (kind, flag, metavar, text) in flags.items():
            option = typer.Option(flag, metavar=metavar, help=text)
            hint = Annotated[kind if kind is bool else kind | None, option]  # type: ignore[valid-type]
            default = False if kind is bool else None
            keyword = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, keyword, default=default, annotation=hint))
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


READING_FLAGS = {**_TASK_FLAGS, **_COLUMN_FLAGS, **_FILE_FLAGS}
reads_new_data = _with_flags(READING_FLAGS)
reads_data_for_a_run = _with_flags({**_TASK_FLAGS, **_FILE_FLAGS})


def _label_names(given: str) -> list[str]:
    from dela_tf.data.formats.text import lines_of

    given = os.path.expanduser(given)
    if "," in given and not os.path.isfile(given):
        return [name.strip() for name in given.split(",")]
    if not os.path.isfile(given):
        raise InputError(f"{given} does not exist; --label-names takes a file, or names as A,B,C.")
    return lines_of(Path(given))
