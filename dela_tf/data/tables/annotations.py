"""The shapes that labelling leaves in a table: a tool's own columns, and a row for each tag."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from dela_tf.data import sparse as sp
from dela_tf.data.dataset import Dataset
from dela_tf.data.labels import Labels
from dela_tf.data.options import ReadOptions
from dela_tf.data.row_keys import input_hashes
from dela_tf.data.tables.cells import as_text, is_collection, text_column
from dela_tf.data.tables.columns import IMAGE, NUMBER, Column, is_used
from dela_tf.data.tables.names import match
from dela_tf.data.tables.pictures import names_pictures
from dela_tf.data.tables.tag_syntax import unpacked
from dela_tf.support.errors import InputError, listing, notify
from dela_tf.support.files import Json

_SUGGESTED = ("row", "predicted", "uncertainty")  # From `dela suggest`.
_LABEL_STUDIO = ("annotationid", "annotator", "createdat", "updatedat", "leadtime")

_CANCELLED = "was_cancelled"
_PRODIGY = re.compile(
    r"_.*|(config|meta)(\..*)?|answer|options|accept|flagged|score|priority|spans|tokens"
)
_ARGILLA = re.compile(r"_server_id|status|(inserted|updated)_at|.*\.(responses|suggestion)(\..*)?")
_CORNER = re.compile(
    r"(?i)(b?box[\W_]?)?([xy][\W_]?(min|max|[0-2]|cent(er|re)|c)?|(min|max|c|cent(er|re))[\W_]?[xy]|left|top|right|bottom)"
)
_BOX = re.compile(r"(?i)b?box(es)?|bounding[\W_]?box|polygon|segmentation|encodedpixels")
_OF_A_BOX = re.compile(
    rf"(?i){_BOX.pattern[4:]}|((b?box|image|img)[\W_]?)?(w|h|width|height|depth|area)|box[\W_]?id"
    r"|(is[\W_]?)?(crowd|occluded|truncated|difficult|groupof|depiction|inside)|pose"
    r"|(class|category|label)[\W_]?(id|index)"
)
_NOTICEABLE_SHARE = 0.1
_FEWEST_ITEMS_PER_ROW = 0.15  # With fewer, rows are alike by chance.


def labelling_columns(table: pd.DataFrame, options: ReadOptions) -> list[str]:
    """Return the columns that tell of the labelling, which no new row will have."""
    names, found = set(table.columns), list[str]()
    studio = {
        key: name for name in table if (key := re.sub(r"[\W_]", "", name).lower()) in _LABEL_STUDIO
    }
    if {"annotationid", "annotator"} <= studio.keys():
        found = list(studio.values())
    elif set(_SUGGESTED) <= names:
        found = list(_SUGGESTED)
    elif "Comments" in table and table["Comments"].map(is_collection).all():
        found = ["Comments"]
    elif _is_from_prodigy(table):
        found = list(filter(_PRODIGY.fullmatch, table))
    elif "_server_id" in names or any(name.endswith(".responses") for name in names):
        found = list(filter(_ARGILLA.fullmatch, table))
    if options.label_list:
        found += _box_columns(table, options)
        # The other fields of the objects that are the tags.
        holder = options.label_list.rpartition(".")[0].casefold()
        inside = (name for name in table if holder and name.casefold().startswith(f"{holder}."))
        found += [name for name in inside if table[name].map(is_collection).any()]
    return list(dict.fromkeys([*found, *(names & {_CANCELLED})]))


def _is_from_prodigy(table: pd.DataFrame) -> bool:
    if "answer" not in table or not {"_input_hash", "_task_hash", "accept"} & set(table.columns):
        return False
    return set(map(as_text, table["answer"].tolist())) <= {"accept", "reject", "ignore", ""}


def _box_columns(table: pd.DataFrame, options: ReadOptions) -> list[str]:
    """Return the columns that say where in a picture something was marked."""
    corners = list(filter(_CORNER.fullmatch, table))
    if not (len(corners) > 1 or any(_BOX.fullmatch(name) for name in table)):
        return []
    sizes = list(filter(_OF_A_BOX.fullmatch, table))
    is_box = len(corners) + len(sizes) >= 4 or any(map(_BOX.fullmatch, sizes))
    has_picture = options.image or any(names_pictures(Column(table[name])) for name in table)
    return corners + sizes if is_box and has_picture else []


def accepted_rows(table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """Drop the rows that a person skipped, rejected or has not submitted, which have no answer."""
    kept = np.ones(len(table), bool)
    if _is_from_prodigy(table):
        kept &= text_column(table["answer"]).to_numpy() == "accept"
    if _CANCELLED in table:
        kept &= ~text_column(table[_CANCELLED]).str.lower().isin(("true", "1")).to_numpy()
    if (status := f"{options.label_list}.status") in table and options.label_list in table:
        answers = list(map(_submitted, table[options.label_list], table[status], table.index))
        kept &= [answer is not None for answer in answers]
        column = pd.Series(answers, table.index, object)
        table = table.drop(columns=status).assign(**{str(options.label_list): column})
    if not kept.all():
        notify(f"Left out {(~kept).sum():,} rows that were skipped, rejected or not submitted.")
    return table if kept.all() else table[kept]


def _submitted(responses: Json, statuses: Json, row: object) -> list[str] | None:
    """Return the tags on which Argilla's submitted responses to a question agree."""
    responses, statuses = unpacked(responses), unpacked(statuses)
    if not (is_collection(responses) and is_collection(statuses)):
        return None
    answers = [
        sorted(map(as_text, tags if is_collection(tags) else [tags]))
        for tags, status in zip(responses, statuses, strict=False)
        if status == "submitted" and tags is not None
    ]
    return _agreed(answers, f"The responses to row {row} disagree; keep one of them.")


def _agreed(answers: list[Json], fault: str) -> Json:
    if any(answer != answers[0] for answer in answers):
        raise InputError(fault)
    return answers[0] if answers else None


def bookkeeping_columns(table: pd.DataFrame, options: ReadOptions) -> list[str]:
    """Return the `labelling_columns` that no option names, with a notice."""
    found = labelling_columns(table, options)
    asked = match(
        [*options.named_inputs, *options.ignore, options.label_list or ""], list(table), "", False
    )
    asked += options.roles.values()
    found = [name for name in found if name not in {*asked, options.id_column}]
    if found:
        notify(f"Left out {listing(found)}, which the labelling tool added.")
    return found


def plain_record(record: Mapping[str, object], label_list: str | None) -> Mapping[str, object]:
    """Turn a task of Label Studio's full export into one row. Any other record is one already."""
    data, annotations = record.get("data"), record.get("annotations")
    if not (isinstance(data, dict) and isinstance(annotations, list)):
        return record
    try:
        answers = [_results(each["result"]) for each in annotations if not each.get(_CANCELLED)]
    except (KeyError, TypeError, AttributeError):
        return record
    fault = (
        f"The annotations of task {record.get('id')} disagree; keep one of them, or export as "
        "JSON-MIN, where each is a row."
    )
    # A task that nobody has done is unlabelled, whatever a blank cell is said to mean.
    found = _agreed(answers, fault) if answers else {label_list: "?"} if label_list else {}
    skipped = (
        {_CANCELLED: True}
        if (annotations or record.get("cancelled_annotations")) and not answers
        else {}
    )
    return {"id": record.get("id"), **data, **found, **skipped}


def _results(results: Json) -> dict[str, list[Json]]:
    """Return an annotation's choices, paths, or regions' labels, under each control's name."""
    found: dict[str, list[Json]] = {}
    for result in results:
        for key, values in result.get("value", {}).items():
            if key in ("choices", "taxonomy") or key.endswith("labels"):
                own = [{key: [value]} for value in values] if key == "taxonomy" else values
                found.setdefault(result["from_name"], []).extend(own)
    return {
        name: sorted({str(tag): tag for tag in tags}.values(), key=str)
        for name, tags in found.items()
    }


def repeated_items(data: Dataset) -> np.ndarray | None:
    """Number each row's item, if one-tag rows repeat their inputs, and a picture or an id."""
    has_boxes = data.has_labels and any(
        _CORNER.fullmatch(n) or _BOX.fullmatch(n) for n in data.options.ignore
    )
    has_boxes &= IMAGE in (data.kinds or {}).values()
    names = _item_names(data) if has_boxes or _has_single_tags(data) else None
    if names is None:
        return None
    # A row without a name is an item of its own.
    names = np.where(names == "", np.arange(len(names)).astype(object), names)
    items, ids = pd.factorize(names)
    if len(ids) == len(data):
        return None
    several_tags = len(pd.MultiIndex.from_arrays([items, _tags(data)]).unique()) > len(ids)
    inputs = pd.MultiIndex.from_arrays([items, input_hashes(data)])
    if len(inputs.unique()) == len(ids):
        return items if several_tags or has_boxes else None
    kinds = {name: kind for name, kind in (data.kinds or {}).items() if is_used(kind)}
    varying = [
        name for name in kinds if data.table[name].map(str).groupby(items).nunique().max() > 1
    ]
    unasked = not match(data.options.named_inputs, varying, "", required=False)
    if (
        IMAGE in kinds.values()
        and several_tags
        and unasked
        and {kinds[n] for n in varying} == {NUMBER}
    ):
        raise InputError(
            f"Its pictures have several rows, which differ in their tag and in {listing(varying)}. "
            "If those tell of a box, --ignore them to join the rows; if not, name them in --number."
        )
    return None


def _item_names(data: Dataset) -> np.ndarray | None:
    pictures = [name for name, kind in (data.kinds or {}).items() if kind == IMAGE]
    if data.ids is not None and data.options.id_column and not (pictures and data.ids.is_unique):
        return data.ids.to_numpy()
    return (
        np.array([p.name or p.key for p in data.table[pictures[0]]], object) if pictures else None
    )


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
    notify(f"Joined {len(data):,} rows of one tag each into {len(first):,} items.")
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
