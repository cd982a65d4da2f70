"""The scikit-learn estimator: encoders, a model, thresholds and label names in one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from dela_tf.data import Dataset, Stream
from dela_tf.data.conform import GivenLabels
from dela_tf.encoders import EncodingOptions
from dela_tf.errors import InputError, notify, require
from dela_tf.estimator.prediction import Prediction
from dela_tf.files import PathLike
from dela_tf.models import registry
from dela_tf.run import decide, migrations
from dela_tf.run import folder as run_folder
from dela_tf.run.run import Run, run_of
from dela_tf.training import recipes
from dela_tf.training.checkpoint import stored_settings
from dela_tf.training.fine_tuning import check_fine_tunable, fine_tune
from dela_tf.training.inputs import (
    GivenData,
    GivenValidation,
    conformed,
    training_data,
    validation_rows,
    with_given_roles,
)
from dela_tf.training.split import Split
from dela_tf.training.task import Task
from dela_tf.training.train import Conduct, train
from dela_tf.training.updating import as_update


class Classifier(Prediction):
    """A multi-label classifier that takes data as it is.

    `X` is an array, a sparse matrix, a DataFrame, a list of texts or of pictures, or a
    `Dataset`. `y` is an indicator matrix or DataFrame (NaN for unknown), or a list of tags per row.

    Args:
        model: A name from `dela_tf.models.names()`.
        recipe: "default" or "paper". It supplies every value below that is left as None.
        epochs, learning_rate, batch_size, beta: The most used of `options`.
        options: Any field of `dela_tf.training.Settings`, and any option of the model. A grid
            search reaches them as `options__dropout`.
        threshold: A number, "tuned" (one for all labels) or "per-label", both chosen for F1 on
            the validation rows.
        top_k: Give every row exactly this many labels instead.
        at_least_one: Never leave a row without a label.
        positive_weight: How much a positive counts in the loss: one number, one per label, or
            "balanced" (negatives over positives, between 1 and 100).
        scaling: "auto", "unit" (each column onto [0, 1]) or "none".
        max_features: Keep only the most frequent features: a count, or a share below 1.
        text, category, ignore: DataFrame columns to read as that kind, or to leave out.
        image: DataFrame columns of pictures: paths, encoded bytes, arrays or PIL images.
        image_root, skip_bad_images: As for `dela_tf.read`. Paths start in the current folder.
        encoder: A pretrained encoder for the text or the pictures: "default", or a name as
            `dela encoders` describes. A list may hold several, and a dict gives them by column.
        terms: Whether a text's TF-IDF terms are used beside its embedding.
        fine_tune: After training on the frozen encoders, train their weights too.
        date, date_order, category_list, vector, weight, group, split_by_time, hierarchy: As for
            `dela_tf.read`; see `ReadOptions`.
        min_precision, min_recall: What the tags must reach on new rows: one number for all tags
            together, or a dict by label, in which "*" stands for each label not named. A further
            15% of the rows, or half of `validation_data`, is held out to set the thresholds. With
            both, `predict_review` gives the tags for a person to check.
        confidence: The probability with which those targets hold.
        blank_is_no, blank_is_unknown: What an empty text or NaN in a column of tags means.
        validation_fraction: The share of rows held out, unless `fit` gets `validation_data`.
        random_state: The same seed gives the same scores.
        verbose: Show progress on standard error.

    Attributes:
        label_names_: The labels, in the order of the score columns.
        schema_: For `dela_tf.read(path, like=...)`.
        model_: The Keras model, which takes encoded features.
        thresholds_: (labels,).
        validation_metrics_: Every metric on the validation rows. It is empty if there were none,
            and holds NaN if there were under 20.
        validation_rows_: The number of those rows.
        guarantee_: The targets, and the labels that they leave `unpromised`; or None.
        history_: The logs of each epoch, by name.
    """

    def fit(
        self,
        X: GivenData,
        y: GivenLabels | None = None,
        *,
        validation_data: GivenValidation | None = None,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        checkpoint: PathLike | None = None,
        resume: bool = False,
        strategy: tf.distribute.Strategy | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        start_from: "Classifier | None" = None,
        checkpoint_seconds: float = 0.0,
    ) -> Self:
        """Train.

        Args:
            X, y: See the class. `X` may also be a `Stream`.
            validation_data: A `Dataset`, a `Stream` or a pair `(X, y)`.
            callbacks: Keras callbacks, which see the averaged weights and the validation score.
            checkpoint: A file that is replaced after every epoch.
            resume: Go on from `checkpoint`, if it exists.
            strategy: Train on the replicas of this strategy. Every worker makes the same call.
            sample_weight: How much each row counts in the loss, (rows,).
            groups: Each row's group, (rows,). Held-out rows share none with training rows.
            start_from: A fitted classifier to update. Its encoders learn the new words, its weights
                are the start, and its labels keep their columns before any new ones.
            checkpoint_seconds: Skip the checkpoint of an epoch that ends so soon after the last.
        """
        require(checkpoint or not resume, "checkpoint", "a file, to resume from it", checkpoint)
        if checkpoint is not None or strategy is not None:
            rule = "a whole number with `checkpoint` or `strategy`"
            seeded = isinstance(self.random_state, int | np.integer)
            require(seeded, "random_state", rule, self.random_state)
        trainer = (
            self.under(stored_settings(checkpoint, strategy)) if resume and checkpoint else self
        )
        earlier = None if start_from is None else run_of(start_from)
        task = trainer.prepare(X, y, validation_data, sample_weight, groups, earlier)
        conduct = Conduct(callbacks, self.verbose, checkpoint, resume, strategy, checkpoint_seconds)
        self.trained_ = trainer._trained(task, conduct, earlier)
        return self

    def prepare(
        self,
        X: GivenData,
        y: GivenLabels | None = None,
        validation_data: GivenValidation | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        earlier: Run | None = None,
    ) -> Task:
        """The first half of `fit`: split and encode. Many fits can share the result."""
        self.check_params()
        data: Dataset | Stream
        if earlier is None or isinstance(X, Dataset | Stream):
            data = training_data(X, y, self._reading(), own_backbone="backbone" in self.overrides())
        else:
            data = conformed(earlier.schema.with_open_labels(), X, y, self._reading())
        data = with_given_roles(
            data if earlier is None else as_update(data, earlier), sample_weight, groups
        )
        if self._fixed.get("plain_reading"):
            data = migrations.plainly_read(data)
        if self._targets() and earlier and earlier.known_rows is None:
            raise InputError(
                "The earlier RUN does not record its rows, so no held-out row can carry a target; "
                "update it without one, and then run `dela calibrate` on newly labelled rows."
            )
        self._targets().check_labels(data.schema.label_names)
        if isinstance(data, Stream) and (self.fine_tune or registry.get(self.model).fits_by_solver):
            what = "Fine-tuning" if self.fine_tune else self.model
            notify(f"{what} cannot stream and needs all rows in memory; dela can.")
            data = data.whole()
        held = (
            None
            if validation_data is None
            else validation_rows(validation_data, data.schema, self._reading())
        )
        if held is not None and self._fixed.get("plain_reading"):
            held = migrations.plainly_read(held)
        rows = data.overview.rows if isinstance(data, Stream) else len(data)
        shape = rows, len(data.schema.label_names)
        chosen = recipes.with_fixed(self.model, self.overrides(), self._fixed)
        options = EncodingOptions(
            self._scaling(),
            self.max_features,
            self._encoders(),
            self.terms,
            recipes.vocabulary(self.recipe, self.model, shape, chosen, not self.encoder),
        )
        known = earlier.known_rows if earlier else None
        split = Split(self.validation_fraction, self._seed(), bool(self._targets()), known)
        return Task.create(data, held, self._with_rules(options), self._with_rules(split), earlier)

    def fit_task(
        self,
        task: Task,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        checkpoint: PathLike | None = None,
        resume: bool = False,
        strategy: tf.distribute.Strategy | None = None,
    ) -> Self:
        """The second half of `fit`: train on what `prepare` returned."""
        self.trained_ = self._trained(
            task, Conduct(callbacks, self.verbose, checkpoint, resume, strategy)
        )
        return self

    def _trained(self, task: Task, conduct: Conduct, earlier: Run | None = None) -> Run:
        plan = self.plan(task, earlier)
        if self.fine_tune:
            check_fine_tunable(task, plan)
            task = replace(task, may_learn_from_validation=False)
        if conduct.checkpoint is not None and not conduct.resume:
            run_folder.fine_tuning_checkpoint(conduct.checkpoint).unlink(missing_ok=True)
        run = train(task, plan, earlier, conduct=conduct)
        if self.fine_tune:
            run = fine_tune(run, task, plan, conduct)
        if task.calibration is not None and self._targets():
            run = decide.calibrated(run, task.calibration, self._targets())
        return run


def load(folder: PathLike) -> Classifier:
    """Read a RUN folder that `Classifier.save` or `dela train` wrote."""
    with run_folder.opened(folder) as (manifest, parts):
        classifier = Classifier(**manifest["params"])
        classifier.trained_ = Run.load(manifest, parts)
    return classifier
