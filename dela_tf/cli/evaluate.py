"""`dela evaluate`."""

from typing import Annotated

import typer

from dela_tf.cli.data_options import Data, Reading, load_data, reads_data_for_a_run
from dela_tf.cli.model_options import Json, Run
from dela_tf.cli.output import note, print_json, print_metrics, print_table
from dela_tf.errors import InputError


@reads_data_for_a_run
def evaluate(
    run: Run,
    data: Data,
    reading: Reading,
    per_label: Annotated[bool, typer.Option("--per-label", help="Add a row per label.")] = False,
    as_json: Json = False,
) -> None:
    """Score a RUN on labelled data."""
    from dela_tf import metrics, run_folder
    from dela_tf.reports.tables import number

    dataset = load_data(data, reading, run_folder.read_schema(run))
    y, skipped = dataset.labels, metrics.skipped(dataset.labels)
    if skipped["unknown_labels"] == y.size:
        raise InputError(f"Every label in {data} is unknown; `dela predict` needs none.")

    from dela_tf.classifier import load

    trained = load(run).trained_
    scores = trained.scores(dataset.x)
    figures = metrics.judge(y, scores, trained.decision)
    labels = metrics.per_label(y, scores, trained.decision.apply(scores), dataset.label_names)
    for row, threshold in zip(labels, trained.decision.thresholds, strict=True):
        row["threshold"] = float(threshold)
    if as_json:
        extra = {"per_label": labels} if per_label else {}
        print_json({**figures, "rows": len(y), **skipped, **extra})
        return
    print_metrics({f"{len(y)} rows": figures}, list(figures))
    if per_label:
        cells = [[number(v) if isinstance(v, float) else v for v in row.values()] for row in labels]
        print_table([list(labels[0]), *cells])
    if rows := skipped["rows_without_positive"]:
        note(f"Note: {rows} rows have no label, and are left out of the ranking metrics.")
    if count := skipped["labels_without_both_classes"]:
        note(f"Note: {count} labels never vary here, and are left out of macro_auc.")
