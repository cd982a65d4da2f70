"""`dela train`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dela_tf.cli import decision_options as decisions
from dela_tf.cli import model_options as flags
from dela_tf.cli.data_options import Reading, Streaming, reads_new_data
from dela_tf.cli.loading import load_parts
from dela_tf.cli.output import note, print_figures, print_json, print_table, say
from dela_tf.support.errors import InputError
from dela_tf.support.lazy import import_keras_without_extras

if TYPE_CHECKING:
    from dela_tf.classifier import Classifier
    from dela_tf.data.label_map import LabelMap


_CHECKPOINT_SECONDS = 3.0
_FLAGS_OF = {"terms": ["no_terms"], "encoder": ["encoder", "no_encoder"]}


def save_and_report(
    classifier: "Classifier",
    out: Path,
    as_json: bool,
    *,
    checkpoint: Path | None = None,
    **more: Any,
) -> None:
    """Save the RUN with any `checkpoint` of it, and print its figures and what to do next."""
    from dela_tf.reports import verdict as wording
    from dela_tf.reports.verdict import is_agreement
    from dela_tf.run.folder import keep_checkpoint

    classifier.save(out)
    keep_checkpoint(out, checkpoint)
    scores, rows = classifier.validation_metrics_, classifier.validation_rows_
    record, verdict = classifier.trained_.record, classifier.verdict_
    if as_json:
        promised = {"guarantee": classifier.guarantee_} if classifier.guarantee_ else {}
        print_json(
            {
                "run": out,
                "agreement" if is_agreement(record) else "validation": scores,
                "validation_rows": rows,
                "shares": classifier.shares_,
                **({"layers": classifier.layers_} if classifier.layers_ else {}),
                **promised,
                **({"verdict": verdict} if verdict else {}),
                **({"judged_by": "model"} if is_agreement(record) else {}),
                **more,
            }
        )
        return
    counts = record["rows"]
    if is_agreement(record):
        print_figures(wording.AGREEMENT, scores, rows)
        say("These figures are no accuracy. For that, add a few dozen rows that a person labelled.")
    elif counts["training"]:
        print_figures("cross-validation" if counts.get("folds") else "validation", scores, rows)
    else:
        say("Nothing was validated, since no row is labelled.")
    if verdict:
        print_table(wording.table(verdict))
        for sentence in wording.sentences(verdict):
            say(sentence)
    if len(shares := classifier.shares_) > 1:
        say(f"The blend: {', '.join(f'{name} {share:.0%}' for name, share in shares.items())}.")
    for column, layers in classifier.layers_.items():
        if layers:
            say(f"The text encoder of {column!r} uses {layers} layer{'s' * (layers > 1)}.")
    decisions.note_guarantee(classifier)
    run = shlex.quote(str(out))
    say(f"Saved {out}. Next: dela predict {run} DATA, or dela export {run} --to PATH")


@reads_new_data
def train(
    context: typer.Context,
    out: flags.Out,
    reading: Reading,
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="DATA...", help="Files or folders, the oldest first; or a data set's name."
        ),
    ] = None,
    model: flags.Model = "dela",
    recipe: flags.Recipe = "default",
    valid: flags.Valid = None,
    epochs: flags.Epochs = None,
    seed: flags.Seed = 0,
    threshold: Annotated[
        str | None, typer.Option(metavar="0.5|tuned|per-label", help="Default: the recipe's.")
    ] = None,
    top_k: Annotated[int | None, typer.Option(min=1, metavar="K", help="K labels a row.")] = None,
    at_least_one: Annotated[bool, typer.Option("--at-least-one", help="No empty rows.")] = False,
    min_precision: decisions.MinPrecision = None,
    min_recall: decisions.MinRecall = None,
    per_label: decisions.PerLabel = False,
    confidence: decisions.Confidence = 0.9,
    earlier: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="RUN", help="Update this RUN: its weights, encoders and settings."
        ),
    ] = None,
    new_tags_absent: Annotated[
        bool,
        typer.Option(
            "--new-tags-absent", help="A later file's new tags are absent from earlier files."
        ),
    ] = False,
    candidates: Annotated[
        bool, typer.Option("--candidates", help="Some given labels are false; learn which.")
    ] = False,
    max_features: flags.MaxFeatures = None,
    encoder: flags.Encoder = None,
    no_encoder: flags.NoEncoder = False,
    layers: flags.Layers = None,
    no_terms: flags.NoTerms = False,
    fine_tune: flags.FineTune = False,
    settings: flags.Set = None,
    stream: Streaming = None,
    distribute: Annotated[
        bool, typer.Option("--distribute", help="Use all devices, or the workers of TF_CONFIG.")
    ] = False,
    tensorboard: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write TensorBoard logs there.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on after the last finished epoch, if any.")
    ] = False,
    overwrite: flags.Overwrite = False,
    as_json: flags.Json = False,
) -> None:
    """Train a model and save it as a RUN."""
    from dela_tf.run import folder as run_folder
    from dela_tf.run.folder import locked
    from dela_tf.support import files

    targets = {
        "min_precision": decisions.target("--min-precision", min_precision, per_label),
        "min_recall": decisions.target("--min-recall", min_recall, per_label),
    }
    schema = None if earlier is None else run_folder.read_schema(earlier)
    strategy, chief = None, True
    if distribute:
        from dela_tf.training import is_chief, strategy_from_environment

        strategy = strategy_from_environment()
        chief = is_chief(strategy)
        note(f"Training on {strategy.num_replicas_in_sync} replicas.")
    in_place = earlier is not None and out.exists() and out.samefile(earlier)
    checkpoint = run_folder.checkpoint_for(out, resume, in_place)
    if chief:
        context.with_resource(locked(out))
        run_folder.check_target(out, overwrite, resume)
        run_folder.remove_leftovers(out)
        if tensorboard is not None:
            files.check_writable(tensorboard / "train")
    if not data:
        return save_and_report(_renamed(earlier, reading), out, as_json)
    # The system's temporary folder is often small, or lies in memory.
    scratch = (out if out.is_dir() else out.absolute().parent) if chief else None
    training, validation = load_parts(
        data, valid, reading, stream, scratch, schema, new_tags_absent
    )
    chosen = {
        "model": model,
        "recipe": recipe,
        "epochs": epochs,
        "threshold": threshold and flags.parse_value(threshold),
        "top_k": top_k,
        "at_least_one": at_least_one,
        "confidence": confidence,
        "candidates": candidates or None,
        **targets,
        **flags.encoding_flags(max_features, encoder, no_encoder, layers, no_terms, fine_tune),
    }

    import_keras_without_extras()

    from dela_tf.classifier import load

    start = None if earlier is None else load(earlier)
    if start is not None:
        chosen = _inherited(start, chosen, context, training.schema.options.renaming)
    classifier = flags.make_classifier(
        settings, **{**chosen, "random_state": seed, "verbose": True}
    )

    import keras

    from dela_tf.training import StopOnSignal

    logged = chief and tensorboard is not None
    logs = [keras.callbacks.TensorBoard(str(tensorboard), write_graph=False)] if logged else []
    with StopOnSignal() as signals, run_folder.discarding_if_out_of_reach(checkpoint):
        classifier.fit(
            training,
            validation_data=validation,
            callbacks=[signals, *logs],
            checkpoint=checkpoint,
            resume=resume,
            strategy=strategy,
            start_from=start,
            checkpoint_seconds=_CHECKPOINT_SECONDS,
        )
        stopped_by = signals.received_anywhere(strategy)
        is_kept = bool(stopped_by) and run_folder.holds_finished_run(out)
        if chief and is_kept:
            run_folder.mark_unfinished(checkpoint)
        elif chief:
            classifier.trained_.record["interrupted"] = bool(stopped_by)
            # An update in place has used up the RUN that its checkpoint went on from.
            resumable = (network := classifier.model_.network) and not (
                network.fits_by_solver or (in_place and not stopped_by)
            )
            save_and_report(classifier, out, as_json, checkpoint=checkpoint if resumable else None)
    if stopped_by:
        held = "is as it was before" if is_kept else "holds the best model so far"
        note(f"Interrupted: the RUN {held}. Add --resume to go on.")
        raise typer.Exit(128 + stopped_by)


def _renamed(earlier: Path | None, reading: Reading) -> "Classifier":
    """Return a RUN's classifier under new names, which takes no data."""
    if earlier is None or "label_map" not in reading:
        raise InputError("Name the DATA to train on. Only --from with --label-map needs none.")
    from dela_tf.classifier import load
    from dela_tf.data.formats.descriptions import read_options
    from dela_tf.training import relabelling

    classifier, options = load(earlier), read_options(reading)
    options.renaming.check_used(classifier.label_names_)
    if not relabelling.only_renames(classifier.trained_, options):
        raise InputError(relabelling.NEEDS_ROWS)
    classifier.trained_ = relabelling.relabelled_run(classifier.trained_, options)
    return classifier


def _inherited(
    start: "Classifier", chosen: dict[str, object], context: typer.Context, renaming: "LabelMap"
) -> dict[str, object]:
    """Return the earlier RUN's settings and targets, under the flags that were given."""
    from dela_tf.data import ReadOptions
    from dela_tf.training.relabelling import renamed_target

    def is_given(name: str) -> bool:
        sources = map(context.get_parameter_source, _FLAGS_OF.get(name, [name]))
        return any(source is not None and source.name == "COMMANDLINE" for source in sources)

    params = {k: v for k, v in start.get_params().items() if k not in vars(ReadOptions())}
    options = params.pop("options") or {}
    if promise := start.guarantee_:
        params |= {
            "min_precision": renamed_target(promise["min_precision"], renaming),
            "min_recall": renamed_target(promise["min_recall"], renaming),
            "confidence": promise["confidence"],
            "top_k": None,
            "at_least_one": False,
        }
    if is_given("max_features"):
        note("Note: An update keeps the earlier RUN's features; --max-features limits new ones.")
    given = {name: value for name, value in chosen.items() if is_given(name)}
    # The RUN holds its encoders, wherever they came from.
    del params["encoder"], params["layers"], params["terms"]
    return {**options, **{k: v for k, v in params.items() if v is not None}, **given}
