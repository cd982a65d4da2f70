"""Categories: one indicator per known value."""

from collections import Counter
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf.data.columns import BOOLEAN_WORDS
from dela_tf.layers.encoders.number_encoder import ROW_LENGTH

MOST_VALUES = 1000


def normalize(values: tf.Tensor) -> tf.Tensor:
    """Strip padding, and fold the case of yes/no and true/false, which spreadsheets change."""
    values = tf.strings.strip(values)
    lower = tf.strings.lower(values)
    return tf.where(tf.strings.regex_full_match(lower, "|".join(BOOLEAN_WORDS)), lower, values)


def fit_categories(values: np.ndarray) -> dict[str, Any]:
    """The arguments of a `CategoryEncoder`, from training rows of UTF-8, (rows, columns)."""
    vocabularies, active = [], 0
    for column in normalize(tf.constant(values)).numpy().T:
        common = Counter(column).most_common(MOST_VALUES)
        if len(common) <= 2:  # The usual value of a two-valued column says nothing more.
            common = common[1:]
        vocabularies.append([value.decode() for value, _ in common])
        active += sum(count for _, count in common)
    weight = min(1.0, ROW_LENGTH / np.sqrt(max(1.0, active / len(values))))
    return {"vocabularies": vocabularies, "weight": float(weight)}


class CategoryEncoder(keras.layers.Layer):
    """(rows, columns) strings -> (rows, output_width), `weight` where a column holds a value.

    A value outside its column's vocabulary sets nothing. A missing value is "", and can be in
    the vocabulary like any other. All columns share one table, keyed by "column:value;".
    """

    def __init__(self, spec: dict[str, Any]) -> None:
        super().__init__(dtype="float32")
        vocabularies, self.weight = spec["vocabularies"], spec["weight"]
        keys = [f"{i}:{value};" for i, values in enumerate(vocabularies) for value in values]
        self.lookup = keras.layers.StringLookup(vocabulary=keys or [";"], output_mode="multi_hot")
        self.columns, self.output_width = len(vocabularies), len(keys)
        self.built = True

    def call(self, values: tf.Tensor) -> tf.Tensor:
        prefixes = tf.constant([f"{index}:" for index in range(self.columns)])
        indicators = self.lookup(prefixes + normalize(values) + ";")
        return tf.cast(indicators[:, 1 : 1 + self.output_width], tf.float32) * self.weight
