"""The two recipes: the paper's, and one rule of our own for all data."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import keras
import numpy as np

from dela_tf import checks
from dela_tf.data.trainable import label_counts
from dela_tf.errors import InputError, listing, notify
from dela_tf.layers.encoders.number_encoder import is_bag
from dela_tf.layers.tensors import is_sparse
from dela_tf.models import MultiLabelModel, registry
from dela_tf.training.settings import Settings

_SETTINGS = tuple(field.name for field in fields(Settings))


@dataclass(frozen=True)
class Recipe:
    """A way to train.

    Attributes:
        scaling: How numbers are scaled; see `fit_numbers`.
        threshold: How scores become labels; see `Classifier`.
        options: From the encoded training features and labels, the `Settings` and the
            model options common to all models. Each model's `recipe_options` amends them.
    """

    scaling: str
    threshold: float | str
    options: Callable[[Any, np.ndarray], dict[str, Any]]


def _paper(x: Any, y: np.ndarray) -> dict[str, Any]:
    """Plain Adam. Each model adds the settings of its own source."""
    return {"epochs": 200, "patience": 10, "l2": 1e-4}


def _default(x: Any, y: np.ndarray) -> dict[str, Any]:
    """Reads the data's shape, sparsity and labels per row, and nothing else."""
    rows, width = x.shape[0], math.prod(x.shape[1:])
    density = (x.nnz if is_sparse(x) else np.count_nonzero(x)) / (rows * width)
    batch_size, learning_rate = (256, 3e-3) if rows > 10_000 else (128, 2e-3)
    steps = math.ceil(rows / batch_size)
    # Words stand in for each other, and dense columns less so, least of all when they are few.
    most_dropout = 0.45 if is_bag(width, density) else 0.25 * min(1, width / 64)
    return {
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        # The loss is a sum over labels, so the penalty grows with it.
        "l2": round(4e-4 * math.sqrt(max(1, label_counts(y)[0].sum() / rows)), 5),
        "input_dropout": round(min(most_dropout, 0.5 * (4000 / rows) ** (2 / 3)), 2),
        "averaging": 0.99,
        "label_prior": True,
        "calibrate": True,
        # Small data has short epochs, so these two are counted in steps.
        "patience": max(3, min(30, math.ceil(150 / steps))),
        "epochs": max(100, min(300, math.ceil(1000 / steps))),
    }


RECIPES = {
    "default": Recipe("auto", "per-label", _default),
    "paper": Recipe("unit", 0.5, _paper),
}


def get(name: str) -> Recipe:
    """The recipe called `name`."""
    return RECIPES[checks.choice("recipe", name, RECIPES)]


@dataclass(frozen=True)
class Plan:
    """A recipe made concrete for one model and one data set."""

    model: str
    model_options: dict[str, Any]
    settings: Settings

    def create_model(self, num_labels: int) -> MultiLabelModel:
        """A new, unbuilt model. A backbone is copied, so that every fit starts alike."""
        options = dict(self.model_options)
        if isinstance(backbone := options.get("backbone"), keras.Layer):
            options["backbone"] = copy.deepcopy(backbone)
        return registry.create(self.model, num_labels, **options, dtype=self.settings.precision)

    def values(self) -> dict[str, Any]:
        """Every option and setting by name, defaults included."""
        return {**registry.options(self.model), **self.model_options, **vars(self.settings)}


def storable(values: dict[str, Any]) -> dict[str, Any]:
    """Without the objects that JSON cannot hold. A backbone is stored within the model."""
    objects = keras.Layer | np.random.RandomState
    return {name: value for name, value in values.items() if not isinstance(value, objects)}


def option_names(model: str) -> list[str]:
    """Everything that can be set for this model."""
    return [*_SETTINGS, *registry.options(model)]


def check_option_names(model: str, overrides: Mapping[str, Any]) -> None:
    """Refuse an option that neither `Settings` nor the model has."""
    known = option_names(model)
    if unknown := sorted(overrides.keys() - set(known)):
        raise InputError(
            f"There is no option {listing(unknown)} for {model!r}; it has {listing(known, 40)}."
        )


def reads_candidates(model: str, overrides: Mapping[str, Any]) -> bool:
    """Whether the labels, those for validation too, are taken to hold false positives."""
    return bool(registry.get(model).reads_candidates or overrides.get("candidates"))


def plan(recipe: str, model: str, x: Any, y: np.ndarray, overrides: Mapping[str, Any]) -> Plan:
    """Apply a recipe to the encoded training data, then the user's `overrides`."""
    check_option_names(model, overrides)
    chosen = get(recipe).options(x, y)
    chosen |= registry.get(model).recipe_options(recipe, chosen, y)
    if overrides.get("positive_weight") is not None or reads_candidates(model, overrides):
        chosen["calibrate"] = False  # It would undo the weights, or bring false labels back.
    chosen.update(overrides)
    settings = Settings(**{name: chosen[name] for name in _SETTINGS if name in chosen})
    if settings.precision != "float32" and registry.get(model).fits_by_solver:
        settings = replace(settings, precision="float32")  # `note_idle_settings` says so.
    options = {name: chosen[name] for name in registry.options(model) if name in chosen}
    return Plan(model, options, settings)


def note_idle_settings(model: MultiLabelModel, overrides: Mapping[str, Any]) -> None:
    """Say which of the user's settings are for gradient descent, if this model has none."""
    idle = overrides.keys() & set(_SETTINGS) - {"monitor", "calibrate", *model.options()}
    if idle and model.fits_by_solver:
        notify(
            f"{type(model).__name__} is fitted by a solver, which ignores {listing(sorted(idle))}."
        )
