"""Prodigy's exports: a choice among options, or a yes or no for one tag at a time."""

import re

import pandas as pd

from dela_tf.data.layouts.base import Layout
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import as_text, text_column
from dela_tf.support.errors import InputError, quote

_OWN = re.compile(
    r"_.*|(config|meta)(\..*)?|answer|options|accept|flagged|score|priority|spans|tokens"
)
_INPUT, _TAG = "_input_hash", "label"


class Prodigy(Layout):
    """Where each row asks about one tag, the rows of a text are joined, and a rejection is a no."""

    def answers(self, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
        if not _is_export(table):
            return table
        answers, tags = text_column(table["answer"]), table.get(_TAG)
        is_binary = options.label_list == _TAG and _INPUT in table and tags is not None
        if not (is_binary and all(isinstance(tag, str) for tag in table[_TAG].tolist())):
            return table[(answers == "accept").to_numpy()]
        table = table[answers.isin(("accept", "reject")).to_numpy()]
        judged: dict[object, dict[str, bool]] = {}
        for key, tag, answer in table[[_INPUT, _TAG, "answer"]].to_numpy():
            is_accepted, own = answer == "accept", judged.setdefault(key, {})
            if own.setdefault(tag, is_accepted) != is_accepted:
                raise InputError(
                    f"The tag {quote(tag)} was both accepted and rejected for the text with the "
                    f"{_INPUT} {key}; keep one answer."
                )
        table = table.drop_duplicates(_INPUT)
        return table.assign(answer="accept", **{_TAG: [judged[key] for key in table[_INPUT]]})

    def own_columns(self, table: pd.DataFrame) -> list[str]:
        return list(filter(_OWN.fullmatch, table)) if _is_export(table) else []


def _is_export(table: pd.DataFrame) -> bool:
    if "answer" not in table or not {_INPUT, "_task_hash", "accept"} & set(table.columns):
        return False
    return set(map(as_text, table["answer"].tolist())) <= {"accept", "reject", "ignore", ""}
