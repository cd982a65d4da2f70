"""`dela compare`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from dela_tf.cli.data_options import Data, Reading, reads_data_for_a_run
from dela_tf.cli.loading import load_data
from dela_tf.cli.model_options import Json
from dela_tf.cli.output import print_json, print_table, say
from dela_tf.errors import listing

_VERDICTS = {
    "better": "B is better than A",
    "worse": "B is worse than A",
    "tie": "These rows cannot tell B from A",
}
_FAILING = {"worse": ("worse",), "not-better": ("worse", "tie")}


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
