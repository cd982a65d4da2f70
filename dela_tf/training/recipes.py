"""From the data's shape to a plan: the paper's recipe, and one rule of our own for all data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Self

from dela_tf import checks
from dela_tf.data.matrices import nonzero_count
from dela_tf.data.tables.columns import WORDS
from dela_tf.data.trainable import label_counts
from dela_tf.encoders.base import LARGE_VOCABULARY, PLAIN_VOCABULARY, SUBWORD_VOCABULARY
from dela_tf.encoders.numbers import is_bag
from dela_tf.encoders.pretrained.embedding import EmbeddingEncoder
from dela_tf.errors import InputError, listing, notify
from dela_tf.layers.tensors import is_very_sparse
from dela_tf.metrics.decisions import DecisionRule
from dela_tf.models import registry
from dela_tf.models.base import Options
from dela_tf.models.scorers.base import SCORERS
from dela_tf.training.plan import Plan, Settings
from dela_tf.training.split import FEW_ROWS
from dela_tf.training.task import Task

_SETTINGS = tuple(field.name for field in fields(Settings))
_WITHOUT_SHORTLIST = ("candidates", "backbone", "direct_path", "direct_share")

_SMALL_ROWS = 2000  # Up to here a linear model rivals the network on any bag.
_LARGE_ROWS = 10_000  # Past this, larger batches cost no accuracy.
_MOST_ROWS_TWICE = 50_000  # Past this, neither subwords nor a second fit repay their time.
_HUGE_ROWS = 100_000  # Past this, a few epochs are enough.
MOST_LABELS_IN_FULL = 1000  # Past this, a step that scores every label is too slow.
_MOST_LINEAR_WEIGHTS, _MOST_LINEAR_CELLS = 2_000_000, 3_000_000  # L-BFGS holds several copies.
_FEWEST_LINEAR_ROWS = 20  # Below this it only dilutes what the labels' names say.
_FEWEST_SINGLE_ROWS = 60  # They show that under one row in twenty has another number of labels.
_FEW_LABELS_PER_ROW = 5  # The variance of a single sampled label grows with them.
_PATIENT_STEPS = 150
_ROWS_TO_SEE = 4_000_000
_VOTES = 64


@dataclass(frozen=True, kw_only=True)
class DataProfile:
    """The shape of encoded training data, which is all that a recipe may read of it.

    Attributes:
        is_bag: Whether the features are like a bag of words: many, and mostly zero.
        is_very_sparse: Whether they are best multiplied as a sparse tensor.
        single_label_rows: The number of labelled rows if each has exactly one label, and else 0.
        validates: Whether any rows are held out, or all are cross-validated.
        has_wordings: Whether the labels have words that an encoder can compare with rows.
    """

    rows: int
    features: int
    labels: int
    labels_per_row: float
    is_bag: bool
    is_very_sparse: bool
    single_label_rows: int
    has_text: bool
    has_embeddings: bool
    in_memory: bool
    validates: bool
    has_wordings: bool
    has_tokens: bool
    has_folds: bool

    @classmethod
    def of(cls, task: Task) -> Self:
        """Describe a task."""
        (rows, labels), features = task.y.shape, math.prod(task.x.shape[1:])
        single, others = task.label_counts
        return cls(
            rows=(rows := max(1, rows)),
            features=features,
            labels=labels,
            labels_per_row=float(label_counts(task.y)[0].sum() / rows),
            is_bag=is_bag(features, nonzero_count(task.x) / (rows * features)),
            is_very_sparse=is_very_sparse(task.x),
            single_label_rows=0 if others or labels == 1 else int(single),
            has_text=WORDS in (task.schema.kinds or {}).values(),
            has_embeddings=any(isinstance(part, EmbeddingEncoder) for part in task.encoder.parts),
            in_memory=task.tables is not None,
            validates=task.validation is not None or task.folds is not None,
            has_folds=task.folds is not None,
            has_wordings=bool(task.wordings),
            has_tokens=bool(task.tokens or task.sample),
        )


@dataclass(frozen=True)
class Recipe:
    """A way to train.

    Attributes:
        scaling: How numbers are scaled; see `fit_numbers`.
        threshold: How scores become labels; see `Classifier`.
        options: From the data's profile, the model's name and the user's choices, the `Settings`
            and the model options. Each model's `recipe_options` amends them.
    """

    scaling: str
    threshold: float | str
    options: Callable[[DataProfile, str, Options], Options]


def _paper(data: DataProfile, model: str, asked: Options) -> Options:
    """Plain Adam. Each model adds the settings of its own source."""
    return {"epochs": 200, "patience": 10, "l2": 1e-4}


def _default(data: DataProfile, model: str, asked: Options) -> Options:
    """Apply every rule that depends on the shape of the encoded data."""
    batch_size, learning_rate = (256, 3e-3) if data.rows > _LARGE_ROWS else (128, 2e-3)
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
    elif "shortlist" in registry.options(model) and data.rows > _LARGE_ROWS and data.is_bag:
        chosen["patience"] = math.ceil(_PATIENT_STEPS * batch_size / data.rows)
        if data.labels_per_row < _FEW_LABELS_PER_ROW:
            chosen["sampled_labels"] = 1

    linear_helps = (
        data.has_embeddings
        or (data.has_text and data.rows <= _LARGE_ROWS)
        or (data.is_bag and data.rows <= _SMALL_ROWS)
    )
    linear_is_quick = (data.has_folds and data.labels <= MOST_LABELS_IN_FULL) or (
        data.in_memory
        and data.features * data.labels <= _MOST_LINEAR_WEIGHTS
        and data.rows * data.labels <= _MOST_LINEAR_CELLS
    )
    has_linear = "shortlist" in chosen or asked.get("direct_share")
    suits = {
        "linear": linear_helps
        and linear_is_quick
        and not has_linear
        and (data.rows >= _FEWEST_LINEAR_ROWS or not data.has_wordings),
        "votes": data.is_very_sparse and asked.get("shortlist", data.labels > MOST_LABELS_IN_FULL),
        "names": data.has_wordings and (data.labels <= MOST_LABELS_IN_FULL or data.rows < FEW_ROWS),
        "counted names": data.has_wordings
        and data.labels > MOST_LABELS_IN_FULL
        and data.rows >= FEW_ROWS,
        "pooling": data.has_tokens and data.labels <= MOST_LABELS_IN_FULL,
    }
    suits["sparse linear"] = suits["votes"] and data.rows > _MOST_ROWS_TWICE
    if data.validates and not asked.get("backbone"):
        chosen["companions"] = [title for title in suits | dict(SCORERS) if suits.get(title, True)]
    return chosen


RECIPES = {
    "default": Recipe("auto", "per-label", _default),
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
    return SUBWORD_VOCABULARY if rows <= _MOST_ROWS_TWICE else LARGE_VOCABULARY


def plan(
    recipe: str, model: str, task: Task, overrides: Options, fixed: Options | None = None
) -> Plan:
    """Apply a recipe to the task's profile, then a stored training's `fixed`, then `overrides`."""
    check_option_names(model, overrides)
    data, asked = DataProfile.of(task), with_fixed(model, overrides, fixed or {})
    chosen = get(recipe).options(data, model, asked)
    chosen |= registry.get(model).recipe_options(recipe, chosen, task.y)
    if asked.get("positive_weight") is not None or reads_candidates(model, asked):
        chosen["calibrate"] = False  # It would undo the weights, or bring false labels back.
    if not asked.get("calibrate", chosen.get("calibrate")):
        chosen["companions"] = None
    chosen |= asked
    companions = _companions(chosen, data)
    chosen["companions"], chosen["direct_path"] = list(companions), "linear" in companions
    chosen["votes"] = companions.get("votes", {}).get("votes")
    settings = Settings(**{name: chosen[name] for name in _SETTINGS if name in chosen})
    if settings.precision != "float32" and registry.get(model).fits_by_solver:
        settings = replace(settings, precision="float32")  # `train` says so.
    own = registry.options(model).keys() - {"votes"}
    for_all = {"monitor", "calibrate", "companions", "direct_path", "votes", *own}
    return Plan(
        model,
        {name: value for name, value in chosen.items() if name in own},
        settings,
        asked_settings=tuple(sorted(overrides.keys() & set(_SETTINGS) - for_all)),
        companions=companions,
        refits=data.rows <= _MOST_ROWS_TWICE,
    )


def _companions(chosen: Options, data: DataProfile) -> dict[str, dict[str, int]]:
    """Return each companion's options. `direct_path` and `votes` add or remove their own."""
    listed = chosen.get("companions") or ()
    wanted = dict.fromkeys([listed] if isinstance(listed, str) else listed, True)
    if "direct_path" in chosen:
        wanted["linear"] = checks.flag("direct_path", chosen["direct_path"])
    if "votes" in chosen:
        wanted["votes"] = bool(checks.optional_count("votes", chosen["votes"]))
    if wanted.get("linear") and not data.in_memory:
        raise InputError("`direct_path` needs validation rows and data in memory; leave it out.")
    options: dict[str, dict[str, int]] = {
        "linear": {
            "tries_l1": data.rows <= _SMALL_ROWS and not data.has_embeddings,
            "shrinks_bias": data.has_folds,
        },
        **{title: {"votes": chosen.get("votes") or _VOTES} for title in ("votes", "sparse linear")},
    }
    return {title: options.get(title, {}) for title, is_wanted in wanted.items() if is_wanted}


def default_rule(task: Task, rule: DecisionRule) -> DecisionRule:
    """Where every row has exactly one label, so has every prediction by default."""
    if DataProfile.of(task).single_label_rows < _FEWEST_SINGLE_ROWS:
        return rule
    notify("Every row has exactly one label, and so will each prediction; see --threshold.")
    return replace(rule, top_k=1)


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


def with_fixed(model: str, overrides: Options, fixed: Options) -> Options:
    """Return the overrides over those of a stored training's settings that this model has."""
    known = set(option_names(model)) - {"backbone", "front_ends"}
    return {**{name: value for name, value in fixed.items() if name in known}, **overrides}


def reads_candidates(model: str, overrides: Options) -> bool:
    """Whether the labels, those for validation too, are taken to hold false positives."""
    return bool(registry.get(model).reads_candidates or overrides.get("candidates"))
