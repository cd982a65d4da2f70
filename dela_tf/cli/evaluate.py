"""`dela evaluate`."""

from typing import Annotated, Any

import typer

from dela_tf.cli.data_options import Data, Reading, Streaming, reads_data_for_a_run
from dela_tf.cli.loading import open_data
from dela_tf.cli.model_options import Json, Run
from dela_tf.cli.output import note, print_json, print_metrics, print_table
from dela_tf.errors import InputError


@reads_data_for_a_run
def evaluate(
    run: Run,
    data: Data,
    reading: Reading,
    per_label: Annotated[bool, typer.Option("--per-label", help="Add a row per label.")] = False,
    propensity: Annotated[
        bool, typer.Option("--propensity", help="Add P@k and nDCG@k that reward rare labels.")
    ] = False,
    stream: Streaming = None,
    as_json: Json = False,
) -> None:
    """Score a RUN on labelled data."""
    from dela_tf.reports.tables import number
    from dela_tf.run import folder as run_folder

    source = open_data(data, reading, stream, run_folder.read_schema(run))

    from dela_tf.classifier import load

    trained = load(run).trained_
    running, names = trained.measure(source, propensity), trained.schema.label_names
    skipped = running.skipped()
    if skipped["unknown_labels"] == running.rows * len(names):
        raise InputError(f"Every label in {data} is unknown; `dela predict` needs none.")
    figures, labels = running.result(), running.per_label(names)
    if as_json:
        extra: dict[str, Any] = {"per_label": labels} if per_label else {}
        if running.auc_bins:
            extra["auc_bins"] = running.auc_bins
        print_json({**figures, "rows": running.rows, **skipped, **extra})
        return
    print_metrics({f"{running.rows} rows": figures}, list(figures))
    if per_label:
        cells = [[number(v) if isinstance(v, float) else v for v in row.values()] for row in labels]
        print_table([list(labels[0]), *cells])
    if rows := skipped["rows_without_positive"]:
        note(f"Note: {rows} rows have no label, and are left out of the ranking metrics.")
    if count := skipped["labels_without_both_classes"]:
        note(f"Note: {count} labels never vary here, and are left out of macro_auc.")
