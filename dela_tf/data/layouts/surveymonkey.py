"""SurveyMonkey's exports: a row of questions, and below it a row with their options."""

import itertools
import re
from collections.abc import Sequence

import pandas as pd

from dela_tf.data.layouts.base import Layout, called
from dela_tf.data.tables.names import folded, loosely

_OWN = (
    *("Collector ID", "Start Date", "End Date", "date_created", "date_modified", "IP Address"),
    *("Email Address", "First Name", "Last Name", "Custom Data 1", "custom_1"),
)
_ONE_ANSWER = ("", "response", "openendedresponse")
_UNNAMED = re.compile(r"Unnamed: \d+")
_OTHER = re.compile(r"(?i)other\b.*(specify|:).*")


class SurveyMonkey(Layout):
    """The options of a question with check boxes all get its name, and so become one column.

    Any other part of a question is called `QUESTION - PART`.
    """

    def header(self, rows: Sequence[Sequence[str]]) -> tuple[list[str], int] | None:
        if len(rows) < 2:
            return None
        columns = list(itertools.zip_longest(*rows, fillvalue=""))
        titles = ["" if _UNNAMED.fullmatch(column[0]) else column[0] for column in columns]
        pairs = list(zip(titles, columns, strict=True))
        is_export = any(loosely(title) == "respondentid" and not own[1] for title, own in pairs)
        has_options = any(
            not title and own[1] and set(own[2:]) == {"", own[1]} for title, own in pairs[1:]
        )
        if not (is_export or (has_options and all(own[1] for title, own in pairs if not title))):
            return None
        names, question = [], ""
        for title, (_, part, *cells) in pairs:
            question, answers = title or question, {folded(cell) for cell in cells if cell}
            is_option = len(answers) <= 1
            is_whole = loosely(part) in _ONE_ANSWER or (is_option and not _OTHER.fullmatch(part))
            names.append(question if is_whole else f"{question} - {part}")
        return names, 2

    def own_columns(self, table: pd.DataFrame) -> list[str]:
        is_export = len(called(table, ("Respondent ID", "Collector ID"))) == 2
        return called(table, _OWN) if is_export else []
