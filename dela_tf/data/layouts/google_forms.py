"""Google Forms' answers. Its download joins options by ";", and its spreadsheet by ", "."""

import re
from dataclasses import replace

import pandas as pd

from dela_tf.data.layouts.base import Layout
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import text_column

_JOINT = re.compile(r"\S;\S")


class GoogleForms(Layout):
    """Where semicolons join the options, any commas belong to their names."""

    def options(self, table: pd.DataFrame, options: ReadOptions) -> ReadOptions:
        is_open = options.tag_separator is None and options.label_list in table
        if is_open and table.columns[0] == "Timestamp":
            cells = text_column(table[options.label_list]).unique()
            return replace(options, tag_separator=";" if any(map(_JOINT.search, cells)) else None)
        return options
