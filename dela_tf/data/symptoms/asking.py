"""Finds the signs of a misread in data that was read without an error, whatever its format.

Each check has a name. It stops the reading with a question, unless `--accept NAME` is given.
"""

import shlex
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from dela_tf.data.dataset import Dataset
from dela_tf.data.options import ReadOptions
from dela_tf.data.symptoms import of_rows, of_tags
from dela_tf.data.symptoms.seen import Seen, Symptom
from dela_tf.support.errors import InputError, listing

_CHECKS: dict[str, Callable[[Seen], Symptom | None]] = {
    "unused-flag": of_rows.unused_flag,
    "header": of_rows.header_is_a_row,
    "first-row": of_rows.second_header,
    "option-columns": of_rows.columns_of_options,
    "folder-names": of_tags.folder_names,
    "common-label": of_tags.common_label,
    "unique-labels": of_tags.label_for_each_row,
    "joined-labels": of_tags.joined_labels,
    "stray-marks": of_tags.stray_marks,
    "remarks": of_tags.remarks_in_labels,
    "tags-as-inputs": of_rows.tags_among_inputs,
    "empty-rows": of_rows.rows_without_inputs,
    "cut-names": of_tags.cut_names,
    "one-tag-a-row": of_rows.one_tag_a_row,
    "repeated-rows": of_rows.repeated_rows,
}


def check(
    data: Dataset, asked: ReadOptions, reread: Callable[[ReadOptions], Dataset] | None = None
) -> None:
    """Ask about the first symptom. A flag is advised only if it lets `reread` find no symptom."""
    if found := next(_symptoms(data, asked), None):
        name, symptom = found
        tried = (_advice(trial, asked, reread) for trial in symptom.trials if reread)
        raise _question(name, symptom._replace(remedy=next(filter(None, tried), symptom.remedy)))


def ask_about_unread(files: Sequence[str], asked: ReadOptions) -> None:
    """Ask before a folder is read without some `files` that may hold its tags."""
    if "unread-files" not in asked.accept:
        cause = f"{listing(files, 3)} would not be read, and may hold the tags."
        remedy = "List the tags in one table in the folder, and name its column in --label-list."
        raise _question("unread-files", Symptom(cause, remedy))


def _question(name: str, symptom: Symptom) -> InputError:
    return InputError(
        f"{symptom.cause} {symptom.remedy} If it is right as it is, add --accept {name}."
    )


def _symptoms(data: Dataset, asked: ReadOptions) -> Iterator[tuple[str, Symptom]]:
    # A table that says who labelled each row was written by dela_tf.
    if not data.has_labels or (data.sources is not None and not asked.label_source):
        return
    y = data.sparse_labels
    counts, names = y.counts()[0], data.label_names if data.options.label_list else ()
    tags = [name for name, count in zip(names, counts, strict=False) if count]
    seen = Seen(data, asked, int((~y.unlabelled).sum()), counts, tags)
    for name, find in _CHECKS.items():
        if name not in asked.accept and (symptom := find(seen)):
            yield name, symptom


def _advice(
    trial: Mapping[str, object], asked: ReadOptions, reread: Callable[[ReadOptions], Dataset]
) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            data = reread(options := replace(asked, **trial))  # type: ignore[arg-type]
    except InputError:
        return None
    # The flag itself must not be what silences a check.
    if next(_symptoms(data, replace(options, tag_separator=asked.tag_separator)), None):
        return None
    flags = " ".join(_flag(name, value) for name, value in trial.items() if value is not None)
    instead = " in place of --label-list" * ("label_list" in trial)
    labels = listing(data.label_names)
    return f"With {flags}{instead}, it has {len(data):,} rows and the labels {labels}."


def _flag(name: str, value: object) -> str:
    if name == "header":
        return "--no-header"
    flag = f"--{name.removesuffix('_column').replace('_', '-')}"
    if isinstance(value, list):
        return " ".join(f"{flag} {shlex.quote(item)}" for item in value)
    return flag if value is True else f"{flag} {shlex.quote(str(value))}"
