"""Any zoo model as a KerasTuner hypermodel, and the options that a search varies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, TypeAlias

import keras
import keras_tuner
import numpy as np
import tensorflow as tf

from dela_tf import metrics
from dela_tf.classifier import Classifier
from dela_tf.data import Dataset
from dela_tf.data.matrices import Matrix
from dela_tf.experiments.copies import with_options
from dela_tf.models import MultiLabelModel, registry
from dela_tf.models.batches import all_rows, leading_rows
from dela_tf.models.epochs.callbacks import Logs
from dela_tf.models.epochs.loop import FitOptions
from dela_tf.models.epochs.validation import validation_scores
from dela_tf.models.fitting import split_tail
from dela_tf.support.errors import InputError, require
from dela_tf.training import DivergedError, recipes
from dela_tf.training.plan import Plan
from dela_tf.training.task import Task
from dela_tf.training.train import train

Options: TypeAlias = dict[str, object]
Given: TypeAlias = Matrix | tf.data.Dataset
_OF_KERAS = ("steps_per_epoch", "shuffle", "class_weight", "validation_batch_size")


def search_space(
    model: str, wide: bool, defaults: Mapping[str, object], fixed: Sequence[str] = ()
) -> keras_tuner.HyperParameters:
    """The model's space, centred on the recipe.

    Args:
        model: Its name.
        wide: Whether to search more than the few options that matter most.
        defaults: The recipe's values. The nearest in the space become its defaults. With a
            `fine_tune_rate` among them, that is searched too.
        fixed: Options to leave out, because the user has set them.
    """
    declared = keras_tuner.HyperParameters()
    registry.get(model).search_space(declared, wide)
    if isinstance(rate := defaults.get("fine_tune_rate"), float):
        declared.Float("fine_tune_rate", rate / 10, rate * 10, sampling="log")
    space = keras_tuner.HyperParameters()
    for parameter in declared.space:
        if parameter.name not in fixed:
            config, value = parameter.get_config(), defaults[parameter.name]
            if "values" in config:
                config["default"] = value if value in config["values"] else parameter.default
            elif "min_value" in config and isinstance(value, int | float):
                config["default"] = min(max(value, config["min_value"]), config["max_value"])
            elif value is not None:
                config["default"] = value
            space.merge([type(parameter).from_config(config)])
    return space


def objective_for(metric: str) -> keras_tuner.Objective:
    """One of `dela_tf.metrics` on validation data, with its direction."""
    return keras_tuner.Objective(f"val_{metric}", metrics.direction(metric))


class _ValidationLoss(keras.callbacks.Callback):
    """Logs the model's own loss on validation data as `val_loss`, for the callbacks after it."""

    def __init__(self, data: tuple[Matrix, ...] | tf.data.Dataset | None, batch_size: int) -> None:
        super().__init__()
        names = ("x", "y", "sample_weight")
        self._given = (
            dict(zip(names, data, strict=False), batch_size=batch_size)
            if isinstance(data, tuple | list)
            else {"x": data}
        )

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if logs is not None and "val_loss" not in logs:
            logs["val_loss"] = self.model.evaluate(**self._given, verbose=0, return_dict=True)[
                "loss"
            ]


class HyperModel(keras_tuner.HyperModel):
    """For the stock `RandomSearch`, `Hyperband`, `BayesianOptimization` and `GridSearch`.

    Args:
        model: A name from `dela_tf.models.names()`.
        x, y: The training features, ready for the model (an array or a CSR matrix), and labels.
            The recipe reads their shape, sparsity and label frequencies. Of a `tf.data.Dataset` of
            (x, y) batches, given as `x`, it reads the first 100,000 rows.
        objective: The metric to optimise, or "loss". Pass `self.objective` on to the tuner.
        recipe: Supplies what is not searched.
        wide: Search decay, L2, dropout and latent width too.
        options: Settings and model options to hold fixed.

    Example:
        hypermodel = HyperModel("dela", x, y)
        tuner = keras_tuner.RandomSearch(hypermodel, hypermodel.objective, max_trials=20)
        tuner.search(x, y, validation_data=(x_val, y_val))
    """

    _batches: tf.data.Dataset | None = None

    def __init__(
        self,
        model: str,
        x: Given,
        y: Matrix | None = None,
        *,
        objective: str = "average_precision",
        recipe: str = "default",
        wide: bool = False,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        classifier = Classifier(model, recipe=recipe, options=dict(options or {}))
        if isinstance(x, tf.data.Dataset):
            self._batches, (x, y) = x, leading_rows(x)
        if y is None:
            raise InputError("`y` is needed, unless `x` is a `tf.data.Dataset` of (x, y) batches.")
        self._start(classifier, {}, Task.of_features(x, y, None), objective, wide)

    def _start(
        self, classifier: Classifier, fixed: Options, task: Task, objective: str, wide: bool
    ) -> None:
        super().__init__(name=classifier.model)
        self._task = task
        self.objective = (
            keras_tuner.Objective("val_loss", "min")
            if objective == "loss"
            else objective_for(objective)
        )
        monitor = {} if objective == "loss" else {"monitor": objective}
        options = {**monitor, **fixed, **classifier.training_options().overrides}
        self._classifier = with_options(classifier, options)
        defaults = self._classifier.plan(task).values()
        self._space = search_space(classifier.model, wide, defaults, list(options))

    @classmethod
    def of(
        cls,
        classifier: Classifier,
        data: Dataset,
        *,
        validation: Dataset | None = None,
        objective: str = "average_precision",
        wide: bool = False,
    ) -> Self:
        """Search on pictures, text or a table, which `classifier` splits and encodes once.

        `tuner.search()` then needs no arguments, and `classifier_for` gives the result.
        """
        if classifier.fine_tune:
            raise InputError(
                "The stock tuners search on frozen encoders; fine-tune afterwards, or use `tune`."
            )
        task = classifier.prepare(data, validation_data=validation)
        made = cls.__new__(cls)
        seed = classifier.plan(task).values()["seed"]
        made._start(classifier, {"seed": seed}, task, objective, wide)
        return made

    def classifier_for(self, hp: keras_tuner.HyperParameters) -> Classifier:
        """Return an unfitted classifier with these hyperparameters."""
        return with_options(self._classifier, self._chosen(hp))

    def _chosen(self, hp: keras_tuner.HyperParameters) -> dict[str, object]:
        names = recipes.option_names(self.name)
        return {name: value for name, value in hp.values.items() if name in names}

    def _plan(self, hp: keras_tuner.HyperParameters, **more: Any) -> Plan:
        hp.merge(self._space, overwrite=False)
        classifier = self.classifier_for(hp)
        own = {name: more.pop(name) for name in list(more) if name in classifier.get_params()}
        return with_options(classifier.set_params(**own), more).plan(self._task)

    def build(self, hp: keras_tuner.HyperParameters) -> MultiLabelModel:
        """Return a built and compiled model, whose `evaluate` gives its average precision too."""
        model = self._plan(hp).prepared_model(self._task)
        if not model.has_sparse_step:  # There a metric would score every label at each step.
            model.compile(model.optimizer, metrics=["average_precision"])
        return model

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: MultiLabelModel,
        x: Given | None = None,
        y: Matrix | None = None,
        *,
        validation_data: tuple[Matrix, ...] | tf.data.Dataset | None = None,
        validation_split: float = 0.0,
        sample_weight: np.ndarray | None = None,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        initial_epoch: int = 0,
        verbose: Any = 0,
        **settings: Any,
    ) -> keras.callbacks.History | dict[str, float]:
        """Train by the recipe, and log `val_loss` too.

        It takes the arguments of `model.fit`. Any others are `Settings`.
        """
        passed = {name: settings.pop(name) for name in _OF_KERAS if name in settings}
        steps, settings = (
            settings.pop("validation_steps", None),
            {k: v for k, v in settings.items() if v is not None},
        )
        if validation_split and validation_data is None:
            require(y is not None, "validation_split", "left out with a dataset", validation_split)
            (x, y, sample_weight), validation_data = split_tail(
                (x, y, sample_weight), validation_split
            )
        task, held = self._task, validation_data
        if isinstance(held, tf.data.Dataset):
            if steps is None and held.cardinality() == tf.data.INFINITE_CARDINALITY:
                raise InputError("The validation data never ends; give `validation_steps`.")
            validation_data = all_rows(held := held.take(steps or -1))
        if validation_data is not None:
            given = (task.x, task.y) if x is None or isinstance(x, tf.data.Dataset) else (x, y)
            task = Task.of_features(
                given[0], given[1], (validation_data[0], validation_data[1]), sample_weight
            )
        elif task.validation is None or x is not None:
            raise InputError("A search needs `validation_data` to score its trials on.")
        plan = self._plan(hp, **settings)
        plan = replace(plan, asked_settings=())  # Tuners set epochs for every model.
        if isinstance(batches := self._batches if x is None else x, tf.data.Dataset):
            passed |= {"x": batches, "y": None, "sample_weight": None, "batch_size": None}
            plan = plan.without_companions()  # They need all rows at once.
        loss = _ValidationLoss(task.validation if held is None else held, plan.settings.batch_size)
        fitting = FitOptions(
            [loss, *callbacks], keras_arguments=passed, model=model, initial_epoch=initial_epoch
        )
        try:
            run = train(task, plan, fitting)
        except DivergedError as error:
            raise keras_tuner.errors.FailedTrialError(str(error)) from None
        name = self.objective.name.removeprefix("val_")
        if not plan.companions or name == "loss":
            return model.history
        # What counts is the whole model that `classifier_for` will train, and not its network.
        recorded = run.record["validation_metrics"]
        assert task.held is not None
        scores = recorded if name in recorded else validation_scores(run.model, task.held, [name])
        return {
            self.objective.name: scores[name],
            "val_loss": min(run.record["history"]["val_loss"]),
        }
