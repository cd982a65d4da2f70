"""`dela predict`."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from dela_tf.cli.data_options import Data, Reading, Streaming, reads_data_for_a_run
from dela_tf.cli.decision_options import Threshold, thresholds
from dela_tf.cli.loading import check_output_path, load_run, open_data
from dela_tf.cli.model_options import Run
from dela_tf.cli.output import note
from dela_tf.errors import InputError


@reads_data_for_a_run
def predict(
    run: Run,
    data: Data,
    reading: Reading,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv, .jsonl or .parquet file.")
    ] = None,
    format_name: Annotated[
        Literal["csv", "jsonl"], typer.Option("--format", help="Without --out: what to print.")
    ] = "csv",
    scores: Annotated[bool, typer.Option("--scores", help="Add every label's score.")] = False,
    why: Annotated[bool, typer.Option("--why", help="Add the words that led to each tag.")] = False,
    top_k: Annotated[int | None, typer.Option(min=1, metavar="K", help="K labels a row.")] = None,
    threshold: Threshold = None,
    at_least_one: Annotated[bool, typer.Option("--at-least-one", help="No empty rows.")] = False,
    stream: Streaming = None,
) -> None:
    """Write each row's labels, best first, in the order of the input."""
    from dela_tf.data.writers import Predictions, format_for, print_predictions, write_predictions
    from dela_tf.run import folder as run_folder

    by_hand = thresholds(threshold)
    if top_k and by_hand is not None:
        raise InputError("--top-k and --threshold are two rules; give one of them.")
    if out is not None:
        format_for(out)
        check_output_path(out, data)
    source = open_data(data, reading, stream, run_folder.read_schema(run), with_labels=False)

    trained = load_run(run)

    from dela_tf.metrics.decisions import names_of
    from dela_tf.reports import reasons
    from dela_tf.run.decide import with_thresholds

    if "guarantee" in trained.record and (top_k or at_least_one or by_hand is not None):
        note("Note: With these flags, the RUN's precision and recall targets no longer hold.")
    if by_hand is not None:
        trained = with_thresholds(trained, by_hand)
    rule, names = trained.decision, trained.schema.label_names
    rule = replace(rule, top_k=top_k or rule.top_k, at_least_one=at_least_one or rule.at_least_one)

    def parts() -> Iterator[Predictions]:
        first, has_review = 1, rule.review_thresholds is not None
        for chunk, values in trained.scored(source):
            ids = chunk.ids
            chosen = rule.names(values, names)
            review = names_of(rule.to_review(values), values, names) if has_review else None
            yield Predictions(
                "row" if ids is None else str(ids.name),
                list(range(first, first + len(values))) if ids is None else ids.tolist(),
                chosen,
                names,
                values if scores else None,
                review,
                reasons.why(trained, chunk.table, chosen) if why else None,
            )
            first += len(values)

    if out is None:
        print_predictions(sys.stdout, parts(), format_name)
    else:
        note(f"Wrote {write_predictions(out, parts())} rows to {out}.")
