"""The table that `dela suggest` writes."""

import pandas as pd

from dela_tf.data.layouts.base import Layout

_OWN = ["row", "predicted", "uncertainty"]


class Suggestions(Layout):
    """The model's own answers are no inputs."""

    def own_columns(self, table: pd.DataFrame) -> list[str]:
        return _OWN if set(_OWN) <= set(table.columns) else []
