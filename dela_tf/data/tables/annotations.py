"""The shapes that labelling leaves in a table: a tool's own columns, and a row for each tag."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from dela_tf.data import sparse as sp
from dela_tf.data.dataset import Dataset
from dela_tf.data.labels import Labels
from dela_tf.data.options import ReadOptions
from dela_tf.data.row_keys import input_hashes
from dela_tf.data.tables.cells import is_collection
from dela_tf.errors import InputError, listing, notify

_SUGGESTED = ("row", "predicted", "uncertainty")  # From `dela suggest`.
_LABEL_STUDIO = ("annotation_id", "annotator", "created_at", "updated_at", "lead_time")

_NOTICEABLE_SHARE = 0.1
_FEWEST_ITEMS_PER_ROW = 0.15  # With fewer, rows are alike by chance.


def labelling_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns that tell of the labelling, which no new row will have."""
    found: list[str] = []
    if {"annotation_id", "annotator"} <= set(table.columns):
        found = [name for name in _LABEL_STUDIO if name in table]
    elif set(_SUGGESTED) <= set(table.columns):
        found = list(_SUGGESTED)
    elif "Comments" in table and table["Comments"].map(is_collection).all():
        found = ["Comments"]
    return found


def bookkeeping_columns(table: pd.DataFrame, options: ReadOptions) -> list[str]:
    """Return the `labelling_columns` that no option names, with a notice."""
    found = labelling_columns(table)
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


def repeated_items(data: Dataset) -> np.ndarray | None:
    """Number each row's item, if rows of one tag each repeat their `id_column` and inputs."""
    if not _has_single_tags(data) or not data.options.id_column or data.ids is None:
        return None
    items, ids = pd.factorize(data.ids)
    same_inputs = len(pd.MultiIndex.from_arrays([items, input_hashes(data)]).unique()) == len(ids)
    several_tags = len(pd.MultiIndex.from_arrays([items, _tags(data)]).unique()) > len(ids)
    return items if same_inputs and several_tags and "" not in ids else None


def merged_items(data: Dataset, for_a_model: bool) -> Dataset:
    """Join the rows of each item, or point out rows that look as if they should be joined."""
    items = repeated_items(data)
    if items is None:
        if not for_a_model and _has_single_tags(data) and _deny_each_other(data):
            notify(
                "Many rows are alike but for their one tag, and so deny each other's tags. If each "
                "is one tag of an item, name the item's column with --id, and --ignore any that "
                "varies within an item."
            )
        return data
    y, first = data.sparse_labels, np.unique(items, return_index=True)[1]
    members = sp.csr_matrix((np.ones(len(data), "f"), (items, np.arange(len(data)))))
    unlabelled = members @ ~y.unlabelled == 0
    notify(f"Joined {len(data):,} rows of one tag each into {len(first):,} items, by --id.")
    cells = (members @ y.cells).sign().sorted_indices()
    return data.take(first).replace(y=Labels(cells, unlabelled, y.names))


def _has_single_tags(data: Dataset) -> bool:
    if not (data.has_labels and data.kinds and data.options.label_list):
        return False
    return bool(np.diff(data.sparse_labels.cells.indptr).max(initial=0) == 1)


def _tags(data: Dataset) -> np.ndarray:
    """Return the number of each row's one tag, from 1, or 0 if it has none."""
    return data.sparse_labels.cells @ np.arange(1, len(data.label_names) + 1)


def _deny_each_other(data: Dataset) -> bool:
    rows = pd.DataFrame({"inputs": input_hashes(data), "tag": _tags(data)})
    items, pairs = rows["inputs"].nunique(), len(rows.drop_duplicates())
    return bool(
        items > _FEWEST_ITEMS_PER_ROW * len(rows) and pairs - items > _NOTICEABLE_SHARE * len(rows)
    )
