"""`dela explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dela_tf.cli.data_options import Reading, reads_data_for_a_run
from dela_tf.cli.loading import load_with_any_labels
from dela_tf.cli.model_options import Replace, Run
from dela_tf.cli.output import say
from dela_tf.support.errors import InputError

if TYPE_CHECKING:
    from dela_tf.data import Dataset, Schema


@reads_data_for_a_run
def explain(
    run: Run,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    reading: Reading,
    data: Annotated[
        str | None,
        typer.Option("--data", metavar="DATA", help="Rows to measure and to explain on."),
    ] = None,
    row: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The row of DATA to explain. Default: 1.")
    ] = None,
    overwrite: Replace = False,
) -> None:
    """Write a report of what a RUN learnt, as one HTML file."""
    from dela_tf.run import folder as run_folder

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page; end {out.name} in .html.")
    if data is None and (row or reading):
        raise InputError("Those options describe DATA; name it with --data.")
    schema = run_folder.read_schema(run)
    dataset = None if data is None else _with_all_tags(data, reading, schema)
    if dataset is not None and (row or 1) > len(dataset):
        raise InputError(f"{data} has only {len(dataset)} rows; choose a lower --row.")

    from dela_tf.classifier import load
    from dela_tf.reports.page import write_report

    title = f"What {run.resolve().name} learnt"
    write_report(load(run), out, dataset, row=(row or 1) - 1, title=title)
    say(f"Wrote {out}.")


def _with_all_tags(source: str, reading: Reading, schema: "Schema") -> "Dataset":
    """Read rows with the RUN's labels, and with any further tags, which the report points out."""
    from dela_tf.data.matrices import is_numbered
    from dela_tf.data.reading import with_labels

    if not (schema.options.label_list or "label_list" in reading) or is_numbered(
        schema.label_names
    ):
        return load_with_any_labels(source, reading, schema)
    data = load_with_any_labels(source, reading, schema.with_open_labels())
    if not data.has_labels:
        return data
    names = list(dict.fromkeys([*schema.label_names, *data.label_names]))
    return data.replace(y=with_labels(data.sparse_labels, names), label_names=names)
