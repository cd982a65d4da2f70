"""`dela evaluate`."""

from typing import Annotated, Any

import typer

from dela_tf.cli.data_options import Data, Reading, Streaming, reads_data_for_a_run
from dela_tf.cli.decision_options import Threshold, thresholds
from dela_tf.cli.loading import load_run, open_data
from dela_tf.cli.model_options import Json, Run
from dela_tf.cli.output import note, print_json, print_table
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
    threshold: Threshold = None,
    stream: Streaming = None,
    as_json: Json = False,
) -> None:
    """Score a RUN on labelled data."""
    from dela_tf.reports.tables import number, span
    from dela_tf.run import folder as run_folder

    by_hand = thresholds(threshold)
    source = open_data(data, reading, stream, run_folder.read_schema(run))

    trained = load_run(run)

    from dela_tf.metrics.intervals import Bootstrap
    from dela_tf.run.decide import with_thresholds

    if by_hand is not None:
        trained = with_thresholds(trained, by_hand)
    running = trained.measure(source, propensity, bootstrap := Bootstrap())
    names = trained.schema.label_names
    skipped = running.skipped()
    if skipped["unknown_labels"] == running.rows * len(names):
        raise InputError(f"Every label in {data} is unknown; `dela predict` needs none.")
    figures, labels, intervals = running.result(), running.per_label(names), bootstrap.intervals()
    if as_json:
        extra: dict[str, Any] = {"per_label": labels} if per_label else {}
        extra["trained_rows"] = running.trained_rows
        if running.auc_bins:
            extra["auc_bins"] = running.auc_bins
        print_json({**figures, "rows": running.rows, **skipped, "intervals": intervals, **extra})
        return
    lines = [[name, number(value), span(intervals.get(name))] for name, value in figures.items()]
    print_table([["metric", f"{running.rows} rows", "95% interval"], *lines])
    if per_label:
        cells = [[number(v) if isinstance(v, float) else v for v in row.values()] for row in labels]
        print_table([list(labels[0]), *cells])
    if running.trained_rows == 0:
        note("The model was trained on none of these rows.")
    if rows := skipped["rows_without_positive"]:
        note(f"Note: {rows} rows have no label, and are left out of the ranking metrics.")
    if count := skipped["labels_without_both_classes"]:
        note(f"Note: {count} labels never vary here, and are left out of macro_auc.")
