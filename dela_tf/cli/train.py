"""`dela train`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dela_tf.cli import model_options as flags
from dela_tf.cli.data_options import Data, Reading, load_data, reads_new_data
from dela_tf.cli.output import note, print_json, print_metrics, say

if TYPE_CHECKING:
    from dela_tf.classifier import Classifier
    from dela_tf.data import Dataset


@reads_new_data
def train(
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
    max_features: flags.MaxFeatures = None,
    settings: flags.Set = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.Json = False,
) -> None:
    """Train a model and save it as a RUN."""
    from dela_tf import run_folder

    run_folder.check_target(out, overwrite)
    training, validation = load_parts(data, valid, reading)
    classifier = flags.make_classifier(
        settings,
        model=model,
        recipe=recipe,
        epochs=epochs,
        random_state=seed,
        threshold=threshold and flags.parse_value(threshold),
        top_k=top_k,
        at_least_one=at_least_one,
        max_features=max_features,
        verbose=True,
    )
    save_and_report(classifier.fit(training, validation_data=validation), out, as_json)


def load_parts(
    data: str, valid: str | None, reading: Reading
) -> tuple["Dataset", "Dataset | None"]:
    """The training data, checked, and the validation data if any was named."""
    from dela_tf.data.trainable import check_trainable

    training = load_data(data, reading)
    check_trainable(training)
    note(f"{len(training)} rows, {training.x.shape[1]} features, {training.labels.shape[1]} labels")
    return training, None if valid is None else load_data(valid, reading, training.schema)


def save_and_report(classifier: "Classifier", out: Path, as_json: bool, **more: Any) -> None:
    """Save the RUN, and print its validation metrics and what to do next."""
    classifier.save(out)
    scores = classifier.validation_metrics_
    if as_json:
        print_json({"run": out, "validation": scores, **more})
        return
    if scores:
        print_metrics({"validation": scores})
    run = shlex.quote(str(out))
    say(f"Saved {out}. Next: dela predict {run} DATA, or dela export {run} --to PATH")
