"""`dela evaluate` and `dela compare`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from dela_tf.cli.data_options import Data, Reading, Streaming, reads_data_for_a_run
from dela_tf.cli.decision_options import Threshold, thresholds
from dela_tf.cli.loading import load_data, open_data, open_model
from dela_tf.cli.model_options import Json, Predictor
from dela_tf.cli.output import note, print_json, print_table, say
from dela_tf.support.errors import InputError, listing

_VERDICTS = {
    "better": "B is better than A",
    "worse": "B is worse than A",
    "tie": "These rows cannot tell B from A",
}
_FAILING = {"worse": ("worse",), "not-better": ("worse", "tie")}


@reads_data_for_a_run
def evaluate(
    run: Predictor,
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
    """Score a RUN or a TFLite export on labelled data."""
    from dela_tf.reports.tables import number, span

    by_hand, (schema, load) = thresholds(threshold), open_model(run)
    source = open_data(data, reading, stream, schema)
    trained = load()
    from dela_tf.metrics.intervals import Bootstrap
    from dela_tf.run.predictor import is_by_model

    if by_hand is not None:
        trained = trained.with_thresholds(by_hand)
    running = trained.measure(source, propensity, bootstrap := Bootstrap())
    names, is_agreement = trained.schema.label_names, is_by_model(source)
    skipped = running.skipped()
    if skipped["unknown_labels"] == running.rows * len(names):
        raise InputError(f"Every label in {data} is unknown; `dela predict` needs none.")
    figures, labels, intervals = running.result(), running.per_label(names), bootstrap.intervals()
    if as_json:
        extra: dict[str, Any] = {"per_label": labels} if per_label else {}
        extra |= {"judged_by": "model"} if is_agreement else {}
        extra["trained_rows"] = running.trained_rows
        if running.auc_bins:
            extra["auc_bins"] = running.auc_bins
        print_json({**figures, "rows": running.rows, **skipped, "intervals": intervals, **extra})
        return
    lines = [[name, number(value), span(intervals.get(name))] for name, value in figures.items()]
    print_table(
        [
            [
                "metric",
                f"{'agreement with a model, ' * is_agreement}{running.rows} rows",
                "95% interval",
            ],
            *lines,
        ]
    )
    if per_label:
        cells = [[number(v) if isinstance(v, float) else v for v in row.values()] for row in labels]
        print_table([list(labels[0]), *cells])
    if running.trained_rows == 0:
        note("The model was trained on none of these rows.")
    if rows := skipped["rows_without_positive"]:
        note(f"Note: {rows} rows have no label, and are left out of the ranking metrics.")
    if count := skipped["labels_without_both_classes"]:
        note(f"Note: {count} labels never vary here, and are left out of macro_auc.")


@reads_data_for_a_run
def compare(
    run_a: Annotated[Path, typer.Argument(metavar="RUN_A", help="The model in use.")],
    run_b: Annotated[Path, typer.Argument(metavar="RUN_B", help="The model that may replace it.")],
    data: Data,
    reading: Reading,
    metric: Annotated[
        str, typer.Option(metavar="NAME", help="What decides.")
    ] = "average_precision",
    confidence: Annotated[float, typer.Option(metavar="C", help="Of the interval.")] = 0.95,
    fail_if: Annotated[
        Literal["worse", "not-better"] | None, typer.Option(help="Then exit with 1, as a gate.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score two RUNs on the same rows and their shared labels, and say whether B is better."""
    from dela_tf import metrics
    from dela_tf.reports.tables import number, span
    from dela_tf.run import folder as run_folder

    metrics.direction(metric)
    rows = [load_data(data, reading, run_folder.read_schema(run)) for run in (run_a, run_b)]

    from dela_tf.classifier import load
    from dela_tf.experiments import paired

    found = paired.compare(
        load(run_a), load(run_b), (rows[0], rows[1]), metric=metric, confidence=confidence
    )
    if as_json:
        print_json(asdict(found))
    else:
        figures = [
            number(found.a),
            number(found.b),
            f"{found.difference:+.4f}",
            span(found.interval),
        ]
        print_table(
            [["metric", "A", "B", "B - A", f"{confidence:.0%} interval"], [metric, *figures]]
        )
        if found.worse_labels:
            cells = [
                [w["label"], number(w["a"]), number(w["b"]), span(w["interval"])]
                for w in found.worse_labels
            ]
            print_table(
                [["label that got worse", "F1 of A", "F1 of B", "interval of B - A"], *cells]
            )
        for name, labels in (("A", found.only_in_a), ("B", found.only_in_b)):
            if labels:
                say(f"Only {name} has {listing(labels)}, so these are left out.")
        if found.trained_rows == [0, 0]:
            say("Neither was trained on any of these rows.")
        say(f"{_VERDICTS[found.verdict]}, on {found.rows:,} rows and {found.labels:,} labels.")
    if fail_if and found.verdict in _FAILING[fail_if]:
        raise typer.Exit(1)
