"""What a user asks of a training, before anything is known of the data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Protocol, TypeVar

import numpy as np

from dela_tf.encoders.base import ALL_LAYERS, AUTO_LAYERS
from dela_tf.metrics.decisions import DecisionRule
from dela_tf.metrics.guarantees import Targets
from dela_tf.models import registry
from dela_tf.models.base import Options
from dela_tf.support import checks
from dela_tf.support.errors import InputError, require
from dela_tf.training import recipes

VALIDATION_FRACTION = 0.1
_NAME_THE_SCORERS = (
    "epochs",
    "companions",
    "direct_path",
)  # Any value of these asks for a network.


class _Pinnable(Protocol):
    RULES: ClassVar[tuple[str, ...]]


_Rules = TypeVar("_Rules", bound=_Pinnable)


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The choices that `Classifier` describes, checked as far as that needs no data.

    Attributes:
        overrides: The settings and the model's options that take the place of the recipe's.
        encoders: Items of the form `[COLUMN=]NAME`. With None, the data decides.
        pinned: The choices of a stored training or of a protocol. They take the place of the
            defaults, but not of anything that the user asks for.
    """

    model: str = "dela"
    recipe: str = "default"
    overrides: Options = field(default_factory=dict)
    threshold: float | str | None = None
    top_k: int | None = None
    at_least_one: bool = False
    scaling: str | None = None
    max_features: float | None = None
    encoders: tuple[str, ...] | None = None
    layers: int | str = AUTO_LAYERS
    terms: bool = True
    fine_tune: bool = False
    targets: Targets = field(default_factory=Targets)
    validation_fraction: float = VALIDATION_FRACTION
    seed: int = 0
    pinned: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        recipes.check_option_names(self.model, self.overrides)
        checks.choice("scaling", self.number_scaling, ("auto", "unit", "none"))
        checks.fraction("validation_fraction", self.validation_fraction)
        if (self.rule.top_k or self.rule.at_least_one) and self.targets:
            raise InputError(
                "--top-k and --at-least-one would break a precision or recall target; leave them "
                "out."
            )
        if self.layers not in (AUTO_LAYERS, ALL_LAYERS):
            is_count = isinstance(self.layers, int | np.integer) and self.layers > 0
            require(is_count, "layers", "a whole number above 0, 'auto' or 'all'", self.layers)
            object.__setattr__(self, "layers", int(self.layers))
        checks.flag("terms", self.terms)
        checks.flag("fine_tune", self.fine_tune)
        require(self.terms or self.encoders, "terms", "true unless there is an `encoder`", False)
        if self.max_features is not None:
            checks.positive("max_features", self.max_features)

    @property
    def number_scaling(self) -> str:
        """How numbers are scaled: as was asked, or as the model or the recipe prefers."""
        return self.scaling or registry.get(self.model).scaling or recipes.get(self.recipe).scaling

    @property
    def text_layers(self) -> int | str:
        """`layers`, but all for a fine-tuning, of which frozen layers say nothing, or if pinned."""
        is_fixed = self.fine_tune or self.pinned.get("layers") == ALL_LAYERS
        return ALL_LAYERS if self.layers == AUTO_LAYERS and is_fixed else self.layers

    @property
    def rule(self) -> DecisionRule:
        """How validation scores become a decision."""
        threshold = self.threshold
        if threshold is None:
            # A threshold that is tuned on candidates would return the false ones too.
            has_candidates = recipes.reads_candidates(self.model, self.overrides)
            threshold = 0.5 if has_candidates else recipes.get(self.recipe).threshold
        return DecisionRule(threshold, self.top_k, self.at_least_one)

    def asks_for_network(self, rows: int, labels: int) -> bool:
        """Say whether any choice differs from the default in a way that only a network can meet."""
        if (self.model, self.recipe) != ("dela", "default") or self.fine_tune or self.pinned:
            return True
        usual = recipes.usual_values(self.model, rows, labels) | {"seed": self.seed}
        return any(
            name in _NAME_THE_SCORERS or not np.array_equal(usual[name], value)
            for name, value in self.overrides.items()
        )

    def with_pins(self, defaults: _Rules) -> _Rules:
        """Return a dataclass with those of its `RULES` replaced that are `pinned`."""
        own = {name: value for name, value in self.pinned.items() if name in defaults.RULES}
        return replace(defaults, **own)  # type: ignore[type-var]
