"""Label Studio's exports: the full JSON, JSON-MIN and CSV."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

import pandas as pd

from dela_tf.data.layouts.base import Layout, agreed, called
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import text_column
from dela_tf.data.tables.names import match
from dela_tf.data.tables.request import Request

_MARKS, _TIMES = ("annotation_id", "annotator"), ("created_at", "updated_at", "lead_time")
_CANCELLED = "was_cancelled"


class _Result(TypedDict):
    """What an annotator did with the control called `from_name`."""

    from_name: str
    value: NotRequired[dict[str, list[object]]]


class LabelStudio(Layout):
    """A task is one row. The answers to controls that were not asked for are no inputs."""

    def record(self, record: Mapping[str, object], request: Request) -> Mapping[str, object]:
        data, annotations = record.get("data"), record.get("annotations")
        if not (isinstance(data, dict) and isinstance(annotations, list)):
            return record
        try:
            answers = [_results(each["result"]) for each in annotations if not each.get(_CANCELLED)]
        except (KeyError, TypeError, AttributeError):
            return record
        if tags := request.options.label_list:
            wanted = [*request.known_columns, *request.options.named_inputs, tags.partition(".")[0]]
            answers = [{k: own[k] for k in match(wanted, list(own), "", False)} for own in answers]
        fault = (
            f"The annotations of task {record.get('id')} disagree; keep one of them, or export as "
            "JSON-MIN, where each is a row."
        )
        # A task that nobody has done is unlabelled, whatever a blank cell is said to mean.
        undone: Mapping[str, object] = {tags: "?"} if tags and not answers else {}
        found = agreed(answers, fault) or undone
        is_skipped = (annotations or record.get("cancelled_annotations")) and not answers
        return {
            "id": record.get("id"),
            **data,
            **found,
            **({_CANCELLED: True} if is_skipped else {}),
        }

    def answers(self, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
        if _CANCELLED not in table:
            return table
        return table[~text_column(table[_CANCELLED]).str.lower().isin(("true", "1")).to_numpy()]

    def own_columns(self, table: pd.DataFrame) -> list[str]:
        is_export = len(called(table, _MARKS)) >= len(_MARKS)
        return called(table, [*(*_MARKS, *_TIMES) * is_export, _CANCELLED])


def _results(results: list[_Result]) -> dict[str, list[object]]:
    """Return an annotation's choices, paths, or regions' labels, under each control's name."""
    found: dict[str, list[object]] = {}
    for result in results:
        for key, values in result.get("value", {}).items():
            if key in ("choices", "taxonomy") or key.endswith("labels"):
                own = [{key: [value]} for value in values] if key == "taxonomy" else values
                found.setdefault(result["from_name"], []).extend(own)
    return {
        name: sorted({str(tag): tag for tag in tags}.values(), key=str)
        for name, tags in found.items()
    }
