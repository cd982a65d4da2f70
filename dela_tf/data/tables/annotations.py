"""The shapes that labelling leaves in a table: columns that are no inputs, and repeated rows."""

import re

import numpy as np
import pandas as pd

from dela_tf.data import sparse as sp
from dela_tf.data.dataset import Dataset
from dela_tf.data.labels import Labels
from dela_tf.data.layouts import LAYOUTS
from dela_tf.data.options import ReadOptions
from dela_tf.data.row_keys import input_hashes
from dela_tf.data.tables.cells import is_collection
from dela_tf.data.tables.columns import IMAGE, NUMBER, Column, is_used
from dela_tf.data.tables.names import match
from dela_tf.data.tables.pictures import names_pictures
from dela_tf.support.errors import InputError, listing, notify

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
    found = [name for layout in LAYOUTS for name in layout.own_columns(table)]
    if options.label_list:
        found += _box_columns(table, options)
        # The other fields of the objects that are the tags.
        holder = options.label_list.rpartition(".")[0].casefold()
        inside = (name for name in table if holder and name.casefold().startswith(f"{holder}."))
        found += [name for name in inside if table[name].map(is_collection).any()]
    return list(dict.fromkeys(found))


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
    rows = len(table)
    for layout in LAYOUTS:
        table = layout.answers(table, options)
    if len(table) < rows:
        notify(
            f"Left out {rows - len(table):,} rows that were skipped, rejected or not submitted, or "
            "whose answers were joined to another row's."
        )
    return table


def bookkeeping_columns(table: pd.DataFrame, options: ReadOptions) -> list[str]:
    """Return the `labelling_columns` that no option names, with a notice."""
    found = labelling_columns(table, options)
    asked = match(
        [*options.named_inputs, *options.ignore, options.label_list or ""], list(table), "", False
    )
    asked += options.roles.values()
    found = [name for name in found if name not in {*asked, options.id_column}]
    if found:
        notify(f"Left out {listing(found)}, which the exporting tool added.")
    return found


def repeated_items(data: Dataset) -> np.ndarray | None:
    """Number each row's item, if rows repeat their inputs and a picture or an id, to be joined.

    Either each of an item's rows has one of its tags, or one row has them all and the rest none.
    """
    if (items := _items_done_once(data)) is not None:
        return items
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


def _items_done_once(data: Dataset) -> np.ndarray | None:
    """Find the items of an export with a copy for each annotator, of whom one did each item."""
    if data.ids is None or data.ids.is_unique or not (data.has_labels and data.options.label_list):
        return None
    items = pd.MultiIndex.from_arrays([data.ids, input_hashes(data)]).factorize()[0]
    tags = data.sparse_labels.positives @ np.random.default_rng(0).random(len(data.label_names))
    answers = pd.Series(tags).groupby(items)
    is_copied = answers.ngroups == data.ids.nunique() and answers.size().min() > 1
    is_agreed = pd.Series(tags[tags > 0]).groupby(items[tags > 0]).nunique().max() == 1
    return items if is_copied and is_agreed and (answers.nunique() > 1).any() else None


def _item_names(data: Dataset) -> np.ndarray | None:
    pictures = [name for name, kind in (data.kinds or {}).items() if kind == IMAGE]
    if data.ids is not None and data.options.id_column and not (pictures and data.ids.is_unique):
        return data.ids.to_numpy()
    return (
        np.array([p.name or p.key for p in data.table[pictures[0]]], object) if pictures else None
    )


def merged_items(data: Dataset) -> Dataset:
    """Join the rows of each item, where `repeated_items` finds any."""
    items = repeated_items(data)
    if items is None:
        return data
    y, first = data.sparse_labels, np.unique(items, return_index=True)[1]
    members = sp.csr_matrix((np.ones(len(data), "f"), (items, np.arange(len(data)))))
    unlabelled = members @ ~y.unlabelled == 0
    notify(f"Joined {len(data):,} rows into {len(first):,} items, each with the tags of its rows.")
    cells = (members @ y.cells).sign().sorted_indices()
    return data.take(first).replace(y=Labels(cells, unlabelled, y.names))


def _has_single_tags(data: Dataset) -> bool:
    if not (data.has_labels and data.kinds and data.options.label_list):
        return False
    return bool(np.diff(data.sparse_labels.cells.indptr).max(initial=0) == 1)


def _tags(data: Dataset) -> np.ndarray:
    """Return the number of each row's one tag, from 1, or 0 if it has none."""
    return data.sparse_labels.cells @ np.arange(1, len(data.label_names) + 1)


def deny_each_other(data: Dataset) -> bool:
    """Say whether many rows are alike but for their one tag."""
    if not _has_single_tags(data):
        return False
    rows = pd.DataFrame({"inputs": input_hashes(data), "tag": _tags(data)})
    items, pairs = rows["inputs"].nunique(), len(rows.drop_duplicates())
    return bool(
        items > _FEWEST_ITEMS_PER_ROW * len(rows) and pairs - items > _NOTICEABLE_SHARE * len(rows)
    )
