"""A folder of pictures. Those in a folder within it have that folder's name as a tag."""

from dataclasses import replace
from pathlib import PurePosixPath

import pandas as pd

from dela_tf.data.dataset import Dataset
from dela_tf.data.formats.sources import SPLITS
from dela_tf.data.meanings import spelt_as
from dela_tf.data.tables.columns import IMAGE, RawTable, is_used
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.table import to_dataset
from dela_tf.support.errors import InputError, listing
from dela_tf.support.files import checksum

_PICTURES, _TAGS = "image", "labels"


def read(request: Request, names: list[str]) -> Dataset:
    """Read the pictures at the relative paths `names`, which also identify the rows."""
    options = request.options
    column = picture_column(request)
    table = pd.DataFrame({column: names}, dtype=object)
    if request.with_labels:
        table = _tagged(request, names, column)
        options = replace(
            options,
            labels=(),
            label_count=None,
            label_list=_TAGS,
            blank_is_no=False,
            blank_is_unknown=True,
        )
    table.index = pd.RangeIndex(1, len(table) + 1, name="row")
    data = to_dataset(RawTable(table), replace(request, options=replace(options, image=[column])))
    return data.replace(
        options=replace(data.options, blank_is_unknown=request.options.blank_is_unknown)
    )


def picture_column(request: Request) -> str:
    """Name the column for a source that holds nothing but pictures."""
    like = request.like
    used = (
        {name: kind for name, kind in (like.kinds or {}).items() if is_used(kind)}
        if like
        else {_PICTURES: IMAGE}
    )
    if list(used.values()) != [IMAGE]:
        raise InputError(
            "Pictures alone suit a model whose only input is one picture; for this one, "
            "give a table with its columns."
        )
    return next(iter(used))


def _tagged(request: Request, names: list[str], column: str) -> pd.DataFrame:
    """Return each picture once, with the folders that hold a copy of it. Loose ones have None."""
    options, joint = request.options, request.options.hierarchy or "/"
    folders = [PurePosixPath(name).parts[:-1] for name in names]
    tags = [joint.join(parts) if options.hierarchy else "".join(parts[:1]) for parts in folders]
    found = sorted(set(tags) - {""})
    known = [
        *spelt_as(options.descriptions, found),
        *(request.like.label_names if request.like else ()),
        *(options.renaming.old_names if request.like and request.like.label_names else ()),
    ]
    if known and not set(found) & set(known):  # They are albums or dates.
        tags, found = [""] * len(names), []
    if splits := [tag for tag in found if tag.lower() in SPLITS and tag not in known]:
        raise InputError(
            f"Its folders {listing(splits)} are not tags; name one of them as the data."
        )
    if not found and (not options.descriptions or (request.like and request.like.label_names)):
        raise InputError(
            "This folder of pictures has no labels; put them in a folder for each tag, list their "
            "paths and tags in a table, or train with --label-descriptions."
        )
    # A picture that cannot be opened gets its error, or is skipped, when its row is read.
    paths = [request.path / name for name in names]
    keys = [checksum(path) if found and path.is_file() else str(path) for path in paths]
    copies = pd.DataFrame({column: names, _TAGS: tags}, dtype=object).groupby(keys, sort=False)
    return copies.agg({column: "first", _TAGS: lambda own: sorted(set(own) - {""}) or None})
