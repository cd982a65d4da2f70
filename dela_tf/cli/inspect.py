"""`dela inspect`."""

from typing import Annotated, Any

import typer

from dela_tf.cli.data_options import Data, Reading, Streaming, reads_new_data
from dela_tf.cli.loading import open_data
from dela_tf.cli.model_options import Json
from dela_tf.cli.output import print_json, print_table, say

_MOST_ROWS = 40


@reads_new_data
def inspect(
    data: Data,
    reading: Reading,
    show_all: Annotated[bool, typer.Option("--all", help="List every column and label.")] = False,
    stream: Streaming = None,
    as_json: Json = False,
) -> None:
    """Show how a file is understood: its columns, labels and their frequencies."""
    from dela_tf.data.summary import summarize

    summary = summarize(open_data(data, reading, stream))
    if as_json:
        print_json(summary)
        return

    def print_some(header: list[str], rows: list[list[Any]]) -> None:
        hidden = 0 if show_all else max(0, len(rows) - _MOST_ROWS)
        more = [[f"{hidden} more: see --all"]] if hidden else []
        print_table([header, *rows[: len(rows) - hidden], *more])

    rows = summary["rows"]
    if "sampled_from" in summary:
        say(f"These figures are of a random sample of the {summary['sampled_from']} rows.")
    say(f"{rows} rows, {summary['features']} features, {summary['labels']} labels")
    say(
        f"{summary['cardinality']:.3f} labels per row; {summary['rows_without_labels']} rows have "
        f"none; {summary['unknown_labels']} label cells are unknown"
    )
    if matrix := summary.get("matrix"):
        form = "sparse" if matrix["sparse"] else "dense"
        say(
            f"Features: a {form} matrix of {'0 and 1' if matrix['binary'] else 'numbers'}, "
            f"{matrix['density']:.1%} non-zero, {matrix['missing']} missing"
        )
    say()
    if "columns" in summary:
        header = ["column", "read as", "missing", "distinct", "values"]
        print_some(header, [_column_row(column) for column in summary["columns"]])
    counts = sorted(summary["label_frequencies"].items(), key=lambda item: -item[1])
    print_some(["label", "rows", "share"], [[name, n, f"{n / rows:.1%}"] for name, n in counts])


def _column_row(column: dict[str, Any]) -> list[Any]:
    from dela_tf.data.tables.columns import is_used
    from dela_tf.support.errors import quote

    if "mean" in column:
        values = f"{column['min']:.6g} to {column['max']:.6g}, mean {column['mean']:.6g}"
    else:
        values = ", ".join(quote(example, limit=20) for example in column["examples"])
    kind = column["kind"] + ("" if is_used(column["kind"]) else " (left out)")
    return [column["name"], kind, column["missing"], column["distinct"], values]
