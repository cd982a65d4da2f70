"""Decides all that a training does, from the data's profile and the user's options."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from dela_tf.data.matrices import nonzero_count
from dela_tf.data.tables.columns import WORDS
from dela_tf.data.trainable import label_counts
from dela_tf.encoders.embedding import EmbeddingEncoder
from dela_tf.encoders.numbers import is_bag
from dela_tf.layers.tensors import is_very_sparse
from dela_tf.metrics.decisions import DecisionRule
from dela_tf.metrics.guarantees import Targets
from dela_tf.models.base import Options
from dela_tf.models.epochs.loop import FitOptions, NetworkPlan
from dela_tf.models.epochs.settings import Settings
from dela_tf.models.scorers.base import SCORERS, Order, Scorer, light_scorers
from dela_tf.models.scorers.profile import MOST_ROWS_TWICE, DataProfile
from dela_tf.support import checks
from dela_tf.support.errors import InputError, listing, notify, require
from dela_tf.training import recipes
from dela_tf.training.distilling import Lesson
from dela_tf.training.options import TrainingOptions
from dela_tf.training.start import Keeps
from dela_tf.training.task import Task

_LARGEST_BALANCED_WEIGHT = 100.0
_FEWEST_SINGLE_ROWS = 60  # They show that under one row in twenty has another number of labels.
_LEAST_PATIENCE = 2


@dataclass(frozen=True, kw_only=True)
class Plan(NetworkPlan):
    """A recipe made concrete for one model and one task.

    Attributes:
        profile: The facts about the task that the plan rests on.
        rule: How the held-out scores become a decision.
        targets: What the thresholds must promise.
        adds_scorers: Whether new scorers are needed, or an earlier run's cover every label.
        fine_tunes: Whether the pretrained encoders are trained after the frozen model.
        tuning_confidence: The interval that must show a gain, for tuned encoders to be kept.
        refits: Whether the companions are fitted again at the end, on the validation rows too.
        refits_if_tuning: Whether that also holds for a frozen model that beats the tuned one.
        lesson: The scores that the encoders and the scorers then learn together, for a student.
        teacher: The plan for the rows that a model labelled, if people labelled others.
    """

    RULES: ClassVar[tuple[str, ...]] = ("tuning_confidence", "refits_if_tuning")

    profile: DataProfile
    rule: DecisionRule = field(default_factory=DecisionRule)
    targets: Targets = field(default_factory=Targets)
    adds_scorers: bool = True
    fine_tunes: bool = False
    tuning_confidence: float = 0.6
    refits: bool = False
    refits_if_tuning: bool = True
    lesson: Lesson | None = None
    teacher: "Plan | None" = None

    @property
    def companions(self) -> list[str]:
        """The titles of the scorers that are fitted beside the network, or in place of it."""
        return list(self.settings.companions or ())

    def without_companions(self) -> "Plan":
        """Return a plan for the network alone."""
        return replace(self, settings=replace(self.settings, companions=[]))

    def scorers(self, task: Task, fitting: FitOptions) -> list[Scorer]:
        """Create the planned scorers that have anything to go by, ready to be fitted."""
        order = Order(self.profile, self, fitting)
        if task.start and task.start.keeps is Keeps.NETWORK:
            earlier = task.start.run.model.scorers
            order = replace(order, earlier=earlier, earlier_features=task.earlier_features)
        leading = [cls for cls in SCORERS.values() if cls.leads and cls.suits(self.profile)]
        classes = [*leading, *map(SCORERS.__getitem__, self.companions)]
        created = (cls.ordered(task.rows, order) for cls in classes)
        return [scorer for scorer in created if scorer is not None]


def plan_for(task: Task, options: TrainingOptions) -> Plan:
    """Apply the recipe to the task, then any pinned choices, and then the user's own."""
    teacher = None
    if task.teacher is not None:
        teacher = plan_for(task.teacher, replace(options, targets=Targets()))
        options = replace(options, fine_tune=False, pinned={})
    start, data, chosen = task.start, profile_of(task), _chosen(task, options)
    keeps_blend = bool(start and start.keeps is Keeps.BLEND)
    network, data = recipes.applied(
        options.recipe, options.model, data, task.y, chosen, options.pinned
    )
    settings = network.settings
    if settings.companions and data.has_network and (not data.validates or chosen.get("backbone")):
        raise InputError(
            f"Blending in {listing(settings.companions)} needs validation rows, and no "
            "backbone; leave it out."
        )
    if start and start.keeps is Keeps.NETWORK:
        # The earlier weights need no slow start, and soon begin to overfit.
        if settings.patience and not {"patience"} & {*chosen, *options.pinned}:
            settings = replace(settings, patience=max(_LEAST_PATIENCE, settings.patience // 3))
        if not data.validates and "epochs" not in chosen:
            settings = replace(settings, epochs=settings.patience or _LEAST_PATIENCE)
    fine_tunes = options.fine_tune and not (start and start.keeps_scorers)
    require(len(task.y) or not fine_tunes, "fine_tune", "left out until rows are labelled", True)
    plan = Plan(
        **{**vars(network), "settings": settings},
        profile=data,
        rule=options.rule if keeps_blend else _rule(data, options),
        targets=options.targets,
        adds_scorers=not (start and keeps_blend and start.run.model.num_labels == data.labels),
        fine_tunes=fine_tunes,
        refits=data.rows <= MOST_ROWS_TWICE and task.may_learn_from_validation,
        teacher=teacher,
    )
    return options.with_pins(plan)


def student_plan(task: Task, lesson: Lesson) -> Plan:
    """Return the plan for a distilled student, which has only the light scorers."""
    settings = Settings(companions=[cls.title for cls in light_scorers()])
    data = replace(profile_of(task), has_network=False)
    return Plan(TrainingOptions.model, {}, settings, profile=data, lesson=lesson)


def profile_of(task: Task) -> DataProfile:
    """Describe a task."""
    (rows, labels), features = task.y.shape, math.prod(task.x.shape[1:])
    single, others = task.label_counts
    return DataProfile(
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
        has_wordings=bool(task.rows.wordings),
        has_tokens=bool(task.rows.tokens or task.rows.sample),
        has_network=task.folds is None and not (task.start and task.start.keeps is Keeps.BLEND),
    )


def _chosen(task: Task, options: TrainingOptions) -> Options:
    """Return the user's choices, over the options that an earlier model's weights rely on."""
    chosen: Options = {"seed": options.seed}
    if (start := task.start) and start.keeps_weights and start.run.record["model"] == options.model:
        for scorer in start.run.model.scorers:
            chosen |= scorer.shaping_options
    chosen |= options.overrides
    if isinstance(chosen.get("positive_weight"), str):
        checks.choice("positive_weight", chosen["positive_weight"], ("balanced",))
        positives, known = label_counts(task.y)
        odds = (known - positives) / np.maximum(1, positives)
        chosen["positive_weight"] = np.clip(odds, 1, _LARGEST_BALANCED_WEIGHT).tolist()
    return chosen


def _rule(data: DataProfile, options: TrainingOptions) -> DecisionRule:
    """Where every row has exactly one label, so has every prediction by default."""
    rule = options.rule
    is_open = rule.threshold == "per-label" and not (options.threshold or rule.top_k)
    if not is_open or options.targets or data.single_label_rows < _FEWEST_SINGLE_ROWS:
        return rule
    notify("Every row has exactly one label, and so will each prediction; see --threshold.")
    return replace(rule, top_k=1)


def default_plan(model: str, task: Task, overrides: Options, pinned: Mapping[str, object]) -> Plan:
    """Return the default recipe's plan for a model."""
    seed = checks.count("seed", overrides.get("seed") or 0, least=0)
    return plan_for(
        task, TrainingOptions(model=model, overrides=overrides, seed=seed, pinned=pinned)
    )
