"""`dela export` and `dela verify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from dela_tf.cli.data_options import Reading, reads_data_for_a_run
from dela_tf.cli.loading import load_data, load_run, load_with_any_labels
from dela_tf.cli.model_options import Json, Replace
from dela_tf.cli.output import note, print_json, print_metrics, print_table, say
from dela_tf.cli.places import tflite_file
from dela_tf.support import check_process
from dela_tf.support.errors import InputError
from dela_tf.support.lazy import import_keras_without_extras

if TYPE_CHECKING:
    from dela_tf.serving.distilled import Comparison

_NO_LABELS = (
    "They have no labels, so the average precisions are those to expect if the RUN's scores are "
    "right. To measure them, name at least 300 labelled rows with --data."
)
_JUDGES = {
    "labels": "Both were measured on {} labelled rows that neither was trained on.",
    "scores": f"Both were compared on {{}} rows that neither was trained on. {_NO_LABELS}",
    "splices": "Too few rows were new to the RUN, so both were compared on {} new texts, each made "
    f"from halves of two rows. {_NO_LABELS}",
}


@reads_data_for_a_run
def export(
    context: typer.Context,
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A RUN folder, or a .keras file.")],
    to: Annotated[
        Path,
        typer.Option(metavar="PATH", help="The base folder of the versions, or a .tflite file."),
    ],
    reading: Reading,
    format_name: Annotated[
        Literal["savedmodel", "tflite"] | None,
        typer.Option("--format", help="Default: savedmodel, unless PATH ends in .tflite."),
    ] = None,
    quantize: Annotated[
        Literal["dynamic", "float16", "int8", "none"] | None,
        typer.Option(help="For TFLite. Default: none, or dynamic with --distil."),
    ] = None,
    data: Annotated[
        str | None,
        typer.Option(
            "--data",
            metavar="DATA",
            help="For TFLite or --distil: rows to check on and calibrate by.",
        ),
    ] = None,
    distil: Annotated[
        str | None,
        typer.Option(
            metavar="UNLABELLED", help="Export a small, quick student that learns on these rows."
        ),
    ] = None,
    max_loss: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="LOSS",
            help="The average precision that it may lose. Default: 0.01, or 0.04 without labels.",
        ),
    ] = None,
    top_k: Annotated[
        int, typer.Option(min=1, metavar="K", help="The labels that the top_k signature returns.")
    ] = 5,
    overwrite: Replace = False,
    as_json: Json = False,
) -> None:
    """Export for TF Serving or TFLite. Nothing is published that fails its check."""
    from dela_tf.run import folder as run_folder

    lite = tflite_file(to, format_name)
    if max_loss is not None and not distil:
        raise InputError("--max-loss limits what a student loses; add --distil, or leave it out.")
    if not lite and (quantize or (data and not distil)):
        raise InputError("--quantize and --data are for TFLite; add --format tflite.")
    bare = run.suffix == ".keras" and run.is_file()
    schema = None if bare else run_folder.read_schema(run)
    rows = None if data is None else load_with_any_labels(data, reading, schema)
    if distil and (bare or (not lite and to.suffix == ".tflite")):
        raise InputError("--distil takes a RUN, and a SavedModel's folder cannot end in .tflite.")
    pool = load_data(distil, reading, schema, with_labels=False) if distil else None
    rounding = None if quantize == "none" else quantize or (distil and "dynamic")

    if not lite:
        context.with_resource(check_process.started_early())

    import_keras_without_extras()

    from dela_tf import serving
    from dela_tf.models.registry import load_keras_file
    from dela_tf.serving.publishing import changes_in

    source = load_keras_file(run) if bare else load_run(run)
    names = reading.get("label_names") if bare else None
    if pool is not None:
        compared = serving.export_student(
            source,
            lite or to,
            pool,
            data=rows,
            max_loss=max_loss,
            quantize=rounding,
            top_k=top_k,
            verbose=True,
        )
        return print_json(compared) if as_json else _print_student(compared)
    note("Exporting and checking...")
    if lite:
        report = serving.export_tflite(source, to, quantize=rounding, data=rows, label_names=names)
    else:
        folder = serving.export_saved_model(source, to, top_k=top_k, label_names=names)
        changes = changes_in(folder, schema.options.renaming if schema else None)
        report = {"path": folder, "version": int(folder.name)}
        if changes is not None:
            report["changes"] = [change._asdict() for change in changes]
    if as_json:
        print_json(report)
    elif lite:
        _print_tflite(report, synthetic=rows is None)
    else:
        say(f"Checked and published {report['path']}")
        if "changes" in report:
            sentences = [change["sentence"] for change in report["changes"]]
            say(
                "Against the version before: "
                f"{' '.join(sentences) or 'the same labels, thresholds and inputs.'}"
            )
        print_commands(report["path"])


def print_commands(folder: Path) -> None:
    """Print how to serve and query a version folder."""
    from dela_tf.serving.commands import serving_commands

    _print_by_title(serving_commands(folder))


def _print_by_title(commands: dict[str, str]) -> None:
    for title, command in commands.items():
        print(f"\n# {title}\n{command}")


def _print_student(compared: "Comparison") -> None:
    from dela_tf.serving.commands import tflite_commands

    rows = [["", "layers", "MB", "ms for one row", "average precision"]]
    for title, side in (("RUN", compared["run"]), ("student", compared["student"])):
        figures = f"{side['megabytes']:.1f}", f"{side['one_row_ms']:.2f}"
        rows.append(
            [title, str(side["layers"] or ""), *figures, f"{side['average_precision']:.4f}"]
        )
    print_table(rows)
    say(_JUDGES[compared["judged_by"]].format(f"{compared['rows']:,}"))
    say(f"The student's loss is within the limit of {compared['max_loss']:g}.")
    say(f"Checked and wrote {(path := compared['path'])}")
    if path.suffix == ".tflite":
        _print_by_title(tflite_commands(path))
    else:
        print_commands(path)


def _print_tflite(report: dict[str, Any], synthetic: bool) -> None:
    from dela_tf.serving.commands import tflite_commands

    say(f"Checked and wrote {report['path']}, with its labels in {report['path']}.json")
    say(
        f"Size: {report['bytes'] / 1e6:.2f} MB. Latency: {report['latency_ms']:.3f} ms for one row."
    )
    say(
        f"Change in scores on {report['rows']}{' synthetic' if synthetic else ''} rows: at most "
        f"{report['largest_difference']:.1e}, on average {report['mean_difference']:.1e}."
    )
    if "metrics" in report:
        say()
        print_metrics(report["metrics"])
    else:
        say("For the change in metrics, name labelled rows with --data.")
    _print_by_title(tflite_commands(report["path"]))


def verify(
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A version folder, its base, or a .tflite file.")
    ],
    as_json: Json = False,
) -> None:
    """Check an export again, against the answers that its Keras model gave."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")

    from dela_tf import serving

    report = serving.verify(path)
    if as_json:
        print_json(report)
    else:
        say(
            f"{report['path']} is sound: {', '.join(report['signatures'])} agree with the recorded "
            f"answers to {report['largest_difference']:.1e}."
        )
