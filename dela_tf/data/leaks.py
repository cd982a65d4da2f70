"""Points out what training and validation rows share, and new rows would not."""

import re

import numpy as np
import pandas as pd

from dela_tf.data.dataset import Dataset
from dela_tf.data.digest import input_hashes
from dela_tf.data.kinds import CATEGORY, IDENTIFIER, NUMBER
from dela_tf.data.names import is_named_like_id
from dela_tf.errors import listing, notify

_OWNERS = re.compile(
    r"(?i)(customer|client|user|account|patient|author|member|device|session|thread|conversation"
    r"|doc|document|household|order)([\W_]?(name|no|nr|number|code|ref))?"
)
_CODE = re.compile(r"[A-Za-z]{1,10}[-_ ]?\d{2,}|[0-9a-f-]{8,}|\S+@\S+")
_FEWEST_KEYS, _SHARED_KEYS = 20, 0.2
_FEWEST_COPIES, _COPIED_SHARE = 5, 0.03


def notice_leaks(training: Dataset, hashes: np.ndarray, validation: Dataset) -> None:
    """Give a notice if rows, or values of a column that looks like a key, lie on both sides.

    `hashes` are the `input_hashes` of the training rows.
    """
    seen = pd.unique(hashes)
    copies = int(np.isin(input_hashes(validation), seen).sum())
    by_chance = len(seen) < len(training) / 5  # A few categories make rows alike in any data.
    if not by_chance and copies >= max(_FEWEST_COPIES, _COPIED_SHARE * len(validation)):
        notify(
            f"{copies:,} of the {len(validation):,} validation rows are duplicates of training "
            "rows, so new rows may score worse; remove them, or keep them together with --group."
        )
    if training.groups is not None or training.times is not None:
        return
    keys = [
        name
        for name, kind in (training.kinds or {}).items()
        if name in validation.table
        and _is_key(training.table[name], kind)
        and _shared(training.table[name], validation.table[name]) > _SHARED_KEYS
    ]
    if keys:
        notify(
            f"The validation rows share their {listing(keys)} with training rows. If the model "
            f"will meet new ones, validation flatters it; add --group {keys[0]}."
        )


def _is_key(column: pd.Series, kind: str) -> bool:
    named = is_named_like_id(column.name) or _OWNERS.fullmatch(str(column.name))
    if kind not in (CATEGORY, IDENTIFIER) and not (kind == NUMBER and named):
        return False
    values = pd.Series(column.unique())
    return len(values) >= _FEWEST_KEYS and bool(named or values.str.fullmatch(_CODE).mean() > 0.9)


def _shared(training: pd.Series, validation: pd.Series) -> float:
    return float(validation.isin(training[training.notna() & (training != "")]).mean())
