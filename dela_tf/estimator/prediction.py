"""What a fitted classifier does: predict, evaluate, calibrate and save."""

import os
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dela_tf import metrics
from dela_tf.data import Dataset, Schema, Stream
from dela_tf.data.conform import GivenLabels, conform_features
from dela_tf.data.matrices import is_numbered
from dela_tf.data.roles import given_roles
from dela_tf.errors import InputError, require
from dela_tf.estimator.parameters import Parameters
from dela_tf.files import PathLike, portable, portable_encoder
from dela_tf.metrics.decisions import names_of
from dela_tf.metrics.guarantees import Target, Targets
from dela_tf.metrics.intervals import Bootstrap
from dela_tf.models import MultiLabelModel
from dela_tf.run import decide
from dela_tf.run.run import Run
from dela_tf.training.inputs import (
    GivenData,
    conformed,
    validation_rows,
)
from dela_tf.training.plan import storable


class Prediction(ClassifierMixin, Parameters):
    """The methods and attributes of `Classifier` that need `trained_`."""

    trained_: Run

    def predict_proba(self, X: GivenData) -> np.ndarray:
        """Scores in [0, 1], (rows, labels). A table's columns are matched by name."""
        check_is_fitted(self)
        if isinstance(X, Stream):
            raise InputError(
                "A stream's scores may not fit in memory; predict each of "
                "`stream.chunks(classifier.schema_)`."
            )
        if isinstance(X, Dataset):
            return self.trained_.predict(conform_features(X.x, self.schema_, X.feature_names))
        return self.trained_.predict(conform_features(X, self.schema_, None, self._reading()))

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
        threshold: decide.Thresholds | None,
        bootstrap: Bootstrap | None = None,
    ) -> metrics.RunningMetrics:
        check_is_fitted(self)
        data = X if isinstance(X, Stream) else conformed(self.schema_, X, y, self._reading())
        run = (
            self.trained_ if threshold is None else decide.with_thresholds(self.trained_, threshold)
        )
        return run.measure(data, bootstrap=bootstrap)

    def evaluate(
        self,
        X: GivenData,
        y: GivenLabels | None = None,
        *,
        threshold: decide.Thresholds | None = None,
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
        threshold: decide.Thresholds | None = None,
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
            self.trained_ = decide.with_thresholds(self.trained_, threshold)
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
        if (names := list(map(portable_encoder, self._encoders()))) != list(self._encoders()):
            params["encoder"] = names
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
    def model_(self) -> MultiLabelModel:
        return self.trained_.model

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
    def guarantee_(self) -> dict[str, object] | None:
        return self.trained_.record.get("guarantee")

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
