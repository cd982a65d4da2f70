"""The two recipes: the paper's, and one rule of our own for all data."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from types import MappingProxyType
from typing import Any

from dela_tf import checks
from dela_tf.data.matrices import Matrix, nonzero_count
from dela_tf.data.trainable import AnyLabels, label_counts
from dela_tf.encoders.base import LARGE_VOCABULARY, PLAIN_VOCABULARY, SUBWORD_VOCABULARY
from dela_tf.encoders.numbers import is_bag
from dela_tf.errors import InputError, listing
from dela_tf.layers.tensors import is_very_sparse
from dela_tf.modeling import registry
from dela_tf.training.plan import Plan
from dela_tf.training.settings import Settings

_SETTINGS = tuple(field.name for field in fields(Settings))

_MOST_LABELS_IN_FULL, _MANY_ROWS = 1000, 100_000
_LARGE_ROWS, _LARGE_BATCH = 10_000, 256
_PATIENT_STEPS, _FEW_LABELS_PER_ROW = 150, 5
_MOST_ROWS_WITH_SUBWORDS, _ROWS_TO_SEE = 50_000, 2_000_000
_WITHOUT_SHORTLIST = ("candidates", "backbone", "direct_path", "direct_share")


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
    options: Callable[[Matrix, AnyLabels], dict[str, Any]]


def _is_bag(x: Matrix) -> bool:
    return is_bag(math.prod(x.shape[1:]), nonzero_count(x) / math.prod(x.shape))


def _labels_per_row(y: AnyLabels) -> float:
    return float(label_counts(y)[0].sum() / y.shape[0])


def _paper(x: Matrix, y: AnyLabels) -> dict[str, Any]:
    """Plain Adam. Each model adds the settings of its own source."""
    return {"epochs": 200, "patience": 10, "l2": 1e-4}


def _default(x: Matrix, y: AnyLabels) -> dict[str, Any]:
    """Reads the data's shape, sparsity and labels per row, and nothing else."""
    rows, width = x.shape[0], math.prod(x.shape[1:])
    batch_size, learning_rate = (_LARGE_BATCH, 3e-3) if rows > _LARGE_ROWS else (128, 2e-3)
    steps = math.ceil(rows / batch_size)
    # Words stand in for each other, and dense columns less so, least of all when they are few.
    most_dropout = 0.45 if _is_bag(x) else 0.25 * min(1, width / 64)
    return {
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        # The loss is a sum over labels, so the penalty grows with it.
        "l2": round(4e-4 * math.sqrt(max(1, _labels_per_row(y))), 5),
        "input_dropout": round(min(most_dropout, 0.5 * (4000 / rows) ** (2 / 3)), 2),
        "averaging": 0.99,
        "label_prior": True,
        "calibrate": True,
        # Small data has short epochs, so these two are counted in steps.
        "patience": max(3, min(30, math.ceil(_PATIENT_STEPS / steps))),
        "epochs": max(100, min(300, math.ceil(1000 / steps))),
    }


def _for_a_large_bag(y: AnyLabels) -> dict[str, object]:
    """Amend DELA's default recipe where one epoch is many steps."""
    # The variance of a single draw grows with the labels per row.
    draws = {"sampled_labels": 1} if _labels_per_row(y) < _FEW_LABELS_PER_ROW else {}
    return {**draws, "patience": math.ceil(_PATIENT_STEPS * _LARGE_BATCH / y.shape[0])}


def _with_a_shortlist(rows: int) -> dict[str, Any]:
    """Amend the default recipe. L2 and the weight average would touch every weight."""
    return {
        "shortlist": 512,
        "votes": 64,
        "standardise": True,
        "head_width": 256,
        "sampled_labels": 1,
        "learning_rate": 3e-4,
        "table_rate": 120.0,
        "input_dropout": round(min(0.5, 0.5 * (20_000 / rows) ** (1 / 3)), 2),
        "l2": 0.0,
        "averaging": 0.0,
        "direct_path": False,
        **(
            {"patience": 1, "epochs": max(2, round(_ROWS_TO_SEE / rows))}
            if rows > _MANY_ROWS
            else {}
        ),
    }


def wants_shortlist(recipe: str, model: str, labels: int, overrides: Mapping[str, Any]) -> bool:
    """Say whether the labels are so many that sparse data is best trained on by a sparse step."""
    if "shortlist" in overrides:
        return bool(overrides["shortlist"])
    exact = overrides.get("sampled_labels", 1) is None
    hindered = exact or any(map(overrides.get, _WITHOUT_SHORTLIST))
    able = recipe == "default" and "shortlist" in registry.options(model)
    return able and labels > _MOST_LABELS_IN_FULL and not hindered


def vocabulary(
    recipe: str, model: str, shape: tuple[int, int], overrides: Mapping[str, Any], quick: bool
) -> str:
    """Choose the terms of text for labels of this shape. Only a sparse step can afford many."""
    if not (quick and wants_shortlist(recipe, model, shape[1], overrides)):
        return PLAIN_VOCABULARY
    return SUBWORD_VOCABULARY if shape[0] <= _MOST_ROWS_WITH_SUBWORDS else LARGE_VOCABULARY


RECIPES = {
    "default": Recipe("auto", "per-label", _default),
    "paper": Recipe("unit", 0.5, _paper),
}


def get(name: str) -> Recipe:
    """The recipe called `name`."""
    return RECIPES[checks.choice("recipe", name, RECIPES)]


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


def with_fixed(
    model: str, overrides: Mapping[str, Any], fixed: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the overrides over those of a stored training's settings that this model has."""
    known = set(option_names(model)) - {"backbone", "front_ends"}
    return {**{name: value for name, value in fixed.items() if name in known}, **overrides}


def reads_candidates(model: str, overrides: Mapping[str, Any]) -> bool:
    """Whether the labels, those for validation too, are taken to hold false positives."""
    return bool(registry.get(model).reads_candidates or overrides.get("candidates"))


def plan(
    recipe: str,
    model: str,
    x: Matrix,
    y: AnyLabels,
    overrides: Mapping[str, Any],
    suits_direct_path: bool = False,
    suits_votes: bool = False,
    quick: bool = True,
    fixed: Mapping[str, Any] = MappingProxyType({}),
) -> Plan:
    """Apply a recipe to the encoded training data, then the user's `overrides`.

    A model whose recipe asks for a direct path gets it only where the data `suits_direct_path`,
    and likewise for votes. Without `quick`, large data gets the same full steps as small data.
    """
    check_option_names(model, overrides)
    asked = overrides.keys() & set(_SETTINGS) - {"monitor", "calibrate", *registry.options(model)}
    overrides = with_fixed(model, overrides, fixed)
    chosen = get(recipe).options(x, y)
    chosen |= registry.get(model).recipe_options(recipe, chosen, y)
    if recipe == "default" and quick:
        suits = is_very_sparse(x) or "shortlist" in overrides
        if suits and wants_shortlist(recipe, model, y.shape[1], overrides):
            chosen |= _with_a_shortlist(x.shape[0])
        elif "shortlist" in registry.options(model) and x.shape[0] > _LARGE_ROWS and _is_bag(x):
            chosen |= _for_a_large_bag(y)
    if overrides.get("positive_weight") is not None or reads_candidates(model, overrides):
        chosen["calibrate"] = False  # It would undo the weights, or bring false labels back.
    calibrated = overrides.get("calibrate", chosen.get("calibrate"))
    if not (suits_direct_path and calibrated) or any(
        map(overrides.get, ("backbone", "direct_share"))
    ):
        chosen["direct_path"] = False
    if not (suits_votes and calibrated and is_very_sparse(x)) or "backbone" in overrides:
        chosen["votes"] = None
    chosen.update(overrides)
    settings = Settings(**{name: chosen[name] for name in _SETTINGS if name in chosen})
    if settings.precision != "float32" and registry.get(model).fits_by_solver:
        settings = replace(settings, precision="float32")  # `train` says so.
    options = {name: chosen[name] for name in registry.options(model) if name in chosen}
    return Plan(model, options, settings, asked_settings=tuple(sorted(asked)))
