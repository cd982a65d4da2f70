"""`dela calibrate`."""

from typing import Annotated

import typer

from dela_tf.cli import decision_options as decisions
from dela_tf.cli import model_options as flags
from dela_tf.cli.data_options import Reading, reads_data_for_a_run
from dela_tf.cli.loading import load_data
from dela_tf.cli.output import print_figures, print_json, say
from dela_tf.support.errors import InputError

_SHOWN = ("micro_precision", "micro_recall", "micro_f1", "macro_f1")


@reads_data_for_a_run
def calibrate(
    context: typer.Context,
    run: flags.Run,
    out: flags.Out,
    reading: Reading,
    data: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="Labelled rows that RUN has not seen.")
    ] = None,
    min_precision: decisions.MinPrecision = None,
    min_recall: decisions.MinRecall = None,
    per_label: decisions.PerLabel = False,
    confidence: decisions.Confidence = 0.9,
    threshold: decisions.Threshold = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.Json = False,
) -> None:
    """Save a RUN with other thresholds: to meet a precision or recall target, or by hand."""
    from dela_tf.run import folder as run_folder
    from dela_tf.run.folder import locked

    precision = decisions.target("--min-precision", min_precision, per_label)
    recall = decisions.target("--min-recall", min_recall, per_label)
    by_hand = decisions.thresholds(threshold)
    if data is None and reading:
        raise InputError("Those options describe DATA; name it after RUN.")
    schema = run_folder.read_schema(run)
    context.with_resource(locked(out))
    run_folder.check_target(out, overwrite)
    rows = None if data is None else load_data(data, reading, schema)

    from dela_tf.classifier import load

    classifier = load(run).calibrate(
        rows, min_precision=precision, min_recall=recall, confidence=confidence, threshold=by_hand
    )
    classifier.save(out)
    if not out.samefile(run):
        run_folder.keep_checkpoint(out, None)
    figures = None if rows is None else classifier.validation_metrics_
    if as_json:
        cuts = dict(zip(classifier.label_names_, classifier.thresholds_.tolist(), strict=True))
        print_json(
            {
                "run": out,
                "thresholds": cuts,
                "guarantee": classifier.guarantee_,
                "metrics": figures,
                "rows": figures and classifier.validation_rows_,
            }
        )
        return
    if figures:
        print_figures("calibration", figures, classifier.validation_rows_, _SHOWN)
    decisions.note_guarantee(classifier)
    say(f"Saved {out}.")
