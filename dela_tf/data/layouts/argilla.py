"""Argilla's exports, nested or flattened."""

import re

import pandas as pd

from dela_tf.data.layouts.base import Layout, agreed
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import as_text, is_collection
from dela_tf.data.tables.tag_syntax import unpacked

_OWN = re.compile(r"_server_id|status|(inserted|updated)_at|(.*\.)?(responses|suggestions?)(\..*)?")


class Argilla(Layout):
    """Only submitted responses count, and a model's suggestions are no inputs."""

    def answers(self, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
        if (
            status := f"{options.label_list}.status"
        ) not in table or options.label_list not in table:
            return table
        answers = list(map(_submitted, table[options.label_list], table[status], table.index))
        column = pd.Series(answers, table.index, object)
        table = table.drop(columns=status).assign(**{str(options.label_list): column})
        return table[[answer is not None for answer in answers]]

    def own_columns(self, table: pd.DataFrame) -> list[str]:
        marks = (re.fullmatch(r"_server_id|.*\.responses|responses\..*\.value", n) for n in table)
        return list(filter(_OWN.fullmatch, table)) if any(marks) else []


def _submitted(responses: object, statuses: object, row: object) -> list[str] | None:
    """Return the tags on which the submitted responses to a question agree."""
    responses, statuses = unpacked(responses), unpacked(statuses)
    if not (is_collection(responses) and is_collection(statuses)):
        return None
    answers = [
        sorted(map(as_text, tags if is_collection(tags) else [tags]))
        for tags, status in zip(responses, statuses, strict=False)
        if status == "submitted" and tags is not None
    ]
    return agreed(answers, f"The responses to row {row} disagree; keep one of them.")
