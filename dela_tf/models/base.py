"""What every model in the zoo shares: the forward pass, the training step and the config."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import keras
import numpy as np
import tensorflow as tf

from dela_tf import checks
from dela_tf.errors import InputError, require
from dela_tf.layers.initializers import Seeds
from dela_tf.layers.label_heads import LabelHeads
from dela_tf.layers.tensors import dense_array, densify, rows_per_batch
from dela_tf.losses import Targets, label_cross_entropy
from dela_tf.models import precision
from dela_tf.models.fitting import MultiLabelFitting

if TYPE_CHECKING:
    from keras_tuner import HyperParameters


class MultiLabelModel(MultiLabelFitting):
    """A Keras model whose `predict` gives scores of shape (rows, labels).

    A subclass supplies `build_network`, `logits` and, unless it trains on plain cross entropy,
    `training_loss`. It keeps each keyword-only argument as an attribute of the same name, from
    which the config is made. In `y`, NaN marks an unknown label, which takes no part in the loss.

    Args:
        num_labels: The number of labels.
        backbone: A Keras model or layer that turns the input into features, trained along with
            the rest. Its output is flattened.
        input_dropout: The share of features zeroed while training.
        positive_weight: How much a positive counts in the loss: one number, or one per label.
        seed: Makes initial values and random draws repeatable.
    """

    source: ClassVar[str] = ""  # The paper.
    use: ClassVar[str] = ""  # When to choose the model.
    cost: ClassVar[str] = ""
    departures: ClassVar[tuple[str, ...]] = ()  # From the source.
    scaling: ClassVar[str | None] = None  # How the method needs numbers scaled, if it minds.
    refused_options: ClassVar[tuple[str, ...]] = ()  # Those of this class that it cannot honour.
    reads_candidates: ClassVar[bool] = False  # It always allows that a given label is false.
    label_limit: ClassVar[int | None] = None
    heads: LabelHeads | None = None  # The last layer, if it is linear.

    def __init__(
        self,
        num_labels: int,
        *,
        backbone: keras.Layer | None = None,
        input_dropout: float = 0.0,
        positive_weight: float | Sequence[float] | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_labels = checks.count("num_labels", num_labels)
        usable = backbone is None or isinstance(backbone, keras.Layer)
        require(usable, "backbone", "a Keras model or layer", backbone)
        self.backbone = backbone
        self.input_dropout = checks.fraction("input_dropout", input_dropout)
        self.positive_weight = _per_label(positive_weight, num_labels)
        self.seed = checks.optional_count("seed", seed, least=0)
        self._seeds = Seeds(seed)
        self.input_seeds = keras.random.SeedGenerator(self._seeds())
        for option in self.refused_options:
            if getattr(self, option):
                raise InputError(f"{type(self).__name__} cannot use `{option}`; leave it out.")
        if self.label_limit and num_labels > self.label_limit:
            raise InputError(
                f"{num_labels:,} labels are past {type(self).__name__}'s limit of "
                f"{self.label_limit:,}; choose another model, such as dela."
            )

    # What a subclass supplies.

    def build_network(self, num_features: int) -> None:
        """Create the weights for features of shape (rows, num_features)."""
        raise NotImplementedError

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        """Predict, deterministically: (rows, features) -> (rows, labels)."""
        raise NotImplementedError

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        """The objective per row, (rows,), and logits for the training metrics, (rows, labels)."""
        logits = self.logits(features)
        return label_cross_entropy(targets, logits), logits

    @classmethod
    def recipe_options(cls, recipe: str, common: dict[str, Any], y: np.ndarray) -> dict[str, Any]:
        """The options and settings in which this model differs from the recipe's `common` ones."""
        return {}

    @classmethod
    def search_space(cls, hp: "HyperParameters", wide: bool) -> None:
        """Declare on `hp` the options and settings worth tuning, under their own names."""
        hp.Float("learning_rate", 1e-4, 1e-2, sampling="log")
        if wide:
            hp.Choice("halve_every", [0, 1, 2, 4, 8, 16])
            hp.Float("l2", 1e-5, 1e-2, sampling="log")
            hp.Float("input_dropout", 0.0, 0.6)

    @property
    def floats_per_row(self) -> int:
        """Roughly the largest activation that predicting one row needs, to size batches by."""
        return self.num_labels

    # The last layer.

    def set_label_prior(self, logits: np.ndarray) -> None:
        """Start from these logits, (labels,), if the model has output biases."""
        if self.heads is not None:
            self.heads.bias.assign(logits)

    def rescale_logits(self, scale: float, shift: float) -> None:
        """Make every logit `scale * logit + shift`, if the model's last layer is linear."""
        if self.heads is not None:
            self.heads.kernel.assign(self.heads.kernel * scale)
            self.heads.bias.assign(self.heads.bias * scale + shift)

    # The forward pass.

    def build(self, input_shape: Any) -> None:
        if self.built:  # KerasTuner builds a restored model a second time.
            return
        shape = input_shape
        if self.backbone is None:
            require(len(shape) == 2, "x", "of shape (rows, features) without a backbone", shape)
            self.input_spec = keras.InputSpec(ndim=2, axes={-1: shape[-1]})
        else:
            if not self.backbone.built:
                self.backbone(keras.KerasTensor((None, *shape[1:])))
            shape = self.backbone.compute_output_shape(shape)
            fixed = all(isinstance(size, int) for size in shape[1:])
            require(fixed, "backbone", "a model with one output of a fixed shape", shape)
        self.num_features = math.prod(shape[1:])
        self.build_network(self.num_features)
        precision.pass_policy_on(self, spared=self.backbone)

    def features(self, x: Any, training: bool | None = False) -> tf.Tensor:
        """Apply the backbone and the input dropout: -> (rows, features), sparse if `x` is."""
        if self.backbone is not None:
            x = tf.reshape(self.backbone(densify(x), training=training), (-1, self.num_features))
        shape, x = x.shape, tf.cast(x, self.compute_dtype)
        sparse = isinstance(x, tf.SparseTensor)
        if training and self.input_dropout:
            values = x.values if sparse else x
            values = keras.random.dropout(values, self.input_dropout, seed=self.input_seeds)
            x = x.with_values(values) if sparse else values
        x.set_shape(shape)  # Operations on a sparse tensor forget it.
        return x

    def call(self, inputs: Any, training: bool | None = False) -> tf.Tensor:
        return tf.sigmoid(tf.cast(self.logits(self.features(inputs, training)), tf.float32))

    def map_rows(self, function: Callable[[tf.Tensor], tf.Tensor], x: Any) -> np.ndarray:
        """`function` of the features of an array or a CSR matrix, computed in batches."""
        step = rows_per_batch(max(self.floats_per_row, math.prod(x.shape[1:])))
        batches = (tf.constant(dense_array(x[i : i + step])) for i in range(0, x.shape[0], step))
        with precision.autocast(self):
            return np.concatenate([dense_array(function(self.features(part))) for part in batches])

    def compute_output_shape(self, input_shape: Any) -> tuple:
        return None, self.num_labels

    # Training.

    def objective(
        self, x: Any, y: tf.Tensor, sample_weight: tf.Tensor | None = None, training: bool = True
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The scalar loss of one batch, and its scores (rows, labels).

        In training this is the method's stochastic objective, for use in a custom loop too.
        Otherwise it is the cross entropy of the predictions, summed over the labels.
        """
        if not self.built:
            self(x)
        keras.src.layers.input_spec.assert_input_compatibility(self.input_spec, x, self.name)
        self._check_label_shape(y.shape)
        targets = Targets.from_labels(densify(y), self.positive_weight)
        with precision.autocast(self):
            features = self.features(x, training)
            if training:
                row_losses, logits = self.training_loss(features, targets)
            else:
                logits = self.logits(features)
                row_losses = label_cross_entropy(targets, logits)
        if sample_weight is not None:
            shape = sample_weight.shape
            require(all(size == 1 for size in shape[1:]), "sample_weight", "(rows,)", shape)
            row_losses *= tf.reshape(tf.cast(sample_weight, tf.float32), (-1,))
        penalties = self.backbone.losses if self.backbone is not None else []
        loss = tf.reduce_mean(row_losses) + sum(
            tf.reduce_sum(tf.cast(penalty, tf.float32)) for penalty in penalties
        )
        return loss, tf.sigmoid(tf.cast(logits, tf.float32))

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> tf.Tensor:
        """The loss from `objective`, which makes its own predictions."""
        return self.objective(x, y, sample_weight, training)[0]

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        with tf.GradientTape() as tape:
            loss, scores = self.objective(x, y, sample_weight)
            # Replicas' gradients are summed.
            share = loss / tf.distribute.get_strategy().num_replicas_in_sync
            scaled = self.optimizer.scale_loss(share)
        weights = self.trainable_weights
        self.optimizer.apply(tape.gradient(scaled, weights), weights)
        return self._logs(loss, x, y, scores, sample_weight)

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        loss, scores = self.objective(x, y, sample_weight, training=False)
        return self._logs(loss, x, y, scores, sample_weight)

    def _logs(
        self, loss: tf.Tensor, x: Any, y: Any, scores: tf.Tensor, sample_weight: Any
    ) -> dict[str, tf.Tensor]:
        self._loss_tracker.update_state(loss, sample_weight=tf.shape(scores)[0])
        return self.compute_metrics(x, densify(y), scores, sample_weight=sample_weight)

    # Saving.

    @classmethod
    def options(cls) -> dict[str, Any]:
        """The keyword options that the model takes, with their defaults."""
        found: dict[str, Any] = {}
        for owner in cls.__mro__[: cls.__mro__.index(MultiLabelFitting)]:
            for parameter in inspect.signature(owner.__init__).parameters.values():  # type: ignore[misc]
                if parameter.kind is parameter.KEYWORD_ONLY:
                    found.setdefault(parameter.name, parameter.default)
        return {name: value for name, value in found.items() if name not in cls.refused_options}

    def get_config(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in self.options()}
        return {
            "name": self.name,
            "trainable": self.trainable,
            "dtype": keras.dtype_policies.serialize(self.dtype_policy),
            "num_labels": self.num_labels,
            **{k: list(v) if isinstance(v, tuple | list) else v for k, v in options.items()},
            "backbone": keras.saving.serialize_keras_object(self.backbone),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        backbone = keras.saving.deserialize_keras_object(config.get("backbone"))
        return cls(**{**config, "backbone": backbone})


def _per_label(weight: Any, num_labels: int) -> tuple[float, ...] | None:
    if weight is None:
        return None
    weights = [weight] * num_labels if np.ndim(weight) == 0 else list(weight)
    rule = f"one number, or {num_labels} of them"
    require(len(weights) == num_labels, "positive_weight", rule, f"{len(weights)} numbers")
    return tuple(checks.positive("positive_weight", value) for value in weights)
