"""Turns conformed rows into a TFLite file's inputs, as its JSON file describes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np

from dela_tf.features.categories import Categories
from dela_tf.features.dates import DateSpec, date_features
from dela_tf.features.lists import Items, ListSpec
from dela_tf.features.pixels import fitted_pixels
from dela_tf.features.terms import Terms
from dela_tf.features.token_ids import Tokenizer, padded
from dela_tf.features.vectors import stacked
from dela_tf.lite.facts import Block, Facts

Columns: TypeAlias = Mapping[str, Sequence[Any]]  # A cell's type depends on its column's kind.


class TableInputs:
    """The encoders of a table's columns.

    Attributes:
        row_shapes: For each column in the encoders' order, the shape of a cell of numbers, or
            None if it holds a string.
    """

    def __init__(self, facts: Facts) -> None:
        encoding, self._specs = facts["encoding"], facts["inputs"]
        assert encoding is not None
        self._terms = {spec["column"]: Terms(spec) for spec in encoding["texts"]}
        self._tokenizers = {
            spec["column"]: Tokenizer(spec) for spec in encoding.get("token_ids", ())
        }
        self._pixels = {spec["column"]: spec for spec in encoding.get("pixels", ())}
        self._most_unknown = facts.get("most_unknown_words", {})
        self._blocks: list[Callable[[Columns], np.ndarray]] = []
        self.row_shapes: dict[str, tuple[int, ...] | None] = dict.fromkeys(encoding["numbers"], ())
        if numbers := encoding["numbers"]:
            self._blocks.append(lambda x: np.array([x[name] for name in numbers], np.float32).T)
        if encoding["categories"]:
            categories = Categories(encoding["categories"])
            self._blocks.append(lambda x: categories.encode(x).toarray())
            self.row_shapes |= dict.fromkeys(categories.spec["columns"])
        self._blocks += [partial(_sparse_block, *pair) for pair in self._terms.items()]
        self.row_shapes |= dict.fromkeys([*self._terms, *self._tokenizers, *self._pixels])
        for spec in encoding.get("blocks", ()):
            self._add_block(spec["columns"][0], spec)

    def _add_block(self, name: str, spec: Block) -> None:
        self.row_shapes[name] = None
        if spec["type"] == "dates":
            self._blocks.append(lambda x: date_features(x[name], cast(DateSpec, spec)))
        elif spec["type"] == "lists":
            self._blocks.append(partial(_sparse_block, name, Items(cast(ListSpec, spec))))
        else:  # Of a kind that a user has added, a cell holds the encoded values.
            self._blocks.append(lambda x: stacked(x[name], name, spec["width"]))
            self.row_shapes[name] = (spec["width"],)

    def token_ids(self, x: Columns) -> dict[str, list[np.ndarray]]:
        """Return each row's ids, for each column that has a pretrained encoder."""
        return {name: tokenizer(x[name]) for name, tokenizer in self._tokenizers.items()}

    def pieces(
        self, ids: Mapping[str, Sequence[np.ndarray]], most_tokens: int
    ) -> dict[str, tuple[str, list[np.ndarray]]]:
        """Cut one row's ids. For each input, return the name of its summary and the pieces."""
        return {
            name: (tokenizer.summary, tokenizer.pieces(ids[column][0], most_tokens))
            for name, spec in self._specs.items()
            if "column" in spec and (tokenizer := self._tokenizers.get(column := spec["column"]))
        }

    def batch(self, x: Columns, ids: Mapping[str, Sequence[np.ndarray]]) -> dict[str, np.ndarray]:
        """Return the file's inputs for some rows, given their `token_ids`."""
        found = {}
        for name, spec in self._specs.items():
            if "column" not in spec:
                found[name] = np.hstack([block(x) for block in self._blocks])
            elif (column := spec["column"]) in ids:
                found[name] = padded(ids[column])
            elif own := self._pixels.get(column):
                fitted = (fitted_pixels(cell, own["size"], own["eight_bits"]) for cell in x[column])
                found[name] = np.stack(list(fitted))
            else:  # One of a Keras model's several inputs.
                found[name] = np.array(x[column], spec["dtype"])
        return found

    def unknown_words(self, x: Columns) -> list[np.ndarray]:
        """Mark, for each column of text, the rows with more unknown words than is usual."""
        limits = self._most_unknown.items()
        return [self._terms[name].novelty(x[name]) > limit for name, limit in limits]


def _sparse_block(name: str, encoder: Terms | Items, x: Columns) -> np.ndarray:
    return encoder.encode(x[name]).toarray()
