"""What gets exported: raw inputs in, scores and labels out."""

import functools
import unicodedata
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from dela_tf.data.matrices import FEATURES, is_numbered
from dela_tf.data.tables.cells import PADDING
from dela_tf.data.tables.columns import CATEGORY, CHARACTERS, DATETIME, IMAGE, LIST, WORDS
from dela_tf.encoders import CategoryEncoder
from dela_tf.encoders.base import Arrays, Constant, Tensors, as_tensors
from dela_tf.encoders.drift import far_graph
from dela_tf.features.input_names import input_names
from dela_tf.layers.pooling import Tokens
from dela_tf.layers.tensors import Block
from dela_tf.models.scorers import Blend
from dela_tf.run.run import Fitted, Run, run_of, versions
from dela_tf.serving.keras_models import run_of_keras_model
from dela_tf.support.errors import require

_CODE_POINTS = 0x110000
_LAST_COMPOSED = 0x1FFFF
_MOST_MARKS = 3  # On one letter, as in Greek.

_CLEANED_KINDS = (CATEGORY, WORDS, CHARACTERS, DATETIME, LIST)
Exportable: TypeAlias = Run | Fitted | keras.Model


@functools.cache
def _compositions() -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted keys of the pairs of characters that NFC joins, and what each becomes."""
    joined = {}
    for character in map(chr, range(0xC0, _LAST_COMPOSED)):
        parts = unicodedata.normalize("NFD", character)
        if len(parts) < 2 or unicodedata.normalize("NFC", parts) != character:
            continue
        for last in range(1, len(parts)):  # Marks may come in any order.
            start = unicodedata.normalize("NFC", parts[:last] + parts[last + 1 :])
            if len(start) == 1 and unicodedata.normalize("NFC", start + parts[last]) == character:
                joined[ord(start) * _CODE_POINTS + ord(parts[last])] = ord(character)
    keys = sorted(joined)
    return np.array(keys, np.int64), np.array([joined[key] for key in keys], np.int32)


@tf.function(input_signature=[tf.TensorSpec((None,), tf.string)])
def cleaned(texts: tf.Tensor) -> tf.Tensor:
    """Strip the padding from (rows,) strings, and join letters with their accents.

    That is Unicode's NFC, except for characters that it replaces one for one, such as the Ångström
    sign, and for accents that it first has to reorder.
    """
    keys, joined = map(tf.constant, _compositions())
    # A space before each text keeps its first mark from joining the text above.
    splits, codes = tf.raw_ops.UnicodeDecode(input=" " + texts + " ", input_encoding="UTF-8")
    for _ in range(_MOST_MARKS):
        wide = tf.cast(codes, tf.int64)
        pairs = wide * _CODE_POINTS + tf.roll(wide, -1, 0)
        at = tf.minimum(tf.searchsorted(keys, pairs), tf.size(keys) - 1)
        joins = tf.gather(keys, at) == pairs
        kept = ~tf.roll(joins, 1, 0)
        codes = tf.boolean_mask(tf.where(joins, tf.gather(joined, at), codes), kept)
        splits = tf.gather(tf.pad(tf.cumsum(tf.cast(kept, tf.int64)), [[1, 0]]), splits)
    texts = tf.raw_ops.UnicodeEncode(
        input_values=codes, input_splits=splits, output_encoding="UTF-8"
    )
    return tf.strings.regex_replace(texts, f"^[{PADDING}]+|[{PADDING}]+$", "")


class Servable:
    """A run's graph, under the names that an export gives its inputs.

    Attributes:
        columns: The column behind each input of the export.
    """

    def __init__(self, run: Run) -> None:
        self.run, self.columns = run, input_names(run.encoder.input_specs)

    @classmethod
    def of(
        cls,
        source: Exportable,
        label_names: Sequence[str] | None = None,
        threshold: float | Sequence[float] | None = None,
    ) -> Self:
        """Wrap a fitted `Classifier`, or a built Keras model with one output."""
        if isinstance(source, keras.Model):
            return cls(run_of_keras_model(source, label_names, threshold))
        plain = label_names is None and threshold is None
        require(plain, "label_names", "left out for a Classifier, as must `threshold`", "both")
        return cls(run_of(source))

    @property
    def input_specs(self) -> dict[str, tf.TensorSpec]:
        """The export's inputs."""
        specs = self.run.encoder.input_specs
        return {
            name: tf.TensorSpec(specs[column].shape, specs[column].dtype, name)
            for name, column in self.columns.items()
        }

    def sample(self, rows: int, gaps: bool = False) -> Arrays:
        """Make up the export's inputs. With `gaps`, some values are missing or were never seen."""
        values = self.run.encoder.sample(rows, gaps)
        return {name: values[column] for name, column in self.columns.items()}

    def by_column(self, inputs: Tensors) -> Tensors:
        """The export's inputs under the encoder's names."""
        return {column: inputs[name] for name, column in self.columns.items()}

    def scores(self, inputs: Tensors) -> tf.Tensor:
        """(rows, labels), from the export's inputs."""
        return self.scores_of_features(self._encoded(inputs)[1])

    def watched(self, inputs: Tensors) -> Tensors:
        """Return `scores`, and if the run can tell, which rows are `far` from its training data."""
        columns, blocks = self._encoded(inputs)
        return {"scores": self.scores_of_features(blocks), **self.far(blocks, columns)}

    def far(self, blocks: dict[str, Block | Tokens], columns: Tensors | None = None) -> Tensors:
        """Return `far`, (rows,) Booleans, or nothing. A text's words count only with `columns`."""
        usual = self.run.record.get("usual_novelty", [])
        far = far_graph(self.run.encoder, usual, blocks[FEATURES], columns)
        return {} if far is None else {"far": far}

    def _encoded(self, inputs: Tensors) -> tuple[Tensors, dict[str, Block | Tokens]]:
        columns, kinds = as_tensors(self.by_column(inputs)), self.run.schema.kinds or {}
        if names := [name for name in columns if kinds.get(name) in _CLEANED_KINDS]:
            cells = tf.stack([columns[name] for name in names])
            cells = tf.reshape(cleaned(tf.reshape(cells, [-1])), tf.shape(cells))
            columns |= zip(names, tf.unstack(cells, len(names)), strict=True)
        sparse = getattr(self.run.model, "has_sparse_step", False)  # A plain Keras model has none.
        return columns, self.run.encoder(columns, sparse)

    def scores_of_features(
        self, blocks: dict[str, Block | Tokens], constant: Constant = tf.constant
    ) -> tf.Tensor:
        """(rows, labels), from what the encoder returned."""
        if isinstance(model := self.run.model, Blend):
            scores = model.call(blocks)  # Keras would rebuild the tuples of tokens.
        else:
            scores = tf.cast(model(blocks[FEATURES], training=False), tf.float32)
        tree = self.run.decision.tree
        for _ in range(tree.depth if tree else 0):
            assert tree is not None
            scores = tf.minimum(
                scores, tf.gather(scores, tree.above, axis=1) * constant(tree.shares)
            )
        return scores

    def decided(self, scores: tf.Tensor, constant: Constant = tf.constant) -> Tensors:
        """Return `scores` and `predicted`, and `review` if the run has both targets."""
        predicted, lowest = (
            self._with_ancestors(self.predicted(scores, constant)),
            self.run.decision.review_thresholds,
        )
        found = {"scores": scores, "predicted": predicted}
        if lowest is not None:
            found["review"] = self._with_ancestors(scores > constant(lowest)) & ~predicted
        return found

    def _with_ancestors(self, chosen: tf.Tensor) -> tf.Tensor:
        if (tree := self.run.decision.tree) is None:
            return chosen
        counts = tf.cumsum(tf.gather(tf.cast(chosen, tf.int32), tree.order, axis=1), axis=1)
        return chosen | (
            tf.gather(counts, tree.last, axis=1) > tf.gather(counts, tree.first, axis=1)
        )

    def predicted(self, scores: tf.Tensor, constant: Constant = tf.constant) -> tf.Tensor:
        """The thresholds or the top labels as a graph, in operations that TFLite has built in.

        `constant` is as for `ColumnEncoder.lite_graph`.
        """
        rule, count = self.run.decision, len(self.run.schema.label_names)
        chosen = scores > constant(rule.thresholds)
        if rule.top_k is None and not rule.at_least_one:
            return chosen
        best = tf.math.top_k(scores, min(rule.top_k or 1, count)).indices
        is_best = tf.reduce_any(tf.equal(best[:, :, None], np.arange(count, dtype="i4")), axis=1)
        if rule.top_k is not None:
            return is_best
        return chosen | (is_best & ~tf.reduce_any(chosen, axis=1, keepdims=True))

    def metadata(self) -> dict[str, Any]:
        """What a client needs to know."""
        inputs = {
            name: {"column": self.columns[name], "dtype": s.dtype.name, "shape": s.shape.as_list()}
            for name, s in self.input_specs.items()
        }
        names, kinds = self.run.schema.feature_names, self.run.schema.kinds or {}
        named_matrix = self.run.schema.kinds is None and not is_numbered(names)
        return {
            "labels": self.run.schema.label_names,
            **self.run.decision.to_dict(),
            "inputs": inputs,
            "pictures": [name for name in inputs if kinds.get(self.columns[name]) == IMAGE],
            "texts": [name for name in inputs if kinds.get(self.columns[name]) == WORDS],
            "columns": [name for name in kinds if name in self.columns.values()],
            "choices": {
                column: choices
                for part in self.run.encoder.parts
                if isinstance(part, CategoryEncoder)
                for column, choices in zip(part.columns, part.spec["vocabularies"], strict=True)
            },
            "model": self.run.record["model"],
            "validation_metrics": self.run.validation_metrics,
            "validation_rows": self.run.validation_rows,
            **({"judged_by": j} if (j := self.run.record.get("judged_by")) else {}),
            **({"guarantee": g} if (g := self.run.record.get("guarantee")) else {}),
            **({"feature_names": names} if named_matrix else {}),
            "versions": versions(),
        }
