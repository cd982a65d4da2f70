"""From the data's shape to a plan: the paper's recipe, and one rule of our own for all data."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from dela_tf.data.trainable import AnyLabels
from dela_tf.encoders.base import LARGE_VOCABULARY, PLAIN_VOCABULARY, SUBWORD_VOCABULARY
from dela_tf.models import registry
from dela_tf.models.base import Options
from dela_tf.models.epochs.loop import NetworkPlan
from dela_tf.models.epochs.settings import Settings
from dela_tf.models.scorers.base import SCORERS, companion_titles
from dela_tf.models.scorers.profile import (
    LARGE_ROWS,
    MOST_LABELS_IN_FULL,
    MOST_ROWS_TWICE,
    DataProfile,
)
from dela_tf.support import checks
from dela_tf.support.errors import InputError, listing

_SETTINGS = tuple(field.name for field in fields(Settings))
_WITHOUT_SHORTLIST = ("candidates", "backbone", "direct_path", "direct_share")

_HUGE_ROWS = 100_000  # Past this, a few epochs are enough.
_FEW_LABELS_PER_ROW = 5  # The variance of a single sampled label grows with them.
_PATIENT_STEPS = 150
_ROWS_TO_SEE = 4_000_000


@dataclass(frozen=True)
class Recipe:
    """A way to train.

    Attributes:
        scaling: How numbers are scaled; see `fit_numbers`.
        threshold: How scores become labels; see `Classifier`.
        options: From the data's profile, the model's name and the user's choices, the `Settings`
            and the model options. Each model's `recipe_options` amends them.
        blends: Whether every scorer that suits the data is tried beside the network.
    """

    scaling: str
    threshold: float | str
    options: Callable[[DataProfile, str, Options], Options]
    blends: bool = False


def _paper(data: DataProfile, model: str, asked: Options) -> Options:
    """Plain Adam. Each model adds the settings of its own source."""
    return {"epochs": 200, "patience": 10, "l2": 1e-4}


def _default(data: DataProfile, model: str, asked: Options) -> Options:
    """Apply every rule that depends on the shape of the encoded data."""
    batch_size, learning_rate = (256, 3e-3) if data.rows > LARGE_ROWS else (128, 2e-3)
    steps = math.ceil(data.rows / batch_size)
    # Words stand in for each other, and dense columns less so, least of all when they are few.
    most_dropout = 0.45 if data.is_bag else 0.25 * min(1, data.features / 64)
    chosen: Options = {
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        # The loss is a sum over labels, so the penalty grows with it.
        "l2": round(4e-4 * math.sqrt(max(1, data.labels_per_row)), 5),
        "input_dropout": round(min(most_dropout, 0.5 * (4000 / data.rows) ** (2 / 3)), 2),
        "averaging": 0.99,
        "label_prior": True,
        "calibrate": True,
        # Small data has short epochs, so these two are counted in steps.
        "patience": max(3, min(30, math.ceil(_PATIENT_STEPS / steps))),
        "epochs": max(100, min(300, math.ceil(1000 / steps))),
    }
    may_be_sparse = data.is_very_sparse or "shortlist" in asked
    if may_be_sparse and wants_shortlist(model, data.labels, asked):
        chosen |= {
            "shortlist": 512,
            "standardise": True,
            "head_width": 256,
            "sampled_labels": 1,
            "learning_rate": 3e-4,
            "table_rate": 120.0,
            "input_dropout": round(min(0.5, 0.5 * (20_000 / data.rows) ** (1 / 3)), 2),
            "l2": 0.0,  # This and the weight average would touch every weight.
            "averaging": 0.0,
        }
        if data.rows > _HUGE_ROWS:
            epochs = max(2, round(_ROWS_TO_SEE / data.rows))
            chosen |= {"patience": 1, "epochs": epochs, "halve_every": math.ceil(epochs / 2)}
    elif "shortlist" in registry.options(model) and data.rows > LARGE_ROWS and data.is_bag:
        chosen["patience"] = math.ceil(_PATIENT_STEPS * batch_size / data.rows)
        if data.labels_per_row < _FEW_LABELS_PER_ROW:
            chosen["sampled_labels"] = 1
    return chosen


RECIPES = {
    "default": Recipe("auto", "per-label", _default, blends=True),
    "paper": Recipe("unit", 0.5, _paper),
}


def wants_shortlist(model: str, labels: int, asked: Options) -> bool:
    """Say whether the labels are so many that sparse data is best trained on by a sparse step."""
    if "shortlist" in asked:
        return bool(asked["shortlist"])
    hindered = asked.get("sampled_labels", 1) is None or any(map(asked.get, _WITHOUT_SHORTLIST))
    return "shortlist" in registry.options(model) and labels > MOST_LABELS_IN_FULL and not hindered


def vocabulary(recipe: str, model: str, rows: int, labels: int, asked: Options) -> str:
    """Choose the terms of text, before it is encoded. Only a sparse step can afford many."""
    if not (
        (recipe == "default" or "shortlist" in asked) and wants_shortlist(model, labels, asked)
    ):
        return PLAIN_VOCABULARY
    return SUBWORD_VOCABULARY if rows <= MOST_ROWS_TWICE else LARGE_VOCABULARY


def applied(
    recipe: str,
    model: str,
    data: DataProfile,
    y: AnyLabels,
    overrides: Options,
    pinned: Mapping[str, object],
) -> tuple[NetworkPlan, DataProfile]:
    """Apply a recipe, then `pinned` choices, and then `overrides`.

    Returns the plan for the network, and the profile with what that plan says of the network.
    """
    asked = with_pinned(model, overrides, pinned)
    chosen = get(recipe).options(data, model, asked)
    data = replace(
        data,
        has_shortlist=bool(asked.get("shortlist", data.has_many_labels)),
        has_linear_path=data.has_network
        and bool("shortlist" in chosen or asked.get("direct_share")),
    )
    chosen |= registry.get(model).recipe_options(recipe, chosen, y)
    if asked.get("positive_weight") is not None or reads_candidates(model, asked):
        chosen["calibrate"] = False  # It would undo the weights, or bring false labels back.
    may_blend = asked.get("calibrate", chosen.get("calibrate")) and not asked.get("backbone")
    if data.validates and ((get(recipe).blends and may_blend) or not data.has_network):
        chosen["companions"] = [t for t in companion_titles() if SCORERS[t].suits(data)]
    chosen |= asked
    chosen |= _companion_settings(chosen, data)
    settings = Settings(**{name: chosen[name] for name in _SETTINGS if name in chosen})
    if settings.precision != "float32" and registry.get(model).fits_by_solver:
        settings = replace(settings, precision="float32")  # The training says so.
    own = registry.options(model).keys() - _switches().keys()
    for_all = {"monitor", "calibrate", "companions", *_switches(), *own}
    asked_settings = tuple(sorted(overrides.keys() & set(_SETTINGS) - for_all))
    options = {name: value for name, value in chosen.items() if name in own}
    return NetworkPlan(model, options, settings, asked_settings), data


def _switches() -> dict[str, str]:
    """Return the settings that add or remove a scorer, each with that scorer's title."""
    return {cls.switch: title for title, cls in SCORERS.items() if cls.switch}


def _companion_settings(chosen: Options, data: DataProfile) -> Options:
    """Return `companions`, as the `_switches` change them, and those settings to match."""
    listed = chosen.get("companions") or ()
    wanted = dict.fromkeys([listed] if isinstance(listed, str) else listed, True)
    for title in wanted:
        checks.choice("companions", title, companion_titles())
    switches = _switches()
    given = Settings(**{name: chosen[name] for name in switches if name in chosen})
    wanted |= {title: bool(chosen[name]) for name, title in switches.items() if name in chosen}
    found: Options = {"companions": [title for title, is_on in wanted.items() if is_on]}
    for name, title in switches.items():
        if wanted.get(title):
            found[name] = SCORERS[title].options_for(data, given).get(name, True)
    return found


def usual_values(model: str, rows: int, labels: int) -> Options:
    """Return the default recipe's values for so many rows and labels, before any encoding."""
    data, y = DataProfile(rows=max(1, rows), labels=labels), np.zeros((1, labels), np.float32)
    return applied("default", model, data, y, {}, {})[0].values()


def get(name: str) -> Recipe:
    """The recipe called `name`."""
    return RECIPES[checks.choice("recipe", name, RECIPES)]


def option_names(model: str) -> list[str]:
    """Everything that can be set for this model."""
    return [*_SETTINGS, *registry.options(model)]


def check_option_names(model: str, overrides: Options) -> None:
    """Refuse an option that neither `Settings` nor the model has."""
    known = option_names(model)
    if unknown := sorted(overrides.keys() - set(known)):
        raise InputError(
            f"There is no option {listing(unknown)} for {model!r}; it has {listing(known, 40)}."
        )


def with_pinned(model: str, overrides: Options, pinned: Mapping[str, object]) -> Options:
    """Return the overrides, over those of the `pinned` settings that this model has."""
    known = set(option_names(model)) - {"backbone", "front_ends"}
    return {**{name: value for name, value in pinned.items() if name in known}, **overrides}


def reads_candidates(model: str, overrides: Options) -> bool:
    """Whether the labels, those for validation too, are taken to hold false positives."""
    return bool(registry.get(model).reads_candidates or overrides.get("candidates"))
