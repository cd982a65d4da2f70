"""A folder of pictures, which have no labels and so can only be predicted."""

import pandas as pd

from dela_tf.data.dataset import Dataset
from dela_tf.data.tables.columns import IMAGE, RawTable, is_used
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.table import to_dataset
from dela_tf.errors import InputError


def read(request: Request, names: list[str]) -> Dataset:
    """Read the pictures at the relative paths `names`, which also identify the rows."""
    kinds = (request.like and request.like.kinds) or {}
    used = [name for name, kind in kinds.items() if is_used(kind)]
    if request.with_labels:
        raise InputError(
            "A folder of pictures has no labels; list each picture's path and tags in a table."
        )
    if [kinds[name] for name in used] != [IMAGE]:
        raise InputError(
            "A folder of pictures suits a model whose only input is one picture; for this one, "
            "give a table with its columns."
        )
    rows = pd.RangeIndex(1, len(names) + 1, name="row")
    return to_dataset(RawTable(pd.DataFrame({used[0]: names}, rows, dtype=object)), request)
