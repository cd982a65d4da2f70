"""doccano's exports."""

import pandas as pd

from dela_tf.data.layouts.base import Layout
from dela_tf.data.tables.cells import is_collection


class Doccano(Layout):
    """The annotators' comments are no input."""

    def own_columns(self, table: pd.DataFrame) -> list[str]:
        has_comments = "Comments" in table and table["Comments"].map(is_collection).all()
        return ["Comments"] if has_comments else []
