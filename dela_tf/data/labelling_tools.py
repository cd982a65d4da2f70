"""What Label Studio and doccano add to the rows that they export."""

from collections.abc import Mapping

import pandas as pd

from dela_tf.data.cells import is_collection
from dela_tf.data.options import ReadOptions
from dela_tf.errors import InputError, listing, notify

_LABEL_STUDIO = ("annotation_id", "annotator", "created_at", "updated_at", "lead_time")


def bookkeeping_columns(table: pd.DataFrame, options: ReadOptions) -> list[str]:
    """Return the columns that tell of the labelling, which no new row will have."""
    found: list[str] = []
    if {"annotation_id", "annotator"} <= set(table.columns):
        found = [name for name in _LABEL_STUDIO if name in table]
    elif "Comments" in table and table["Comments"].map(is_collection).all():
        found = ["Comments"]
    asked = {*options.text, *options.category, *options.number, *options.ignore}
    found = [name for name in found if name not in {*asked, options.id_column, options.label_list}]
    if found:
        notify(f"Left out {listing(found)}, which the labelling tool added.")
    return found


def plain_record(record: Mapping[str, object]) -> Mapping[str, object]:
    """Turn a task of Label Studio's full export into one row. Any other record is one already."""
    data, annotations = record.get("data"), record.get("annotations")
    if not (isinstance(data, dict) and isinstance(annotations, list)):
        return record
    try:
        answers = [
            {
                result["from_name"]: sorted(result["value"]["choices"])
                for result in annotation["result"]
                if "choices" in result["value"]
            }
            for annotation in annotations
            if not annotation.get("was_cancelled")
        ]
    except (KeyError, TypeError, AttributeError):
        return record
    if any(answer != answers[0] for answer in answers):
        raise InputError(
            f"The annotations of task {record.get('id')} disagree; keep one of them, or export as "
            "JSON-MIN, where each is a row."
        )
    return {"id": record.get("id"), **data, **(answers[0] if answers else {})}
