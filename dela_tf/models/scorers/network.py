"""A model of the zoo as a scorer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import keras
import numpy as np
import tensorflow as tf

from dela_tf.data.matrices import Blocks
from dela_tf.layers.tensors import Block
from dela_tf.models.base import MultiLabelModel, Options
from dela_tf.models.batches import ModelInput
from dela_tf.models.epochs import loop
from dela_tf.models.epochs.loop import FitOptions, NetworkPlan
from dela_tf.models.scorers.base import Order, Scorer, register
from dela_tf.models.scorers.profile import DataProfile
from dela_tf.models.scorers.rows import Rows
from dela_tf.models.scorers.transfer import copy_weights, growing_axes
from dela_tf.support.errors import InputError, notify
from dela_tf.support.memory import release_memory

_UPDATE_STEPS, _FEWEST_UPDATE_EPOCHS = 12, 2
_SHAPING_OPTIONS = ("head_width", "shortlist", "standardise")
_LOGIT_RANGE = (-27.6, 16.1)  # Past these, a float32 score is 0 or 1.


@dataclass(frozen=True)
class _Job:
    """A training that is still to run. Keras tracks no model that lies in here."""

    plan: NetworkPlan
    fitting: FitOptions
    create: Callable[[], MultiLabelModel]


@register("network")
class NetworkScorer(Scorer[None]):
    """Trains a model of the zoo, and keeps the epoch that validates best.

    A model that does not end in a linear layer is calibrated by `scale` and `shift`.
    """

    leads, turn = True, 0
    network: MultiLabelModel

    def __init__(
        self, num_labels: int, num_features: int, network: MultiLabelModel | None = None
    ) -> None:
        super().__init__(num_labels, num_features)
        self._job: _Job | None = None
        if network is not None:
            self.network = network

    def build_weights(self) -> None:
        self.scale = self.add_weight((), "ones", trainable=False, name="scale")
        self.shift = self.add_weight((), "zeros", trainable=False, name="shift")

    @classmethod
    def of(cls, network: MultiLabelModel) -> Self:
        """Wrap a built model."""
        return cls(network.num_labels, network.num_features, network)

    @classmethod
    def suits(cls, data: DataProfile) -> bool:
        return data.has_network

    @classmethod
    def ordered(cls, rows: Rows, order: Order) -> Self:
        scorer, create = cls(rows.y.shape[1], rows.x.shape[1]), order.plan.prepared_model
        if earlier := next((each for each in order.earlier if isinstance(each, cls)), None):
            create = partial(warm_model, earlier.network, order.plan, order.earlier_features)
        scorer._job = _Job(order.plan, order.fitting, partial(create, rows))
        return scorer

    def fit(self, rows: Rows, setting: None) -> None:
        """Train once. A network that is trained already stays as it is."""
        if (job := self._job) is None:
            return
        self._job = None
        self.network, self.history = loop.trained_network(rows, job.plan, job.create, job.fitting)
        if job.plan.settings.calibrate:
            self.calibrate(rows)
        del job
        if self.network.has_sparse_step:
            release_memory()  # The compiled model had large tables.

    def calibrate(self, rows: Rows) -> None:
        """Fit `scale` and `shift` on the validation rows, if the model could not absorb them."""
        if rows.validation is not None and self.network.heads is None:
            self.set_scale(*loop.best_scale(self.network, rows.validation))

    def set_scale(self, scale: float, shift: float) -> None:
        """Set `scale` and `shift`."""
        self.scale.assign(scale)
        self.shift.assign(shift)

    def logits(self, features: Block) -> tf.Tensor:
        logits = self.network.predicted_logits(features)
        return logits if self.network.heads else logits * self.scale.value + self.shift.value

    def predicted(self, x: Blocks) -> np.ndarray:
        return super().predicted(x).clip(*_LOGIT_RANGE)

    @property
    def floats_per_row(self) -> int:
        return self.network.floats_per_row

    def takes_sparse_batches(self, x: ModelInput) -> bool:
        return self.network.takes_sparse_batches(x)

    @property
    def learns_by_steps(self) -> bool:
        return not self.network.fits_by_solver

    @property
    def shaping_options(self) -> Options:
        config = self.network.get_config()
        return {name: config[name] for name in _SHAPING_OPTIONS if name in config}

    def select_labels(self, labels: np.ndarray) -> Self:
        old = self.network

        def sized(count: int) -> MultiLabelModel:
            config = {**old.get_config(), "num_labels": count}
            config |= {name: None for name in ("positive_weight", "votes") if name in config}
            config |= {"direct_share": 0.0} if "direct_share" in config else {}
            (model := type(old).from_config(config)).build_from_config(old.get_build_config())
            return model

        new = sized(len(labels))
        if self.learns_by_steps:
            axes = growing_axes(_trained_weights(new), _trained_weights(sized(len(labels) + 1)))
            copy_weights(_trained_weights(old), _trained_weights(new), axes, labels, old.num_labels)
        return self._like(new)

    def warm_start(self, features: np.ndarray) -> Self:
        old = self.network
        new = type(old).from_config(old.get_config())
        if np.array_equal(features, np.arange(len(features))):
            new.build_from_config(old.get_build_config())
            new.set_weights(old.get_weights())
        else:
            new.build((None, len(features)))
            axes = _feature_axes(new, lambda model: model.weights)
            copy_weights(old.weights, new.weights, axes, features, old.num_features)
        return self._like(new)

    def _like(self, network: MultiLabelModel) -> Self:
        network.jit_compile = False
        (scorer := self.of(network)).set_scale(self.scale.numpy(), self.shift.numpy())
        return scorer

    def updater(self, plan: NetworkPlan) -> Callable[[Rows], None]:
        """Compile one copy of the network, which then trains for every fold."""
        trainee = self.warm_start(np.arange(self.num_features)).network
        plan = replace(plan, settings=replace(plan.settings, l2=0.0))
        plan.compile(trainee)
        fresh = [variable.numpy() for variable in trainee.optimizer.variables]

        def update(rows: Rows) -> None:
            trainee.set_weights(self.network.get_weights())
            trainee.optimizer.set_weights(fresh)
            size = min(plan.settings.batch_size, len(rows.y))
            epochs = max(
                _FEWEST_UPDATE_EPOCHS, round(_UPDATE_STEPS / math.ceil(len(rows.y) / size))
            )
            given = {"sample_weight": rows.weights, "batch_size": size, "epochs": epochs}
            trainee.fit(rows.x, rows.y, **given, verbose=0)
            pairs = zip(self.network.trainable_weights, trainee.trainable_weights, strict=True)
            for own, trained in pairs:
                own.assign(trained)

        return update

    def get_config(self) -> dict[str, object]:
        network = keras.saving.serialize_keras_object(self.network)
        return {**super().get_config(), "network": network}

    @classmethod
    def from_config(cls, config: dict[str, object]) -> Self:
        return cls.of(built_network(config["network"]))


def built_network(stored: object) -> MultiLabelModel:
    """Restore a serialised model and build it, which Keras 3.16 would leave until later."""
    network = keras.saving.deserialize_keras_object(stored)
    if not network.built and isinstance(stored, dict):
        network.build_from_config(stored["build_config"])
    return network


def warm_model(
    earlier: MultiLabelModel, plan: NetworkPlan, features: np.ndarray, rows: Rows
) -> MultiLabelModel:
    """Return a prepared model with the earlier weights. Labels that are new start afresh.

    `features` gives each feature's position in the earlier model, or -1; (features,).
    """
    model = plan.prepared_model(rows)
    if model.fits_by_solver:
        notify(
            f"{plan.model} is fitted by a solver, so only the earlier encoders and labels carry "
            "over."
        )
        return model
    new, old = _trained_weights(model), _trained_weights(earlier)
    alike = type(model) is type(earlier) and len(new) == len(old)
    axes = _feature_axes(model, _trained_weights) if alike else []
    if alike and model.num_labels == earlier.num_labels:
        for weight, source, own in zip(new, old, axes, strict=True):
            alike &= set(np.flatnonzero(np.subtract(weight.shape, source.shape))) <= set(own)
    if not alike:
        raise InputError(
            "The earlier RUN has another model, or one of another size; leave out --model and the "
            "sizes in --set, or train without --from."
        )
    copy_weights(old, new, axes, features, earlier.num_features)
    return model


def _feature_axes(
    model: MultiLabelModel, weights_of: Callable[[MultiLabelModel], list[keras.Variable]]
) -> list[list[int]]:
    """Find the axes of each weight that run over the features, by building two narrow copies."""
    if model.backbone is not None:
        return [[] for _ in weights_of(model)]
    probes = [type(model).from_config(model.get_config()) for _ in range(2)]
    for width, probe in enumerate(probes, 2):
        probe.build((None, width))
    return growing_axes(*map(weights_of, probes))


def _trained_weights(model: MultiLabelModel) -> list[keras.Variable]:
    """Return the weights that gradient descent has trained."""
    direct = {id(weight) for weight in model.direct.weights} if model.direct else set()
    return [weight for weight in model.trainable_weights if id(weight) not in direct]
