"""Qualtrics' exports, whose header has a row of question texts, and often one of import ids."""

from collections.abc import Sequence

import pandas as pd

from dela_tf.data.layouts.base import Layout, called
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import text_column
from dela_tf.data.tables.names import loosely

_OWN = (
    *("StartDate", "EndDate", "Status", "Response Type", "IPAddress", "Progress", "Finished"),
    *("Duration (in seconds)", "RecordedDate", "RecipientLastName", "RecipientFirstName"),
    *("RecipientEmail", "ExternalReference", "External Data Reference", "LocationLatitude"),
    *("LocationLongitude", "DistributionChannel", "UserLanguage"),
)
_MARKS = ("ResponseId", "StartDate", "Duration (in seconds)", "RecordedDate", "Progress")
_TRIALS = ("Survey Preview", "Survey Test", "Spam")


class Qualtrics(Layout):
    """Columns keep the names of the header's first row, such as `Q2`. Previews are no answers."""

    def header(self, rows: Sequence[Sequence[str]]) -> tuple[list[str], int] | None:
        names = list(rows[0])
        for place, row in enumerate(rows[1:3], 2):
            if 2 * sum(cell.startswith('{"ImportId"') for cell in row) > len(row):
                return names, place
        marks = set(map(loosely, _MARKS))
        pairs = zip(names, rows[1] if len(rows) > 1 else (), strict=False)
        repeated = sum(
            loosely(name) == loosely(cell) for name, cell in pairs if loosely(name) in marks
        )
        return (names, 2) if repeated > 1 else None

    def answers(self, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
        if not (_is_export(table) and (status := called(table, ("Status", "Response Type")))):
            return table
        is_trial = text_column(table[status[0]]).isin(_TRIALS).to_numpy()
        return table if is_trial.all() else table[~is_trial]

    def own_columns(self, table: pd.DataFrame) -> list[str]:
        return called(table, _OWN) if _is_export(table) else []


def _is_export(table: pd.DataFrame) -> bool:
    return bool(called(table, _MARKS[:1])) and len(called(table, _MARKS)) > 2
