"""Picks the tags to ask about for each row, where there are too many to offer them all."""

import warnings

from dela_tf.data import Dataset
from dela_tf.data.labels import Labels
from dela_tf.data.meanings import has_meaning
from dela_tf.metrics.decisions import best_first
from dela_tf.run.predictor import Predictor
from dela_tf.support.errors import InputError, notify

LENGTH = 50


def names_model(sample: Dataset) -> Predictor:
    """Return a model that ranks the sample's labels by their names and descriptions alone."""
    if not has_meaning(sample.schema):
        raise InputError(
            f"{len(sample.label_names):,} tags are too many for one request, and rows without text "
            "or pictures cannot be given a shortlist; use at most 250 tags."
        )
    notify(
        f"{len(sample.label_names):,} tags are too many for one request, so each row is asked "
        f"about the {LENGTH} whose names and descriptions match it best."
    )
    from dela_tf.classifier import Classifier

    unlabelled = sample.replace(y=Labels.from_tags([None] * len(sample), sample.label_names))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No row is labelled")
        return Classifier(random_state=0).fit(unlabelled).trained_


def shortlists(model: Predictor, rows: Dataset) -> list[list[str]]:
    """Return each row's most likely tags, in the model's order of labels."""
    names = model.schema.label_names
    return [
        [names[label] for label in sorted(best[:LENGTH])]
        for _, scores in model.scored(rows)
        for best in best_first(scores)
    ]
