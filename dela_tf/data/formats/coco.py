"""COCO's JSON, in which the categories of a picture's boxes are its tags."""

from dataclasses import replace
from typing import NotRequired, TypedDict, TypeGuard

import pandas as pd

from dela_tf.data.dataset import Dataset
from dela_tf.data.formats.folder import input_column
from dela_tf.data.tables.columns import RawTable
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.table import to_dataset
from dela_tf.support.errors import InputError

_TAGS = "labels"


class _Category(TypedDict):
    id: int
    name: str


class _Image(TypedDict):
    id: int
    file_name: str


class _Box(TypedDict):
    category_id: int


class _Annotation(_Box):
    image_id: int
    segments_info: NotRequired[list[_Box]]


class Document(TypedDict):
    """The part of COCO's JSON that is read."""

    categories: list[_Category]
    images: list[_Image]
    annotations: NotRequired[list[_Annotation]]


def recognises(document: object) -> TypeGuard[Document]:
    """Say whether a JSON value has COCO's lists."""
    return isinstance(document, dict) and all(
        isinstance(document.get(key), list) for key in ("images", "categories")
    )


def read(document: Document, request: Request) -> Dataset:
    """Give each picture a row. One without a box has no tags."""
    if request.with_labels and not document.get("annotations"):
        raise InputError("It has COCO's pictures but no annotations; name the file that has them.")
    try:
        names = {category["id"]: category["name"] for category in document["categories"]}
        tags: dict[int, list[str]] = {image["id"]: [] for image in document["images"]}
        for annotation in document.get("annotations", ()):
            for box in annotation.get("segments_info", [annotation]):
                tags[annotation["image_id"]].append(names[box["category_id"]])
        files = [image["file_name"] for image in document["images"]]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"It is like COCO's JSON, but lacks the key or the id {error}; export it again."
        ) from None
    if len(tags) < len(files):
        raise InputError("Two of its pictures have the same id; export it again.")
    column, rows = input_column(request, True), pd.RangeIndex(1, len(files) + 1, name="row")
    table = pd.DataFrame({column: files, _TAGS: list(tags.values())}, rows, dtype=object)
    options = replace(request.options, image=[column])
    return to_dataset(RawTable(table, label_list=_TAGS), replace(request, options=options))
