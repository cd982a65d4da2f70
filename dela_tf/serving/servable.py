"""What gets exported: raw inputs in, scores and labels out."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf.classifier import Classifier
from dela_tf.data.dataset import numbered
from dela_tf.errors import InputError, require
from dela_tf.layers.encoders import InputEncoder
from dela_tf.layers.encoders.input_encoder import MATRIX_INPUT
from dela_tf.metrics.decisions import Decision
from dela_tf.training.trained import versions

Tensors = dict[str, Any]


@dataclass(frozen=True)
class Servable:
    """A model with everything around it.

    Attributes:
        model: Encoded features -> scores (rows, labels).
        encoder: Raw inputs, by column, -> encoded features.
        columns: The column behind each input of the export.
        facts: For the metadata file.
    """

    model: keras.Model
    encoder: InputEncoder
    decision: Decision
    label_names: list[str]
    columns: dict[str, str]
    facts: dict[str, Any]

    @classmethod
    def of(
        cls,
        source: Classifier | keras.Model,
        label_names: Sequence[str] | None = None,
        threshold: float | Sequence[float] | None = None,
    ) -> "Servable":
        """From a fitted `Classifier`, or from a built Keras model with one input and one output."""
        if isinstance(source, Classifier):
            plain = label_names is None and threshold is None
            require(plain, "label_names", "left out for a Classifier, as must `threshold`", "both")
            return cls._of_classifier(source)
        shape = _input_shape(source)
        encoder = InputEncoder({"shape": shape, "numbers": None, "categories": None, "texts": []})
        scores = source(np.zeros((1, *shape), np.float32), training=False)
        if len(getattr(scores, "shape", ())) != 2:
            raise InputError("The model must have one output of shape (rows, labels) to export.")
        count = scores.shape[1]
        names = numbered(count) if label_names is None else list(map(str, label_names))
        require(len(names) == count, "label_names", f"{count} names", f"{len(names)} names")
        thresholds = np.asarray(0.5 if threshold is None else threshold, np.float32)
        fits = thresholds.shape in ((), (count,))
        require(fits, "threshold", f"one number, or {count} of them", threshold)
        decision = Decision(np.broadcast_to(thresholds, count).copy())
        facts = {"model": type(source).__name__, "validation_metrics": {}}
        return cls(source, encoder, decision, names, {MATRIX_INPUT: MATRIX_INPUT}, facts)

    @classmethod
    def _of_classifier(cls, source: Classifier) -> "Servable":
        if not hasattr(source, "trained_"):
            raise InputError("The classifier is not fitted; call `fit` before exporting it.")
        trained = source.trained_
        facts = {"model": source.model, "validation_metrics": source.validation_metrics_}
        if trained.schema.kinds is None and hasattr(source, "feature_names_in_"):
            facts["feature_names"] = trained.schema.feature_names
        columns = input_names(trained.encoder.input_specs)
        names = source.label_names_
        return cls(trained.model, trained.encoder, trained.decision, names, columns, facts)

    @property
    def is_matrix(self) -> bool:
        """Whether the one input is `features`."""
        return self.encoder.spec["shape"] is not None

    @property
    def input_specs(self) -> dict[str, tf.TensorSpec]:
        """The export's inputs."""
        specs = self.encoder.input_specs
        return {
            name: tf.TensorSpec(specs[column].shape, specs[column].dtype, name)
            for name, column in self.columns.items()
        }

    def by_column(self, inputs: Tensors) -> Tensors:
        """The export's inputs under the encoder's names."""
        return {column: inputs[name] for name, column in self.columns.items()}

    def scores(self, inputs: Tensors) -> tf.Tensor:
        """(rows, labels), from the export's inputs."""
        return self.scores_of_features(self.encoder(self.by_column(inputs)))

    def scores_of_features(self, features: tf.Tensor) -> tf.Tensor:
        """(rows, labels), from encoded features."""
        return tf.cast(self.model(features, training=False), tf.float32)

    def predicted(self, scores: tf.Tensor, constant: Any = None) -> tf.Tensor:
        """`Decision.apply` as a graph, in operations that TFLite has built in.

        `constant` is as for `NumberEncoder`.
        """
        rule, count = self.decision, len(self.label_names)
        chosen = scores > (constant(rule.thresholds) if constant else rule.thresholds)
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
        return {
            "labels": self.label_names,
            **vars(self.decision),
            "inputs": inputs,
            **self.facts,
            "versions": versions(),
        }


def input_names(columns: Iterable[str]) -> dict[str, str]:
    """An input name for each column: its own if a signature allows it, and else a near one.

    A name must be an ASCII identifier, and must differ from the others by more than its case.
    """
    columns, names = list(columns), {}
    usable = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
    taken: set[str] = set()
    for column in sorted(columns, key=lambda column: not usable.fullmatch(column)):
        stem = column
        if not usable.fullmatch(stem):
            letters = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", column))
            stem = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")
            stem = stem if usable.fullmatch(stem) else f"column_{stem or columns.index(column) + 1}"
        name, repeat = stem, 1
        while name.lower() in taken:
            name = f"{stem}_{(repeat := repeat + 1)}"
        taken.add(name.lower())
        names[column] = name
    return {names[column]: column for column in columns}


def _input_shape(model: Any) -> list[int]:
    require(isinstance(model, keras.Model), "source", "a Classifier or a Keras model", model)
    if not model.built:
        raise InputError("The model has no weights yet; train it before exporting it.")
    shape = getattr(model, "input_shape", None) or (model.get_build_config() or {}).get(
        "input_shape"
    )
    if not isinstance(shape, tuple | list) or not all(isinstance(n, int) for n in shape[1:]):
        raise InputError(
            f"The model's input has shape {shape}; an export needs one input whose sizes are all "
            "fixed but the batch."
        )
    return list(shape[1:])
