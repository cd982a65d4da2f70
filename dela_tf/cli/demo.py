"""`dela demo`."""

import shlex
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from dela_tf.cli.model_options import Seed
from dela_tf.cli.output import note, print_metrics, print_table, say

_TRAIN_ROWS, _TEST_ROWS, _SHOWN_ROWS = 8000, 2000, 5


def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the RUN and the export here.")
    ] = None,
    epochs: Annotated[int, typer.Option(min=1, metavar="N", help="The most epochs.")] = 12,
    seed: Seed = 0,
) -> None:
    """Train, test, export and predict in about a minute, on data that needs no download."""
    import numpy as np

    from dela_tf import metrics
    from dela_tf.data.digits import digit_pictures
    from dela_tf.metrics.diagnosis import frequency_baseline
    from dela_tf.run import folder as run_folder

    if out is not None:
        run_folder.check_target(out / "run", overwrite=False)
    train, test = digit_pictures(_TRAIN_ROWS, _TEST_ROWS, seed)
    train = train.take(np.sort(np.unique(train.x, axis=0, return_index=True)[1]))
    note(f"Which digits appear in a picture? Training DELA on {len(train)} pictures...")

    import tensorflow as tf

    from dela_tf.classifier import Classifier
    from dela_tf.serving import export_saved_model

    classifier = Classifier(epochs=epochs, random_state=seed, verbose=True).fit(train)
    baseline = metrics.judge(test.labels, *frequency_baseline(train.labels, len(test)))
    say(f"On {_TEST_ROWS} test pictures, made of digits that training never saw:")
    print_metrics({"DELA": classifier.evaluate(test), "most frequent labels": baseline})

    with tempfile.TemporaryDirectory() as scratch:
        folder = out or Path(scratch)
        classifier.save(folder / "run")
        note("Exporting a SavedModel, and checking it in a fresh process...")
        version = export_saved_model(classifier, folder / "export")
        served = tf.saved_model.load(str(version))
        answer = served.signatures["serving_default"](features=tf.constant(test.x[:_SHOWN_ROWS]))
    rows = [["picture", "shows", "the export predicts"]]
    for index, predicted in enumerate(answer["predicted"].numpy()):
        both = (test.labels[index] == 1, predicted)
        rows.append([str(index + 1), *(", ".join(classifier.classes_[mask]) for mask in both)])
    print_table(rows)
    if out is not None:
        say(f"Kept in {out}; try: dela verify {shlex.quote(str(version))}")
    say("For your own data: dela train FILE --label-list COLUMN --out RUN")
