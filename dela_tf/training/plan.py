"""What to train on a task, and how."""

import copy
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from dela_tf.metrics.decisions import DecisionRule
from dela_tf.modeling import registry
from dela_tf.modeling.base import MultiLabelModel
from dela_tf.modeling.batches import fitting_rows, input_shape
from dela_tf.modeling.label_statistics import prior_logits
from dela_tf.modeling.optimizer import FusedAdam
from dela_tf.modeling.sparse_optimizer import SparseAdam
from dela_tf.training.settings import Settings
from dela_tf.training.task import Task


@dataclass(frozen=True)
class Plan:
    """A recipe made concrete for one model and one data set.

    Attributes:
        rule: How the validation scores will be turned into a decision.
        asked_settings: The settings for gradient descent that the user chose, by name.
    """

    model: str
    model_options: dict[str, Any]
    settings: Settings
    rule: DecisionRule = field(default_factory=DecisionRule)
    asked_settings: tuple[str, ...] = ()

    def create_model(self, num_labels: int) -> MultiLabelModel:
        """Return a new, unbuilt model. A backbone is copied, so that every fit starts alike."""
        options = dict(self.model_options)
        options.pop("votes", None)  # They are counted after training.
        if isinstance(backbone := options.get("backbone"), keras.Layer):
            options["backbone"] = copy.deepcopy(backbone)
        return registry.create(self.model, num_labels, **options, dtype=self.settings.precision)

    def prepared_model(self, task: Task) -> MultiLabelModel:
        """Return a new model that is built, adapted to the task's labels and compiled."""
        model, settings = self.create_model(task.y.shape[1]), self.settings
        model.build(input_shape(task.x))
        if model.reads_training_labels:
            model.adapt(fitting_rows(task.y)[-1])
        if settings.label_prior:
            model.set_label_prior(prior_logits(task.y))
        rates = settings.learning_rate, settings.l2, settings.gate_rate
        if model.has_sparse_step:
            tables = model.sparse_tables, settings.table_rate
            model.compile(SparseAdam(*rates, *tables, global_clipnorm=settings.clip_norm))
        else:
            model.compile(FusedAdam(*rates, global_clipnorm=settings.clip_norm))
        model.optimizer.build(model.trainable_weights)
        return model

    def values(self) -> dict[str, Any]:
        """Every option and setting by name, defaults included."""
        return {**registry.options(self.model), **self.model_options, **vars(self.settings)}


def storable(values: dict[str, Any]) -> dict[str, Any]:
    """Without the objects that JSON cannot hold. A backbone is stored within the model."""
    objects = keras.Layer | np.random.RandomState
    return {name: value for name, value in values.items() if not isinstance(value, objects)}
