"""Printing: results to standard output, notes to standard error, and TensorFlow's logs nowhere."""

import faulthandler
import logging
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dela_tf.support.errors import printable, without_secrets
from dela_tf.support.files import to_json, with_origins

_WIDTH_IN_A_PIPE = 240


def say(line: str = "") -> None:
    """One line of the result."""
    print(printable(line), flush=True)


def note(line: str) -> None:
    """One line of progress, notice or error."""
    print(printable(without_secrets(with_origins(line))), file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    """The whole result as one JSON object."""
    print(to_json(value))


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    """A table whose first row is its header. Cells are never read as markup."""
    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in rows[0]:
        table.add_column(Text(printable(title)), overflow="fold")
    for row in rows[1:]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE).print(table)
    say()


def print_metrics(
    columns: Mapping[str, Mapping[str, float]], names: Sequence[str] | None = None
) -> None:
    """Metrics down, and one column for each of `columns`. By default, the six and two F1s."""
    from dela_tf.metrics import PAPER_METRICS
    from dela_tf.reports.tables import number

    names = names or (*PAPER_METRICS, "micro_f1", "macro_f1")
    rows = [[name, *(number(column[name]) for column in columns.values())] for name in names]
    print_table([["metric", *columns], *rows])


def print_figures(
    title: str, figures: Mapping[str, float], rows: int, names: Sequence[str] | None = None
) -> None:
    """Print metrics under their number of rows, or say that those are too few."""
    from dela_tf.metrics.intervals import FEWEST_ROWS_TO_QUOTE
    from dela_tf.reports.summary import too_few

    if rows >= FEWEST_ROWS_TO_QUOTE:
        print_metrics({f"{title}, {rows:,} rows": figures}, names)
    else:
        say(f"No {title} figure: {too_few(rows)}")


def silence_tensorflow() -> None:
    """Discard what native code writes to standard error; Python's own output still arrives.

    No setting stops the lines that TensorFlow prints while it starts, so the descriptor itself is
    redirected. A crash is still reported, by `faulthandler`.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: False)
    original = sys.__stderr__
    if original is None or sys.stderr is not original:
        return
    original.flush()
    sys.stderr = os.fdopen(os.dup(2), "w", 1, original.encoding, "backslashreplace")
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    faulthandler.enable(sys.stderr)
