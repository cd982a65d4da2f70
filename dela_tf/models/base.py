"""What every model in the zoo shares: the forward pass, the training step and the config."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from dela_tf import internals
from dela_tf.data.matrices import Matrix, dense_array
from dela_tf.data.trainable import AnyLabels
from dela_tf.layers.dense import Seeds
from dela_tf.layers.heads import LabelHeads
from dela_tf.layers.sparse import FeatureVotes
from dela_tf.layers.tensors import Block, densify
from dela_tf.losses import Targets, label_cross_entropy
from dela_tf.models.batches import Batch, ModelInput, Shape, tensor_batches
from dela_tf.models.fitting import MultiLabelFitting
from dela_tf.support import checks
from dela_tf.support.errors import InputError, listing, require

if TYPE_CHECKING:
    from keras_tuner import HyperParameters

SearchSpace: TypeAlias = "HyperParameters"  # KerasTuner is slow to import.
Options: TypeAlias = dict[str, Any]  # Each option has a type of its own, checked where it is used.


def pass_policy_on(layer: keras.Layer, spared: Sequence[keras.Layer]) -> None:
    """Give a layer's policy to all within it, but for `spared` and any that `needs_float32`."""
    for inner in internals.direct_sublayers(layer):
        if not any(inner is other for other in spared):
            if not getattr(inner, "needs_float32", False):
                inner.dtype_policy = layer.dtype_policy
            pass_policy_on(inner, spared)


def autocast(model: keras.Model) -> AbstractContextManager:
    """Read weights in the compute type, as Keras arranges within `call` but nowhere else."""
    if model.compute_dtype == model.variable_dtype:
        return nullcontext()
    return internals.autocast_scope(model.compute_dtype)


class MultiLabelModel(MultiLabelFitting):
    """A Keras model whose `predict` gives scores of shape (rows, labels).

    A subclass supplies `build_network`, `logits` and, unless it trains on plain cross entropy,
    `training_loss`. It keeps each keyword-only argument as an attribute of the same name, from
    which the config is made. In `y`, NaN marks an unknown label, which takes no part in the loss.

    Args:
        num_labels: The number of labels.
        backbone: A Keras model or layer that turns the input into features, trained along with
            the rest. Its output is flattened.
        front_ends: For input that is a dict of blocks, the layers that some of them pass through,
            by the block's name. They are trained too. Blocks are joined in order of name.
        input_dropout: The share of features zeroed while training.
        direct_share: The share of each logit that comes from a linear layer on the features,
            which is trained on its own cross entropy. 0 leaves that layer out.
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
    feature_votes: FeatureVotes | None = None

    def __init__(
        self,
        num_labels: int,
        *,
        backbone: keras.Layer | None = None,
        front_ends: Mapping[str, keras.Layer] | None = None,
        input_dropout: float = 0.0,
        direct_share: float = 0.0,
        positive_weight: float | Sequence[float] | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_labels = checks.count("num_labels", num_labels)
        usable = backbone is None or isinstance(backbone, keras.Layer)
        require(usable, "backbone", "a Keras model or layer", backbone)
        self.backbone = backbone
        require(not (backbone and front_ends), "front_ends", "left out with a backbone", "both")
        self.front_ends = dict(front_ends) if front_ends else None
        self.input_dropout = checks.fraction("input_dropout", input_dropout)
        self.positive_weight = _per_label(positive_weight, num_labels)
        self.seed = checks.optional_count("seed", seed, least=0)
        self._seeds = Seeds(seed)
        self.input_seeds = keras.random.SeedGenerator(self._seeds())
        self.direct_share = checks.fraction("direct_share", direct_share)
        self.direct = LabelHeads(num_labels, self.seed, name="direct") if direct_share else None
        for option in self._all_refused_options():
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

    def sparse_row_losses(self, features: Block, y: Block) -> tf.Tensor:
        """Estimate the objective per row, (rows,), in a model that `has_sparse_step`."""
        raise NotImplementedError

    @property
    def sparse_tables(self) -> list[keras.Variable]:
        """The weights of which such a step reads only some rows."""
        return []

    def training_logits(self, features: tf.Tensor) -> tf.Tensor:
        """Return logits (rows, labels) for training inside another model, which has the loss.

        Whatever the objective adds to the cross entropy must go to `add_loss`. A model whose
        objective cannot be written that way refuses.
        """
        if type(self).training_loss is not MultiLabelModel.training_loss:
            raise self._cannot_nest("its objective")
        return self.logits(features)

    def _cannot_nest(self, what: str) -> InputError:
        return InputError(
            f"{type(self).__name__} cannot train inside another model, because {what} needs the "
            "labels. Give it the layers before it as `backbone` and call its own `fit`, use its "
            "`objective` in a custom loop, or set `trainable = False`."
        )

    @classmethod
    def recipe_options(cls, recipe: str, common: Options, y: AnyLabels) -> Options:
        """The options and settings in which this model differs from the recipe's `common` ones."""
        return {}

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        """Declare on `hp` the options and settings worth tuning, under their own names."""
        hp.Float("learning_rate", 1e-4, 1e-2, sampling="log")
        if wide:
            hp.Choice("halve_every", [0, 1, 2, 4, 8, 16])
            hp.Float("l2", 1e-5, 1e-2, sampling="log")
            hp.Float("input_dropout", 0.0, 0.6)

    # The last layer.

    def set_label_prior(self, logits: np.ndarray) -> None:
        """Start from these logits, (labels,), if the model has output biases."""
        for heads in filter(None, (self.heads, self.direct)):
            heads.bias.assign(logits)

    def rescale_logits(self, scale: float, shift: float | np.ndarray) -> None:
        """Make every logit `scale * logit + shift`, if the model's last layer is linear."""
        for heads in filter(None, (self.heads, self.direct)) if self.heads else ():
            heads.kernel.assign(heads.kernel * scale)
            heads.bias.assign(heads.bias * scale + shift)

    # The forward pass.

    @property
    def _input_layers(self) -> list[keras.Layer]:
        return [self.backbone] if self.backbone else list((self.front_ends or {}).values())

    def build(self, input_shape: Shape | dict[str, Shape]) -> None:
        if self.built:  # KerasTuner builds a restored model a second time.
            return
        fronts = self.front_ends or {}
        names = input_shape.keys() if isinstance(input_shape, dict) else set()
        require(fronts.keys() <= names, "x", f"a dict with the blocks {listing(fronts)}", names)
        if isinstance(input_shape, dict) and self.backbone is None:
            widths = [_width(shape, fronts.get(name)) for name, shape in input_shape.items()]
        else:
            widths = [_width(input_shape, self.backbone)]
            if self.backbone is None:
                self.input_spec = keras.InputSpec(ndim=2, axes={-1: widths[0]})
        self.num_features = sum(widths)
        self.build_network(self.num_features)
        if self.direct is not None:
            self.direct.build((None, self.num_features))
        pass_policy_on(self, spared=self._input_layers)

    def _check_width(self, x: Batch | Matrix) -> None:
        if self.input_spec is not None:
            shape = tuple(getattr(x, "shape", ()))
            require(shape[1:] == (self.num_features,), "x", f"(rows, {self.num_features})", shape)

    def features(
        self, x: Batch, training: bool | None = False, sides: list[tf.Tensor] | None = None
    ) -> Block:
        """Apply the backbone or the front ends, and then input dropout: (rows, features).

        The result is sparse if `x` is, or if it is a dict of sparse blocks. A front end may
        return logits of its own beside its block, which are appended to `sides`.
        """
        if self.backbone is not None:
            x = tf.reshape(self.backbone(densify(x), training=training), (-1, self.num_features))
        elif isinstance(x, dict):
            x = self._joined(x, training, [] if sides is None else sides)
        shape, x = x.shape, tf.cast(x, self.compute_dtype)
        sparse = isinstance(x, tf.SparseTensor)
        if training and self.input_dropout:
            values = x.values if sparse else x
            values = keras.random.dropout(values, self.input_dropout, seed=self.input_seeds)
            x = x.with_values(values) if sparse else values
        x.set_shape(shape)  # Operations on a sparse tensor forget it.
        return x

    def _joined(
        self, blocks: dict[str, Block], training: bool | None, sides: list[tf.Tensor]
    ) -> Block:
        parts = []
        for name, block in sorted(blocks.items()):
            if front := (self.front_ends or {}).get(name):
                block = front(densify(block), training=training)
                if isinstance(block, tuple):
                    block, logits = block
                    sides.append(logits)
                block = tf.reshape(block, (-1, math.prod(block.shape[1:])))
            parts.append(tf.cast(block, self.compute_dtype))
        sparse = all(isinstance(part, tf.SparseTensor) for part in parts)
        joined = tf.sparse.concat(1, parts) if sparse else tf.concat(densify(parts), axis=1)
        joined.set_shape((None, self.num_features))
        return joined

    def call(self, inputs: Batch, training: bool | None = False) -> tf.Tensor:
        learning = training and self.trainable and not self.fits_by_solver
        if learning and self.positive_weight is not None:
            raise self._cannot_nest("`positive_weight`")
        features = self.features(inputs, training)
        logits = self.training_logits(features) if learning else self.logits(features)
        return tf.sigmoid(self._with_direct(logits, features))

    def predicted_logits(self, inputs: Batch) -> tf.Tensor:
        """Return the logits of the predictions, (rows, labels), as a blend adds them up."""
        features = self.features(inputs)
        return self._with_direct(self.logits(features), features)

    def _with_direct(self, logits: tf.Tensor, features: Block) -> tf.Tensor:
        """Mix in the direct path's logits, if there is one. The result is float32."""
        logits = tf.cast(logits, tf.float32)
        if self.direct is None:
            return logits
        return logits + self.direct_share * (tf.cast(self.direct(features), tf.float32) - logits)

    def map_rows(self, function: Callable[[Block], tf.Tensor], x: ModelInput) -> np.ndarray:
        """Compute `function` of the features of all rows of `x`, in batches."""
        with autocast(self):
            batches = tensor_batches(x, self.floats_per_row, keep_sparse=False)
            return np.concatenate([dense_array(function(self.features(b))) for b in batches])

    def compute_output_shape(self, input_shape: Shape | dict[str, Shape]) -> Shape:
        return None, self.num_labels

    # Training.

    def objective(
        self, x: Batch, y: tf.Tensor, sample_weight: tf.Tensor | None = None, training: bool = True
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The scalar loss of one batch, and its scores (rows, labels).

        In training this is the method's stochastic objective, for use in a custom loop too.
        Otherwise it is the cross entropy of the predictions, summed over the labels.
        """
        if not self.built:
            self(x)
        self._check_width(x)
        self._check_label_shape(y.shape)
        targets = Targets.from_labels(densify(y), self.positive_weight)
        with autocast(self):
            sides: list[tf.Tensor] = []
            features = self.features(x, training, sides)
            if training:
                row_losses, logits = self.training_loss(features, targets)
                if sides:
                    row_losses += label_cross_entropy(targets, sum(sides))
                if self.direct is not None:
                    row_losses += label_cross_entropy(targets, self.direct(features))
            else:
                logits = self._with_direct(self.logits(features), features)
                row_losses = label_cross_entropy(targets, logits)
        return self._batch_loss(row_losses, sample_weight), tf.sigmoid(tf.cast(logits, tf.float32))

    def _sparse_objective(
        self, x: Batch, y: Block, sample_weight: tf.Tensor | None
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """Like `objective` in training, but only compiled metrics get the scores of all labels."""
        if not self.built:
            self(x)
        self._check_width(x)
        self._check_label_shape(y.shape)
        with autocast(self):
            row_losses = self.sparse_row_losses(self.features(x, training=True), y)
        return self._batch_loss(row_losses, sample_weight), self(x) if self._has_metrics else None

    def _batch_loss(self, row_losses: tf.Tensor, sample_weight: tf.Tensor | None) -> tf.Tensor:
        if sample_weight is not None:
            shape = sample_weight.shape
            require(all(size == 1 for size in shape[1:]), "sample_weight", "(rows,)", shape)
            row_losses *= tf.reshape(tf.cast(sample_weight, tf.float32), (-1,))
        penalties = [penalty for layer in self._input_layers for penalty in layer.losses]
        return tf.reduce_mean(row_losses) + sum(
            tf.reduce_sum(tf.cast(penalty, tf.float32)) for penalty in penalties
        )

    def compute_loss(
        self,
        x: Batch | None = None,
        y: Block | None = None,
        y_pred: tf.Tensor | None = None,
        sample_weight: tf.Tensor | None = None,
        training: bool = True,
    ) -> tf.Tensor:
        """The loss from `objective`, which makes its own predictions."""
        return self.objective(x, y, sample_weight, training)[0]

    def train_step(self, data: tuple[Batch, ...]) -> dict[str, tf.Tensor]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        with tf.GradientTape() as tape:
            objective = self._sparse_objective if self.has_sparse_step else self.objective
            loss, scores = objective(x, y, sample_weight)
            # Replicas' gradients are summed.
            share = loss / tf.distribute.get_strategy().num_replicas_in_sync
            scaled = self.optimizer.scale_loss(share)
        weights = self.trainable_weights
        self.optimizer.apply(tape.gradient(scaled, weights), weights)
        return self._logs(loss, x, y, scores, sample_weight)

    def test_step(self, data: tuple[Batch, ...]) -> dict[str, tf.Tensor]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        loss, scores = self.objective(x, y, sample_weight, training=False)
        return self._logs(loss, x, y, scores, sample_weight)

    def _logs(
        self,
        loss: tf.Tensor,
        x: Batch,
        y: Block,
        scores: tf.Tensor | None,
        sample_weight: tf.Tensor | None,
    ) -> dict[str, tf.Tensor]:
        tracker = next(metric for metric in self.metrics if metric.name == "loss")
        tracker.update_state(loss, sample_weight=tf.shape(y)[0])
        if scores is None:
            return {"loss": tracker.result()}
        return self.compute_metrics(x, densify(y), scores, sample_weight=sample_weight)

    # Saving.

    def copy_weights_from(self, other: "MultiLabelModel") -> None:
        """Take the weights of a like model, but for front ends and for layers that either lacks."""

        def shared(model: MultiLabelModel) -> list[keras.Variable]:
            optional = ("direct", "feature_votes")
            lacking = (n for n in optional if not all(getattr(m, n) for m in (self, other)))
            spared = [getattr(model, name) for name in lacking]
            spared += (model.front_ends or {}).values()
            left = {id(weight) for layer in filter(None, spared) for weight in layer.weights}
            return [weight for weight in model.weights if id(weight) not in left]

        for weight, value in zip(shared(self), shared(other), strict=True):
            weight.assign(value.numpy())

    @classmethod
    def options(cls) -> Options:
        """The keyword options that the model takes, with their defaults."""
        found: Options = {}
        for owner in cls.__mro__[: cls.__mro__.index(MultiLabelFitting)]:
            for parameter in inspect.signature(owner.__init__).parameters.values():  # type: ignore[misc]
                if parameter.kind is parameter.KEYWORD_ONLY:
                    found.setdefault(parameter.name, parameter.default)
        return {
            name: value for name, value in found.items() if name not in cls._all_refused_options()
        }

    @classmethod
    def _all_refused_options(cls) -> tuple[str, ...]:
        return cls.refused_options + ("front_ends", "direct_share") * (
            "backbone" in cls.refused_options
        )

    def get_config(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in self.options()}
        return {
            "name": self.name,
            "trainable": self.trainable,
            "dtype": keras.dtype_policies.serialize(self.dtype_policy),
            "num_labels": self.num_labels,
            **{k: list(v) if isinstance(v, tuple | list) else v for k, v in options.items()},
            "backbone": keras.saving.serialize_keras_object(self.backbone),
            "front_ends": keras.saving.serialize_keras_object(dict(self.front_ends or {})),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        def layer(given: object) -> keras.Layer | None:
            is_made = isinstance(given, keras.Layer)
            return given if is_made else keras.saving.deserialize_keras_object(given)

        fronts = {name: layer(given) for name, given in (config.get("front_ends") or {}).items()}
        return cls(**{**config, "backbone": layer(config.get("backbone")), "front_ends": fronts})


def _width(shape: Shape | dict[str, Shape], layer: keras.Layer | None) -> int:
    """Return how many features an input of `shape` gives, after any `layer`, which gets built."""
    if layer is None:
        require(len(shape) == 2, "x", "of shape (rows, features) without a backbone", shape)
    else:
        if not layer.built:
            layer(
                keras.tree.map_shape_structure(lambda s: keras.KerasTensor((None, *s[1:])), shape)
            )
        shape = layer.compute_output_shape(shape)
    _, *sizes = shape
    fixed = [size for size in sizes if isinstance(size, int)]
    require(fixed == sizes, "backbone", "a model with one output of a fixed shape", shape)
    return math.prod(fixed)


def _per_label(weight: ArrayLike | None, num_labels: int) -> tuple[float, ...] | None:
    if weight is None:
        return None
    weights = [weight] * num_labels if np.ndim(weight) == 0 else np.asarray(weight, object).tolist()
    rule = f"one number, or {num_labels} of them"
    require(len(weights) == num_labels, "positive_weight", rule, f"{len(weights)} numbers")
    return tuple(checks.positive("positive_weight", value) for value in weights)
