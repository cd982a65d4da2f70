"""The options that a search varies, and their ranges."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import keras_tuner

from dela_tf.models import registry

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
