"""`dela train`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dela_tf.cli import model_options as flags
from dela_tf.cli.data_options import Data, Reading, Streaming, reads_new_data
from dela_tf.cli.loading import load_parts
from dela_tf.cli.output import note, print_json, print_metrics, say

if TYPE_CHECKING:
    from dela_tf.classifier import Classifier


@reads_new_data
def train(
    context: typer.Context,
    data: Data,
    out: flags.Out,
    reading: Reading,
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
    candidates: Annotated[
        bool, typer.Option("--candidates", help="Some given labels are false; learn which.")
    ] = False,
    max_features: flags.MaxFeatures = None,
    encoder: flags.Encoder = None,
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
    from dela_tf import files
    from dela_tf.run import folder as run_folder
    from dela_tf.run.lock import locked

    strategy, chief = None, True
    if distribute:
        from dela_tf.training import is_chief, strategy_from_environment

        strategy = strategy_from_environment()
        chief = is_chief(strategy)
        note(f"Training on {strategy.num_replicas_in_sync} replicas.")
    if chief:
        context.with_resource(locked(out))
        run_folder.check_target(out, overwrite, resume)
        run_folder.remove_leftovers(out)
        if tensorboard is not None:
            files.check_writable(tensorboard / "train")
    # The system's temporary folder is often small, or lies in memory.
    scratch = (out if out.is_dir() else out.absolute().parent) if chief else None
    training, validation = load_parts(data, valid, reading, stream, scratch)
    classifier = flags.make_classifier(
        settings,
        model=model,
        recipe=recipe,
        epochs=epochs,
        random_state=seed,
        threshold=threshold and flags.parse_value(threshold),
        top_k=top_k,
        at_least_one=at_least_one,
        **flags.encoding_flags(max_features, encoder, no_terms, fine_tune),
        candidates=candidates or None,
        verbose=True,
    )

    import keras

    from dela_tf.training import StopOnSignal

    logged = chief and tensorboard is not None
    logs = [keras.callbacks.TensorBoard(str(tensorboard), write_graph=False)] if logged else []
    with StopOnSignal() as signals:
        classifier.fit(
            training,
            validation_data=validation,
            callbacks=[signals, *logs],
            checkpoint=out / run_folder.CHECKPOINT,
            resume=resume,
            strategy=strategy,
        )
        if chief:
            save_and_report(
                classifier, out, as_json, resumable=not classifier.model_.fits_by_solver
            )
    if stopped_by := signals.received_anywhere(strategy):
        note("Interrupted: the RUN holds the best model so far. Add --resume to go on.")
        raise typer.Exit(128 + stopped_by)


def save_and_report(
    classifier: "Classifier", out: Path, as_json: bool, *, resumable: bool = False, **more: Any
) -> None:
    """Save the RUN, and print its validation metrics and what to do next."""
    from dela_tf.run.folder import CHECKPOINT, fine_tuning_checkpoint

    classifier.save(out)
    if not resumable:  # Any checkpoint there is of the RUN that this one replaced.
        (out / CHECKPOINT).unlink(missing_ok=True)
        fine_tuning_checkpoint(out / CHECKPOINT).unlink(missing_ok=True)
    scores = classifier.validation_metrics_
    if as_json:
        print_json({"run": out, "validation": scores, **more})
        return
    if scores:
        print_metrics({"validation": scores})
    run = shlex.quote(str(out))
    say(f"Saved {out}. Next: dela predict {run} DATA, or dela export {run} --to PATH")
