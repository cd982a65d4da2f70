"""Any zoo model as a KerasTuner hypermodel, and the options that a search varies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, TypeAlias

import keras
import keras_tuner

from dela_tf import metrics
from dela_tf.classifier import Classifier
from dela_tf.data import Dataset
from dela_tf.data.matrices import Matrix
from dela_tf.errors import InputError
from dela_tf.experiments.copies import with_options
from dela_tf.models import MultiLabelModel, registry
from dela_tf.training import DivergedError, recipes
from dela_tf.training.plan import Plan
from dela_tf.training.task import Task
from dela_tf.training.train import FitOptions, train
from dela_tf.training.validation import validation_scores

Options: TypeAlias = dict[str, object]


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


class HyperModel(keras_tuner.HyperModel):
    """For the stock `RandomSearch`, `Hyperband`, `BayesianOptimization` and `GridSearch`.

    Args:
        model: A name from `dela_tf.models.names()`.
        x, y: The training features, ready for the model (an array or a CSR matrix), and labels.
            The recipe reads their shape, sparsity and label frequencies.
        objective: The metric to optimise. Pass `self.objective` on to the tuner.
        recipe: Supplies what is not searched.
        wide: Search decay, L2, dropout and latent width too.
        options: Settings and model options to hold fixed.

    Example:
        hypermodel = HyperModel("dela", x, y)
        tuner = keras_tuner.RandomSearch(hypermodel, hypermodel.objective, max_trials=20)
        tuner.search(x, y, validation_data=(x_val, y_val))
    """

    def __init__(
        self,
        model: str,
        x: Matrix,
        y: Matrix,
        *,
        objective: str = "average_precision",
        recipe: str = "default",
        wide: bool = False,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        classifier = Classifier(model, recipe=recipe, options=dict(options or {}))
        self._start(classifier, {}, Task.of_features(x, y, None), objective, wide)

    def _start(
        self, classifier: Classifier, fixed: Options, task: Task, objective: str, wide: bool
    ) -> None:
        super().__init__(name=classifier.model)
        self.objective, self._task = objective_for(objective), task
        options = {"monitor": objective, **fixed, **classifier.overrides()}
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
        """A built and compiled model for these hyperparameters."""
        return self._plan(hp).prepared_model(self._task)

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: MultiLabelModel,
        x: Matrix | None = None,
        y: Matrix | None = None,
        *,
        validation_data: tuple[Matrix, Matrix] | None = None,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        initial_epoch: int = 0,
        verbose: Any = 0,
        **settings: Any,
    ) -> keras.callbacks.History | dict[str, float]:
        """Train by the recipe. Further arguments, such as `epochs`, are `Settings`."""
        task = self._task
        if validation_data is not None:
            x, y = (task.x, task.y) if x is None else (x, y)
            task = Task.of_features(x, y, validation_data)
        elif task.validation is None or x is not None:
            raise InputError("A search needs `validation_data=(x, y)` to score its trials on.")
        plan = self._plan(hp, **settings)
        plan = replace(plan, asked_settings=())  # Tuners set epochs for every model.
        try:
            run = train(
                task, plan, model, initial_epoch=initial_epoch, fitting=FitOptions(callbacks)
            )
        except DivergedError as error:
            raise keras_tuner.errors.FailedTrialError(str(error)) from None
        if not plan.companions:
            return model.history
        # What counts is the whole model that `classifier_for` will train, and not its network.
        name = self.objective.name.removeprefix("val_")
        recorded = run.record["validation_metrics"]
        assert task.held is not None
        scores = recorded if name in recorded else validation_scores(run.model, task.held, [name])
        return {self.objective.name: scores[name]}
