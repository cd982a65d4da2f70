"""A search from a poor rate and β: `python -m tools.benchmarks.poor_start FOLDER [DATA]...`."""

from pathlib import Path

from dela_tf import Classifier, datasets
from dela_tf.data import protocol_folds
from dela_tf.experiments import cross_validate, tune
from dela_tf.experiments.copies import with_options
from tools.benchmarks.measure import run_cases, use_one_thread

POOR: dict[str, object] = {"learning_rate": 0.05, "beta": 10.0}
FOLDS = 3


def measure(name: str, folder: Path) -> dict[str, float]:
    """Return the mean test average precision of the default, the poor start and the search."""
    data, default = datasets.load(name), Classifier(random_state=0)
    training, validation, _ = map(data.take, protocol_folds(len(data))[0])
    result = tune(default, training, folder / name, validation=validation, refit=False, start=POOR)
    assert result is not None
    classifiers = {
        "default": default,
        "poor": with_options(default, POOR),
        "tuned": result.classifier,
    }
    return {
        title: cross_validate(classifier, data, folds=FOLDS, folder=folder)["mean"][
            "average_precision"
        ]
        for title, classifier in classifiers.items()
    }


if __name__ == "__main__":
    with use_one_thread():
        run_cases("poor_start", ["yeast", "scene"], measure)
