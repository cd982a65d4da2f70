"""REDCap's exports, with labels or raw. Each option of a check box is a column of yes and no."""

import re

import pandas as pd

from dela_tf.data.layouts.base import Layout

_MARK = re.compile(r".*\(choice=.*\)|\w+___\w+|redcap_\w+|record_id|Complete\?")
_OWN = re.compile(
    r"Complete\?|Event Name|Repeat (Instrument|Instance)|Data Access Group"
    r"|Survey (Identifier|Timestamp)|redcap_\w+|\w+_complete"
)


class Redcap(Layout):
    """The state of each form is no input."""

    def own_columns(self, table: pd.DataFrame) -> list[str]:
        return list(filter(_OWN.fullmatch, table)) if any(map(_MARK.fullmatch, table)) else []
