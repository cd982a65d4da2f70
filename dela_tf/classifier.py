"""The scikit-learn estimator: encoders, a blend of scorers, thresholds and label names in one."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from types import MappingProxyType
from typing import Literal, Self

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from dela_tf import metrics
from dela_tf.data import Dataset, ReadOptions, Schema, Stream
from dela_tf.data.conform import GivenLabels, conform_features, conformed_inputs
from dela_tf.data.formats.descriptions import GivenDescriptions, read_options
from dela_tf.data.matrices import Features, is_numbered
from dela_tf.data.tables.roles import given_roles
from dela_tf.metrics.decisions import Target, names_of
from dela_tf.metrics.guarantees import Targets
from dela_tf.metrics.intervals import Bootstrap
from dela_tf.models.base import Options
from dela_tf.models.epochs.callbacks import StopOnSignal
from dela_tf.models.epochs.loop import FitOptions
from dela_tf.models.epochs.settings import storable
from dela_tf.models.scorers import Blend
from dela_tf.reasons.explainer import why
from dela_tf.run import decide
from dela_tf.run import folder as run_folder
from dela_tf.run.predictor import Promise, Thresholds, Verdict
from dela_tf.run.run import Run, run_of
from dela_tf.support import checks
from dela_tf.support.errors import InputError, require
from dela_tf.support.files import PathLike, portable, portable_encoder
from dela_tf.training.checkpoint import stored_settings
from dela_tf.training.inputs import (
    GivenData,
    GivenValidation,
    conformed,
    training_data,
    update_data,
    validation_rows,
    with_given_roles,
)
from dela_tf.training.options import VALIDATION_FRACTION, TrainingOptions
from dela_tf.training.plan import Plan, plan_for
from dela_tf.training.preparation import prepare
from dela_tf.training.task import Task
from dela_tf.training.train import train

_SHORTCUTS = ("epochs", "learning_rate", "batch_size", "beta", "positive_weight")
_PASSED_ON = (
    *("model", "recipe", "threshold", "top_k", "at_least_one", "scaling", "max_features"),
    *("layers", "terms", "fine_tune", "validation_fraction"),
)


class Classifier(ClassifierMixin, BaseEstimator):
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
            With None, text gets the default one if the labels are described or the labelled rows
            are few. With False, it gets none.
        layers: How many of a text encoder's layers to use. "auto" takes the fewest that do as well
            as all of them on held-out rows, and "all" takes all.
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
        label_descriptions: What the labels mean, as for `dela_tf.read`. With it, `y` may be None.
        label_map: Old and new names, as for `dela_tf.read`. It applies to `start_from` too.
        validation_fraction: The share of rows held out, unless `fit` gets `validation_data`. By
            default, a few hundred rows of text or pictures are cross-validated instead.
        random_state: The same seed gives the same scores.
        verbose: Show progress on standard error.

    Attributes:
        label_names_: The labels, in the order of the score columns.
        schema_: For `dela_tf.read(path, like=...)`.
        model_: The Keras model, which takes encoded features: a `Blend`, whose `network` is the
            model of the zoo, or None after cross-validation.
        shares_: How much each scorer adds to it, by name.
        layers_: The number of layers of each column's text encoder.
        thresholds_: (labels,).
        validation_metrics_: Every metric on the validation rows. It is empty if there were none,
            and holds NaN if there were under 20.
        validation_rows_: The number of those rows.
        guarantee_: The targets, and the labels that they leave `unpromised`; or None.
        verdict_: How a teacher, its student and people's rows alone compare; or None.
        history_: The logs of each epoch, by name.
    """

    trained_: Run
    _pinned: Mapping[str, object] = MappingProxyType({})

    def __init__(
        self,
        model: str = "dela",
        *,
        recipe: str = "default",
        epochs: int | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        beta: float | None = None,
        options: Options | None = None,
        threshold: float | str | None = None,
        top_k: int | None = None,
        at_least_one: bool = False,
        positive_weight: float | Sequence[float] | str | None = None,
        scaling: str | None = None,
        max_features: float | None = None,
        text: Sequence[str] | None = None,
        category: Sequence[str] | None = None,
        ignore: Sequence[str] | None = None,
        image: Sequence[str] | None = None,
        image_root: PathLike | None = None,
        skip_bad_images: bool = False,
        encoder: str | Sequence[str] | Mapping[str, str] | Literal[False] | None = None,
        layers: int | str = "auto",
        terms: bool = True,
        fine_tune: bool = False,
        date: Sequence[str] | None = None,
        date_order: str | None = None,
        category_list: Sequence[str] | None = None,
        vector: Sequence[str] | None = None,
        weight: str | None = None,
        group: str | None = None,
        split_by_time: str | None = None,
        hierarchy: str | None = None,
        min_precision: Target = None,
        min_recall: Target = None,
        confidence: float = 0.9,
        blank_is_no: bool = False,
        blank_is_unknown: bool = False,
        label_descriptions: GivenDescriptions | None = None,
        label_map: Mapping[str, str] | PathLike | None = None,
        validation_fraction: float = VALIDATION_FRACTION,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.recipe = recipe
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.beta = beta
        self.options = options
        self.threshold = threshold
        self.top_k = top_k
        self.at_least_one = at_least_one
        self.positive_weight = positive_weight
        self.scaling = scaling
        self.max_features = max_features
        self.text = text
        self.category = category
        self.ignore = ignore
        self.image = image
        self.image_root = image_root
        self.skip_bad_images = skip_bad_images
        self.encoder = encoder
        self.layers = layers
        self.terms = terms
        self.fine_tune = fine_tune
        self.date = date
        self.date_order = date_order
        self.category_list = category_list
        self.vector = vector
        self.weight = weight
        self.group = group
        self.split_by_time = split_by_time
        self.hierarchy = hierarchy
        self.min_precision = min_precision
        self.min_recall = min_recall
        self.confidence = confidence
        self.blank_is_no = blank_is_no
        self.blank_is_unknown = blank_is_unknown
        self.label_descriptions = label_descriptions
        self.label_map = label_map
        self.validation_fraction = validation_fraction
        self.random_state = random_state
        self.verbose = verbose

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
        pinned = stored_settings(checkpoint, strategy) if resume and checkpoint else {}
        trainer = self.under(pinned) if pinned else self
        earlier = None if start_from is None else run_of(start_from)
        watches = bool(strategy) or any(not isinstance(c, StopOnSignal) for c in callbacks)
        options = trainer.training_options()
        task = trainer.prepare(
            X, y, validation_data, sample_weight, groups, earlier, watches, options
        )
        fitting = FitOptions(
            callbacks, self.verbose, checkpoint, resume, strategy, checkpoint_seconds
        )
        self.trained_ = train(task, plan_for(task, options), fitting)
        return self

    def prepare(
        self,
        X: GivenData,
        y: GivenLabels | None = None,
        validation_data: GivenValidation | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        earlier: Run | None = None,
        needs_network: bool = True,
        options: TrainingOptions | None = None,
    ) -> Task:
        """Split and encode, which is the first half of `fit`. Many fits can share the result."""
        options, reading = (
            options or self.training_options(),
            self._reading(self.label_descriptions),
        )
        if earlier is None:
            data = training_data(X, y, reading, own_backbone="backbone" in options.overrides)
        else:
            data = update_data(X, y, reading, earlier.schema)
            reading = reading.over(X.options) if isinstance(X, Dataset | Stream) else reading
        data, held = with_given_roles(data, sample_weight, groups), None
        if validation_data is not None:
            held = validation_rows(validation_data, data.schema, self._reading())
        return prepare(data, held, options, earlier, reading, needs_network)

    def plan(self, task: Task) -> Plan:
        """Make the recipe and the parameters concrete for `task`."""
        return plan_for(task, self.training_options())

    def fit_task(self, task: Task, callbacks: Sequence[keras.callbacks.Callback] = ()) -> Self:
        """Train on what `prepare` returned, which is the second half of `fit`."""
        self.trained_ = train(task, self.plan(task), FitOptions(callbacks, self.verbose))
        return self

    def predict_proba(self, X: GivenData) -> np.ndarray:
        """Scores in [0, 1], (rows, labels). A table's columns are matched by name."""
        x = self._inputs(X)
        return self.trained_.predict(x)

    def _inputs(self, X: GivenData) -> Features:
        check_is_fitted(self)
        if isinstance(X, Stream):
            raise InputError(
                "A stream's scores may not fit in memory; predict each of "
                "`stream.chunks(classifier.schema_)`."
            )
        if isinstance(X, Dataset):
            return conformed_inputs(X, self.schema_)
        return conform_features(X, self.schema_, None, self._reading())

    def predict(self, X: GivenData) -> np.ndarray:
        """Indicators of 0 and 1, (rows, labels)."""
        scores = self.predict_proba(X)
        return self.trained_.decision.apply(scores).astype(int)

    def predict_labels(self, X: GivenData) -> list[list[str]]:
        """Each row's label names, best first."""
        scores = self.predict_proba(X)
        return self.trained_.decision.names(scores, self.label_names_)

    def predict_review(self, X: GivenData) -> list[list[str]]:
        """Each row's labels for a person to check, best first. It takes both targets to get any."""
        scores = self.predict_proba(X)
        return names_of(self.trained_.decision.to_review(scores), scores, self.label_names_)

    def predict_why(self, X: GivenData) -> list[dict[str, list[str]]]:
        """Each row's labels, best first, each with the words or the columns that speak for it."""
        x, run = self._inputs(X), self.trained_
        return why(run, x, run.decision.names(run.predict(x), self.label_names_))

    def intervals(
        self, X: GivenData, y: GivenLabels | None = None, confidence: float = 0.95
    ) -> dict[str, list[float]]:
        """Bootstrap intervals, as `[low, high]`, for what `evaluate` returns but `macro_auc`."""
        self._measured(X, y, None, bootstrap := Bootstrap())
        return bootstrap.intervals(confidence)

    def _measured(
        self,
        X: GivenData,
        y: GivenLabels | None,
        threshold: Thresholds | None,
        bootstrap: Bootstrap | None = None,
    ) -> metrics.RunningMetrics:
        check_is_fitted(self)
        data = X if isinstance(X, Stream) else conformed(self.schema_, X, y, self._reading())
        run = self.trained_ if threshold is None else self.trained_.with_thresholds(threshold)
        return run.measure(data, bootstrap=bootstrap)

    def evaluate(
        self,
        X: GivenData,
        y: GivenLabels | None = None,
        *,
        threshold: Thresholds | None = None,
    ) -> dict[str, float]:
        """Every metric, the paper's six first. `X` may be a `Stream`.

        A `threshold`, as for `calibrate`, takes the place of the classifier's own.
        """
        return self._measured(X, y, threshold).result()

    def score(
        self, X: GivenData, y: GivenLabels | None = None, sample_weight: None = None
    ) -> float:
        """Average precision, which is therefore what model selection uses by default."""
        require(sample_weight is None, "sample_weight", "None", "weights")
        check_is_fitted(self)
        if isinstance(X, Stream):
            return self.evaluate(X)["average_precision"]
        data = conformed(self.schema_, X, y, self._reading())
        return metrics.average_precision(data.labels, self.trained_.scores(data.x))

    def calibrate(
        self,
        X: GivenData | None = None,
        y: GivenLabels | None = None,
        *,
        min_precision: Target = None,
        min_recall: Target = None,
        confidence: float = 0.9,
        threshold: Thresholds | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Give a fitted classifier other thresholds, and leave its weights as they are.

        Args:
            X, y: Labelled rows that played no part in `fit`. A `threshold` alone needs none.
            min_precision, min_recall, confidence: See the class.
            threshold: One number, one for each label, or a dict by label. No target covers these.
            groups: Each row's group, (rows,), if the rows are not independent.
        """
        check_is_fitted(self)
        targets = Targets(min_precision, min_recall, confidence)
        if not targets and threshold is None:
            raise InputError(
                "Say what to calibrate for: --min-precision, --min-recall or --threshold."
            )
        if X is None and threshold is not None and not targets:
            self.trained_ = self.trained_.with_thresholds(threshold)
            return self
        if X is None:
            raise InputError("A precision or recall target needs newly labelled rows; name them.")
        data = validation_rows(
            X if isinstance(X, Dataset | Stream) else (X, y), self.schema_, self._reading()
        )
        data = decide.new_rows(self.trained_, data.replace(**given_roles(len(data), None, groups)))
        self.trained_ = decide.calibrated(self.trained_, data, targets, threshold)
        return self

    def save(self, folder: PathLike) -> None:
        """Write a RUN folder, replacing any RUN in it. `dela_tf.load` reads it."""
        check_is_fitted(self)
        params = storable({**self.get_params(), "options": self.options and storable(self.options)})
        if self.image_root is not None and portable(self.image_root) != os.fspath(self.image_root):
            params["image_root"] = None
        given = self._encoders() or ()
        if (names := tuple(map(portable_encoder, given))) != given:
            params["encoder"] = list(names)
        params["label_descriptions"] = self.label_descriptions and self.schema_.options.descriptions
        params["label_map"] = self.label_map and self.schema_.options.label_map
        self.trained_.save(folder, params)

    # What was learnt. Before fitting these raise AttributeError, as scikit-learn expects.

    @property
    def schema_(self) -> Schema:
        return self.trained_.schema

    @property
    def label_names_(self) -> list[str]:
        return self.schema_.label_names

    @property
    def classes_(self) -> np.ndarray:
        names = self.label_names_
        return np.arange(len(names)) if is_numbered(names) else np.array(names, dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.feature_names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if is_numbered(self.schema_.feature_names):
            raise AttributeError("The training features had no names.")
        return np.array(self.schema_.feature_names, dtype=object)

    @property
    def model_(self) -> Blend:
        return self.trained_.model

    @property
    def shares_(self) -> dict[str, float]:
        return self.trained_.record["shares"]

    @property
    def layers_(self) -> dict[str, int | None]:
        return self.trained_.layers

    @property
    def thresholds_(self) -> np.ndarray:
        return self.trained_.decision.thresholds

    @property
    def validation_metrics_(self) -> dict[str, float]:
        return self.trained_.validation_metrics

    @property
    def validation_rows_(self) -> int:
        return self.trained_.validation_rows

    @property
    def guarantee_(self) -> Promise | None:
        return self.trained_.record.get("guarantee")

    @property
    def verdict_(self) -> Verdict | None:
        return self.trained_.record.get("verdict")

    @property
    def history_(self) -> dict[str, list[float]]:
        return self.trained_.record["history"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.target_tags.multi_output = True
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        if hasattr(self, "trained_") and len(self.label_names_) <= 2:
            # A scorer takes a classifier with two `classes_` for binary, and drops one column.
            tags.estimator_type = None
        return tags

    # The parameters, and the plan that they make for a task.

    def set_params(self, **params: object) -> Self:
        """As in scikit-learn; `options__name=value` sets one of `options`."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith("options__")}
        super().set_params(**params)
        if nested:
            added = {key.removeprefix("options__"): value for key, value in nested.items()}
            self.options = {**(self.options or {}), **added}
        return self

    def __sklearn_clone__(self) -> Self:
        other = super().__sklearn_clone__()
        return other.under(self._pinned) if self._pinned else other

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__({**vars(Classifier()), **state})  # An older pickle lacks parameters.

    def under(self, pinned: Mapping[str, object]) -> Self:
        """Return a copy that keeps to what a stored training or a protocol has `pinned`.

        The keys are fields of `Split`, `EncodingOptions` or `Settings`, or options of the model.
        They take the place of the defaults, but not of the classifier's own parameters.
        """
        other = copy.copy(self)
        other._pinned = {**self._pinned, **pinned}
        return other

    def training_options(self) -> TrainingOptions:
        """Return the parameters as training takes them. Wrong names and values are refused."""
        self._reading()
        checks.flag("skip_bad_images", self.skip_bad_images)
        shortcuts = {name: getattr(self, name) for name in _SHORTCUTS}
        overrides = {
            **(self.options or {}),
            **{k: v for k, v in shortcuts.items() if v is not None},
        }
        return TrainingOptions(
            **{name: getattr(self, name) for name in _PASSED_ON},
            overrides=overrides,
            encoders=self._encoders(),
            targets=Targets(self.min_precision, self.min_recall, self.confidence),
            seed=self._seed(),
            pinned=self._pinned,
        )

    def _reading(self, descriptions: GivenDescriptions | None = None) -> ReadOptions:
        given = {f.name: getattr(self, f.name) for f in fields(ReadOptions) if f.name in vars(self)}
        return read_options({**given, "label_descriptions": descriptions})

    def _encoders(self) -> tuple[str, ...] | None:
        """Return `encoder` as items of the form `[COLUMN=]NAME`, or None if the data decides."""
        if isinstance(self.encoder, Mapping):
            return tuple(f"{column}={name}" for column, name in self.encoder.items())
        if self.encoder is None:
            return None
        several = isinstance(self.encoder, list | tuple)
        return tuple(map(str, self.encoder if several else filter(None, [self.encoder])))  # type: ignore[arg-type]

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return checks.count("random_state", self.random_state, least=0)
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def load(folder: PathLike) -> Classifier:
    """Read a RUN folder that `Classifier.save` or `dela train` wrote."""
    with run_folder.opened(folder) as (manifest, parts):
        classifier = Classifier(**manifest["params"])  # type: ignore[arg-type]
        classifier.trained_ = Run.load(manifest, parts)
    return classifier
