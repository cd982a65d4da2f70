"""The settings of a training, each of which a user can override by name."""

from collections.abc import Sequence
from dataclasses import dataclass

import keras
import numpy as np

from dela_tf import metrics
from dela_tf.models.base import Options
from dela_tf.support import checks

_PRECISIONS = ("float32", "mixed_bfloat16", "mixed_float16")


@dataclass(frozen=True)
class Settings:
    """How to train. A recipe fills these in, and each can be overridden by name.

    Attributes:
        learning_rate: Adam's initial rate.
        batch_size: Rows per step.
        epochs: The most passes over the data.
        patience: Stop after this many epochs without a better validation score. None never stops.
        monitor: The validation metric that picks the best epoch.
        l2: Added to the gradient, times each weight.
        clip_norm: The longest that a step's whole gradient may be. None sets no limit.
        halve_every: Halve the rate after every so many epochs. 0 never does.
        warmup_epochs: Raise the rate linearly over this many epochs.
        gate_rate: Multiplies the rate of the weights behind the gates.
        averaging: The momentum, per step, of a moving average of the weights, which is what gets
            validated and kept. 0 turns it off.
        label_prior: Start each output bias at the logit of its label's frequency.
        calibrate: Fit one scale and one shift of all logits on the validation rows.
        companions: The scorers to fit after the network, and to blend in by as much as held-out
            rows favour: "linear", "votes", "names",
            "counted names" and "pooling". None lets the model stand alone.
        direct_path: Whether "linear", a logistic regression on the same features, is among them.
        votes: For how many labels each feature votes. None leaves "votes" out.
        precision: "float32", "mixed_bfloat16" or "mixed_float16". The weights, the loss and the
            finished model are float32 under all three.
        fine_tune_rate: The highest rate of the pretrained weights under `fine_tune`. By default,
            it depends on the kind of column.
        fine_tune_epochs: The passes over the data under `fine_tune`. By default, as many as
            make about 400 steps, within 3 to 10.
        fine_tune_batch_size: Rows per step under `fine_tune`.
        fine_tune_precision: A `precision`, or "auto" for bfloat16 where the processor has it.
        table_rate: With a `shortlist`, it multiplies the rate of the weights that have a row for
            each feature or label.
    """

    learning_rate: float = 1e-3
    batch_size: int = 128
    epochs: int = 50
    patience: int | None = None
    monitor: str = "average_precision"
    l2: float = 0.0
    clip_norm: float | None = None
    halve_every: int = 0
    warmup_epochs: int = 0
    gate_rate: float = 1.0
    averaging: float = 0.0
    label_prior: bool = False
    calibrate: bool = False
    precision: str = "float32"
    direct_path: bool = False
    fine_tune_rate: float | None = None
    fine_tune_epochs: int | None = None
    fine_tune_batch_size: int = 32
    fine_tune_precision: str = "auto"
    table_rate: float = 12.0
    companions: Sequence[str] | None = None
    votes: int | None = None

    def __post_init__(self) -> None:
        checks.positive("learning_rate", self.learning_rate)
        checks.count("batch_size", self.batch_size)
        checks.count("epochs", self.epochs)
        checks.optional_count("patience", self.patience)
        metrics.direction(self.monitor)
        checks.non_negative("l2", self.l2)
        if self.clip_norm is not None:
            checks.positive("clip_norm", self.clip_norm)
        checks.count("halve_every", self.halve_every, least=0)
        checks.count("warmup_epochs", self.warmup_epochs, least=0)
        checks.non_negative("gate_rate", self.gate_rate)
        checks.positive("table_rate", self.table_rate)
        checks.optional_count("votes", self.votes)
        checks.fraction("averaging", self.averaging)
        checks.choice("precision", self.precision, _PRECISIONS)
        if self.fine_tune_rate is not None:
            checks.positive("fine_tune_rate", self.fine_tune_rate)
        checks.optional_count("fine_tune_epochs", self.fine_tune_epochs)
        checks.count("fine_tune_batch_size", self.fine_tune_batch_size)
        checks.choice("fine_tune_precision", self.fine_tune_precision, ("auto", *_PRECISIONS))
        for name in ("label_prior", "calibrate", "direct_path"):
            checks.flag(name, getattr(self, name))

    def rate_at(self, epoch: int) -> float:
        """The learning rate of an epoch, counted from 0."""
        if epoch < self.warmup_epochs:
            return self.learning_rate * (epoch + 1) / (self.warmup_epochs + 1)
        halvings = (epoch - self.warmup_epochs) // self.halve_every if self.halve_every else 0
        return self.learning_rate / 2**halvings


def storable(values: Options) -> Options:
    """Drop the objects that JSON cannot hold. A backbone is stored within the model."""
    objects = keras.Layer | np.random.RandomState
    return {name: value for name, value in values.items() if not isinstance(value, objects)}
