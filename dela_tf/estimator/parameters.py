"""A classifier's parameters, and the plan that they make for a task."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from types import MappingProxyType
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from dela_tf import checks
from dela_tf.data import ReadOptions
from dela_tf.data.trainable import label_counts
from dela_tf.encoders import EncodingOptions
from dela_tf.errors import InputError, notify, require
from dela_tf.files import Json, PathLike
from dela_tf.metrics.decisions import DecisionRule
from dela_tf.metrics.guarantees import Target, Targets
from dela_tf.models import registry
from dela_tf.run.run import Run
from dela_tf.training import direct_path, recipes
from dela_tf.training.plan import Plan
from dela_tf.training.split import Split
from dela_tf.training.task import Task
from dela_tf.training.updating import kept_options, update_plan

_Rules = TypeVar("_Rules", Split, EncodingOptions)
_SHORTCUTS = ("epochs", "learning_rate", "batch_size", "beta", "positive_weight")
_LARGEST_BALANCED_WEIGHT = 100.0
_FEWEST_SINGLE_ROWS = 60  # They show that under one row in twenty has another number of labels.


class Parameters(BaseEstimator):
    """Holds and checks the arguments that `Classifier` describes."""

    _fixed: Mapping[str, Json] = MappingProxyType({})

    def __init__(
        self,
        model: str = "dela",
        *,
        recipe: str = "default",
        epochs: int | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        beta: float | None = None,
        options: dict[str, Any] | None = None,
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
        encoder: str | Sequence[str] | Mapping[str, str] | None = None,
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
        validation_fraction: float = 0.1,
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
        self.validation_fraction = validation_fraction
        self.random_state = random_state
        self.verbose = verbose

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn; `options__name=value` sets one of `options`."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith("options__")}
        super().set_params(**params)
        if nested:
            added = {key.removeprefix("options__"): value for key, value in nested.items()}
            self.options = {**(self.options or {}), **added}
        return self

    def __sklearn_clone__(self) -> Self:
        other = super().__sklearn_clone__()
        return other.under(self._fixed) if self._fixed else other

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__({**vars(Parameters()), **state})  # An older pickle lacks parameters.

    def under(self, fixed: Mapping[str, Json]) -> Self:
        """Return a copy that keeps to what a stored training or a protocol has fixed.

        The keys are fields of `Split`, `EncodingOptions` or `Settings`, or options of the model.
        They take the place of the defaults, but not of the classifier's own parameters.
        """
        other = copy.copy(self)
        other._fixed = {**self._fixed, **fixed}
        return other

    def _with_rules(self, defaults: _Rules) -> _Rules:
        return replace(defaults, **{k: v for k, v in self._fixed.items() if k in defaults.RULES})

    def check_params(self) -> None:
        """Refuse wrong names and values, so far as that needs no data."""
        recipes.check_option_names(self.model, self.overrides())
        checks.choice("scaling", self._scaling(), ("auto", "unit", "none"))
        checks.fraction("validation_fraction", self.validation_fraction)
        self._rule()
        self._reading()
        if self._targets() and (self.top_k or self.at_least_one):
            raise InputError(
                "--top-k and --at-least-one would break a precision or recall target; leave them "
                "out."
            )
        for name in ("terms", "fine_tune", "skip_bad_images"):
            checks.flag(name, getattr(self, name))
        require(self.terms or self.encoder, "terms", "true unless there is an `encoder`", False)
        if self.max_features is not None:
            checks.positive("max_features", self.max_features)

    def _reading(self) -> ReadOptions:
        names = (field.name for field in fields(ReadOptions))
        return ReadOptions(**{name: getattr(self, name) for name in names if name in vars(self)})

    def _targets(self) -> Targets:
        return Targets(self.min_precision, self.min_recall, self.confidence)

    def _encoders(self) -> tuple[str, ...]:
        """Return `encoder` as items of the form `[COLUMN=]NAME`."""
        if isinstance(self.encoder, Mapping):
            return tuple(f"{column}={name}" for column, name in self.encoder.items())
        several = isinstance(self.encoder, list | tuple)
        return tuple(map(str, self.encoder or () if several else filter(None, [self.encoder])))

    def _scaling(self) -> str:
        return self.scaling or registry.get(self.model).scaling or recipes.get(self.recipe).scaling

    def _threshold(self) -> float | str:
        if self.threshold is not None:
            return self.threshold
        if recipes.reads_candidates(self.model, self.overrides()):
            return 0.5  # One tuned on candidates would be tuned to return the false ones too.
        return recipes.get(self.recipe).threshold

    def _rule(self) -> DecisionRule:
        return DecisionRule(self._threshold(), self.top_k, self.at_least_one)

    def overrides(self) -> dict[str, Any]:
        """The settings and model options that were chosen over the recipe's."""
        shortcuts = {name: getattr(self, name) for name in _SHORTCUTS}
        return {**(self.options or {}), **{k: v for k, v in shortcuts.items() if v is not None}}

    def plan(self, task: Task, earlier: Run | None = None) -> Plan:
        """Make the recipe and the overrides concrete for `task`, which may update a run."""
        same_model = earlier is not None and earlier.record["model"] == self.model
        kept = kept_options(earlier) if earlier and same_model else {}
        chosen = {"seed": self._seed(), **kept, **self.overrides()}
        if isinstance(chosen.get("positive_weight"), str):
            checks.choice("positive_weight", chosen["positive_weight"], ("balanced",))
            positives, known = label_counts(task.y)
            odds = (known - positives) / np.maximum(1, positives)
            chosen["positive_weight"] = np.clip(odds, 1, _LARGEST_BALANCED_WEIGHT).tolist()
        suits = direct_path.suits(task), task.validation is not None and not self.fine_tune
        plan = recipes.plan(
            self.recipe, self.model, task.x, task.y, chosen, *suits, fixed=self._fixed
        )
        if earlier is not None and "patience" not in self._fixed:
            plan = update_plan(plan)
        if earlier is not None and task.validation is None and "epochs" not in chosen:
            plan = replace(
                plan, settings=replace(plan.settings, epochs=plan.settings.patience or 2)
            )
        return replace(plan, rule=self._rule_for(task))

    def _rule_for(self, task: Task) -> DecisionRule:
        """Where every row has exactly one label, so has every prediction by default."""
        single, others = task.label_counts
        is_open = self._threshold() == "per-label" and not (
            self.threshold or self.top_k or self._targets()
        )
        if is_open and single >= _FEWEST_SINGLE_ROWS and not others and task.y.shape[1] > 1:
            notify("Every row has exactly one label, and so will each prediction; see --threshold.")
            return replace(self._rule(), top_k=1)
        return self._rule()

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return checks.count("random_state", self.random_state, least=0)
        return int(check_random_state(self.random_state).randint(2**31 - 1))
