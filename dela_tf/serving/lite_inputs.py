"""The inputs of a TFLite file, which takes no strings, and what a client must know of them."""

import tensorflow as tf

from dela_tf.encoders import ColumnEncoder
from dela_tf.encoders.base import Arrays, Constant, Tensors
from dela_tf.encoders.matrix import MATRIX_INPUT
from dela_tf.serving.servable import Servable


class LiteInputs:
    """Token ids and pixels are inputs of their own. Other blocks are joined in `features`.

    Attributes:
        specs: The file's inputs by name.
    """

    def __init__(self, servable: Servable) -> None:
        self.encoder = servable.run.encoder
        self._exported = {column: name for name, column in servable.columns.items()}
        self._parts: dict[str, list[ColumnEncoder]] = {}
        for part in self.encoder.parts:
            self._parts.setdefault(self._name(part), []).append(part)
        self.specs = {}
        for name, (first, *others) in self._parts.items():
            shape = first.lite_spec.shape.as_list()
            if others:
                shape[1] += sum(part.lite_spec.shape[1] for part in others)
            self.specs[name] = tf.TensorSpec(shape, first.lite_spec.dtype, name)

    def _name(self, part: ColumnEncoder) -> str:
        if (suffix := part.lite_spec.name) is None:
            return MATRIX_INPUT
        return "_".join(filter(None, (self._exported[part.columns[0]], suffix)))

    def of(self, raw: Tensors) -> Arrays:
        """Compute the file's inputs from raw ones, as a client would."""
        return {
            name: tf.concat([part.lite_input(raw) for part in parts], axis=1).numpy()
            for name, parts in self._parts.items()
        }

    def model_input(self, given: Tensors, constant: Constant) -> tf.Tensor:
        """Compute the model's input from the file's, inside the file."""
        blocks, start = [], 0
        for part in self.encoder.parts:
            x = given[name := self._name(part)]
            if len(self._parts[name]) > 1:
                x = x[:, start : (start := start + part.lite_spec.shape[1])]
            blocks.append(part.lite_graph(x, constant))
        return self.encoder.model_input(blocks)

    def description(self) -> dict[str, object]:
        """Return the sidecar's `inputs`, and its `encoding`, which is None for a matrix."""
        inputs = {
            n: {"dtype": s.dtype.name, "shape": s.shape.as_list()} for n, s in self.specs.items()
        }
        for name, (part, *_) in self._parts.items():
            if name != MATRIX_INPUT:
                inputs[name]["column"] = part.columns[0]
        if self.encoder.is_matrix:
            return {"inputs": inputs, "encoding": None}
        encoding: dict[str, object] = {"numbers": [], "categories": None, "texts": []}
        for part in self.encoder.parts:
            part.describe_for_client(encoding)
        return {"inputs": inputs, "encoding": encoding}
