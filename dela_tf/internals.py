"""Every private name of Keras, KerasHub, KerasTuner and TensorFlow that this package needs.

None of these has a public equivalent. `setup.cfg` bounds these libraries to the versions that
were tested, so check this file when you raise a bound. The export's checker runs this file by its
path, so it must import nothing of the package.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow.python.trackable.base import Trackable

if TYPE_CHECKING:
    from keras_tuner import Oracle
    from keras_tuner.src.engine.trial import Trial as Trial

_NO_TABLES = (keras.Layer, keras.Variable, tf.Variable, tf.types.experimental.Callable, list, dict)


def direct_sublayers(layer: keras.Layer) -> list[keras.Layer]:
    """Return the layers that `layer` itself holds."""
    return layer._flatten_layers(include_self=False, recursive=False)


def autocast_scope(dtype: str | None) -> AbstractContextManager[object]:
    """Return a context in which weights are read in `dtype`, or as they are stored."""
    return keras.src.backend.common.AutocastScope(dtype)


def predict_locally(model: keras.Model) -> None:
    """Make a model that was built in a strategy's scope predict on this worker alone."""
    model._distribute_strategy = None


def reuses_validation_data(evaluate_arguments: Mapping[str, object]) -> bool:
    """Whether `fit` called `evaluate`, which then ignores the data that it is given."""
    return bool(evaluate_arguments.get("_use_cached_eval_dataset"))


def mark_higher_as_better(metric: keras.Metric) -> None:
    """Let callbacks in "auto" mode know the metric's direction."""
    metric._direction = "up"


def converter_error() -> type[Exception]:
    """Return the class of the error that a failed TFLite conversion raises."""
    from tensorflow.lite.python.convert_phase import ConverterError

    return ConverterError


def unchecked_callable(
    session: tf.compat.v1.Session, feed: list[str], fetch: list[str]
) -> Callable[..., list[np.ndarray]]:
    """Return a function that feeds a graph as a server does, with no shape check before it."""
    return session._make_callable_from_options(CallableOptions(feed=feed, fetch=fetch))


class OpenAdam(keras.optimizers.Adam):
    """Adam with its moments and its clipping step open to a subclass."""

    def slots(self, weight: tf.Variable) -> tuple[int, tf.Variable, tf.Variable]:
        """Return the weight's position, its momentum and its velocity."""
        index = self._get_variable_index(weight)
        return index, self._momentums[index].value, self._velocities[index].value

    def clip(self, gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        """Clip as the constructor's arguments ask. Keras calls this before every update."""
        return super()._clip_gradients(gradients)

    def _clip_gradients(self, grads: list[tf.Tensor]) -> list[tf.Tensor]:
        return self.clip(grads)


class WithoutTrialFiles:
    """Keeps an oracle from writing one file per trial. It goes first among the base classes."""

    def _save_trial(self, trial: "Trial") -> None:
        pass


def restore_oracle(
    oracle: "Oracle", state: Mapping[str, list[str]], trials: list[dict[str, object]]
) -> None:
    """Give an oracle its stored state and trials. Unfinished trials will run again."""
    from keras_tuner.src.engine.trial import Trial

    for trial in map(Trial.from_state, trials):
        fresh = Trial(trial.hyperparameters, trial.trial_id)
        oracle.trials[trial.trial_id] = trial if trial.trial_id in state["end_order"] else fresh
    oracle.set_state(state)
    oracle._retry_queue = [name for name in reversed(oracle.trials) if name not in oracle.end_order]


def limit_waiting_for_chief(seconds: float) -> None:
    """Set how long a search's worker waits for each answer. KerasTuner's own limit is an hour."""
    from keras_tuner.src.distribute import oracle_client

    oracle_client.TIMEOUT = seconds


def lookup_tables(layer: keras.Layer) -> list[Trackable]:
    """Return the vocabularies within a layer, such as a tokenizer's. An export must hold them."""
    held = (value for inner in layer._flatten_layers() for value in vars(inner).values())
    return [v for v in held if isinstance(v, Trackable) and not isinstance(v, _NO_TABLES)]


def transformer_parts(block: keras.Layer) -> tuple[keras.Layer, ...]:
    """Return the layers of KerasHub's `TransformerEncoder`, in the order of their use."""
    return (
        block._self_attention_layer,
        block._self_attention_layer_norm,
        block._feedforward_intermediate_dense,
        block._feedforward_output_dense,
        block._feedforward_layer_norm,
    )


def limit_words_by_characters(tokenizer: keras.Layer, longest: int) -> None:
    """Make a WordPiece tokenizer count a word's characters, as BERT does, and not its bytes."""
    import tensorflow_text

    most_bytes = 4 * longest

    class ByCharacters(tensorflow_text.FastWordpieceTokenizer):
        def tokenize(self, words: tf.RaggedTensor) -> tf.RaggedTensor:
            is_long = tf.strings.length(words.flat_values, unit="UTF8_CHAR") > longest
            marked = tf.where(is_long, "x" * (most_bytes + 1), words.flat_values)
            return super().tokenize(words.with_flat_values(marked))

    if type(tokenizer._fast_word_piece).__name__ != ByCharacters.__name__:
        tokenizer._fast_word_piece = ByCharacters(
            list(tokenizer.vocabulary),
            tokenizer.suffix_indicator,
            most_bytes,
            tokenizer.compute_dtype,
            tokenizer.oov_token,
            no_pretokenization=True,
        )


# Keeps KerasHub's byte-pair tokenizer from the package `tokenizers`, whose 1.0 it cannot use.
GRAPH_ONLY = {"_allow_python_workflow": False}


def converts(folder: str) -> bool:
    """Say whether KerasHub has the architecture that a folder's `config.json` names."""
    from keras_hub.src.utils.preset_utils import get_preset_loader

    try:
        get_preset_loader(folder)
    except ValueError:
        return False
    return True
