"""How to read a file, where the file alone does not say."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from dela_tf.data.label_map import LabelMap
from dela_tf.support import checks
from dela_tf.support.errors import require
from dela_tf.support.files import PathLike

_KINDS = ("text", "category", "number", "image", "date", "category_list", "vector")
_LISTS = ("labels", "label_names", "ignore", "accept", *_KINDS)
CHECKS = (
    *("unused-flag", "header", "first-row", "option-columns", "folder-names", "common-label"),
    *("unique-labels", "joined-labels", "cut-names", "repeated-rows", "unread-files", "case"),
    *("stray-marks", "remarks", "tags-as-inputs", "empty-rows", "one-tag-a-row"),
)
DATE_ORDERS = ("dmy", "mdy", "ymd")
# These describe one file and not the task, so a RUN does not remember them.
_PER_FILE = (
    "delimiter",
    "encoding",
    "decimal",
    "sheet",
    "orientation",
    "image_root",
    "date_order",
    "keep_cells",
    "accept",
)


@dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of `dela_tf.read`. Each is also a flag: `label_list`, `--label-list`.

    Attributes:
        labels: Indicator columns, by name or by pattern such as `tag_*`.
        label_list: The column that holds each row's tags, a pattern for several, or a dotted path.
        label_count: The first N columns are the labels; if negative, the last.
        label_names: Names for labels that the file only numbers, from 0.
        tag_separator: What divides the tags in a cell of `label_list`. "commas" is any script's.
        blank_is_no: An empty label cell means "no" rather than "unknown".
        blank_is_unknown: An empty label cell means that nobody has labelled it.
        unknown: One more spelling of an unknown label, such as "-1".
        text, category, number: Columns to read as that kind.
        ignore: Columns to leave out.
        id_column: The column that names each row in predictions.
        header: False if a table has no header row; its columns are then called 1, 2, 3...
        index_base: Whether a LIBSVM file counts features from 0 or from 1.
        delimiter, encoding, decimal: A text table's field separator, encoding and decimal mark.
        sheet: The sheet of a workbook.
        orientation: "rows-by-labels" or "labels-by-rows", for a square label matrix.
        image: Columns of pictures, as paths or as encoded bytes.
        image_root: The folder in which relative paths start. Defaults to the table's own.
        skip_bad_images: Skip the rows whose picture is missing or damaged, instead of stopping.
        label_cutoff: For labels that are shares of votes: the least share that means yes.
        date, category_list, vector: Columns of dates, of several categories a cell, and of
            vectors such as a stored embedding.
        date_order: "dmy", "mdy" or "ymd", for dates such as 03/04/2024.
        weight: A column that says how much each row counts in training.
        group: A column, such as the customer, of which held-out rows share no value with others.
        split_by_time: A column of dates or numbers. The latest rows are the ones held out.
        hierarchy: What divides the levels of a tag such as `billing/refund`, which then implies
            its parent `billing`.
        label_descriptions: What each label means. `read` also takes a list of names, or a
            file. They are labels even if no row has them, and no row need be labelled.
        label_map: Each old label's new name. Two with one new name merge, and "" drops a label.
            `read` also takes a file with those two columns.
        label_source: The column that says who labelled each row, as "person" or "model:NAME". A
            column called `label_source` is found by itself. It may also be "model:NAME", for a
            file that one model labelled whole.
        accept: The checks for a misread that the data is to pass, by the names that their
            questions give. With "case", tags that differ only in case stay apart.
        keep_cells: Keep a table's cells as they were written, in `Dataset.cells`. It has no flag.
    """

    labels: Sequence[str] = ()
    label_list: str | None = None
    label_count: int | None = None
    label_names: Sequence[str] = ()
    tag_separator: str | None = None
    blank_is_no: bool = False
    unknown: str | None = None
    text: Sequence[str] = ()
    category: Sequence[str] = ()
    number: Sequence[str] = ()
    ignore: Sequence[str] = ()
    id_column: str | None = None
    header: bool = True
    index_base: int | None = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    orientation: str | None = None
    image: Sequence[str] = ()
    image_root: PathLike | None = None
    skip_bad_images: bool = False
    label_cutoff: float | None = None
    date: Sequence[str] = ()
    category_list: Sequence[str] = ()
    vector: Sequence[str] = ()
    date_order: str | None = None
    weight: str | None = None
    group: str | None = None
    split_by_time: str | None = None
    hierarchy: str | None = None
    blank_is_unknown: bool = False
    label_descriptions: dict[str, str] | None = None
    label_map: dict[str, str] | None = None
    label_source: str | None = None
    keep_cells: bool | None = None
    accept: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in _LISTS:
            value = getattr(self, name)
            items = [] if value is None else [value] if isinstance(value, str) else value
            object.__setattr__(self, name, tuple(map(str, items)))
        ways = [w for w in ("labels", "label_list", "label_count") if getattr(self, w)]
        require(len(ways) < 2, "labels", "given in one way only", " and ".join(ways))
        both = self.blank_is_no and self.blank_is_unknown
        require(not both, "blank_is_unknown", "left out with `blank_is_no`", True)
        require(self.label_count != 0, "label_count", "above or below 0", 0)
        require(self.index_base in (None, 0, 1), "index_base", "0 or 1", self.index_base)
        require(self.tag_separator != "", "tag_separator", "at least one character", "")
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        single = self.delimiter is None or len(self.delimiter) == 1
        require(single, "delimiter", "one character, or 'tab'", self.delimiter)
        share = self.label_cutoff is None or 0 < self.label_cutoff <= 1
        require(share, "label_cutoff", "above 0 and at most 1", self.label_cutoff)
        require(self.hierarchy != "", "hierarchy", "at least one character", "")
        apart = not self.hierarchy or self.hierarchy != self.tag_separator
        require(apart, "hierarchy", "other than `tag_separator`", self.hierarchy)
        alone = not (self.group and self.split_by_time)
        require(alone, "group", "left out with `split_by_time`", self.group)
        for name in self.accept:
            checks.choice("accept", name, CHECKS)
        if self.date_order is not None:
            checks.choice("date_order", self.date_order, DATE_ORDERS)
        if self.decimal is not None:
            checks.choice("decimal", self.decimal, (".", ","))
        if self.orientation is not None:
            checks.choice("orientation", self.orientation, ("rows-by-labels", "labels-by-rows"))

    @property
    def descriptions(self) -> dict[str, str]:
        """`label_descriptions` by each label's new name. A merged one has its first."""
        given = self.label_descriptions or {}
        if not (renaming := self.renaming):
            return given
        found = dict.fromkeys(renaming.names(given), "")
        for name in sorted(filter(renaming, given), key=lambda name: name not in found):
            found[renaming(name)] = found[renaming(name)] or given[name]
        return found

    @property
    def renaming(self) -> LabelMap:
        """`label_map`, ready to apply."""
        return LabelMap(self.label_map, self.hierarchy)

    @property
    def locates_labels(self) -> bool:
        """Whether these options say where the labels are."""
        return bool(self.labels or self.label_list or self.label_count)

    @property
    def roles(self) -> dict[str, str]:
        """The columns that weight or split the rows, by option."""
        names = ("weight", "group", "split_by_time")
        return {name: getattr(self, name) for name in names if getattr(self, name)}

    @property
    def named_inputs(self) -> list[str]:
        """The columns, or patterns, whose kind these options state."""
        return [name for kind in _KINDS for name in getattr(self, kind)]

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in values if value != field.default}

    def remembered(self) -> "ReadOptions":
        """What carries over to other files of the same task."""
        kept = replace(self, **dict.fromkeys(_PER_FILE), skip_bad_images=False)  # type: ignore[arg-type]
        if (self.label_source or "").lower().partition(":")[0] == "model":  # It is no column.
            kept = replace(kept, label_source=None)
        # Without a header, nothing would show that a later file was split at the wrong mark.
        return kept if self.header else replace(kept, delimiter=self.delimiter)

    def over(self, earlier: "ReadOptions") -> "ReadOptions":
        """These options, with the gaps filled from `earlier`."""
        if self.locates_labels:
            earlier = replace(earlier, labels=(), label_list=None, label_count=None)
        if self.blank_is_no or self.blank_is_unknown:
            earlier = replace(earlier, blank_is_no=False, blank_is_unknown=False)
        given = self.given()
        if self.descriptions and earlier.descriptions:
            given["label_descriptions"] = earlier.descriptions | self.descriptions
        if self.label_map and earlier.label_map:
            given["label_map"] = self.renaming.after(earlier.label_map)
        return replace(earlier, **given)
