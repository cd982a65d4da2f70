"""All of a data set's encoders together, used in training, prediction and exports alike."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.data import Schema
from dela_tf.data.matrices import (
    FEATURES,
    Blocks,
    Features,
    Matrix,
    dense_array,
    nonzero_count,
    to_csr,
)
from dela_tf.data.meanings import Wording
from dela_tf.data.tokens import TokenVectors
from dela_tf.encoders.base import (
    ENCODERS,
    Arrays,
    ColumnEncoder,
    EncodingOptions,
    Feature,
    Tensors,
    Use,
    WithTokens,
)
from dela_tf.encoders.matrix import MATRIX_INPUT, ArrayEncoder, MatrixEncoder
from dela_tf.encoders.numbers import fit_numbers
from dela_tf.layers.pooling import Tokens
from dela_tf.layers.tensors import Block, densify
from dela_tf.support.errors import InputError, listing, require
from dela_tf.support.files import write_json

MAX_ENCODED_FEATURES = 200_000
_SPARSE_STORAGE_DENSITY = 0.25
SPECS_FILE = "encoder.json"
_Tokens = TypeVar("_Tokens", Tokens, TokenVectors)


class InputEncoder:
    """Turns raw input into features: the blocks of its `parts`, side by side."""

    def __init__(self, parts: Sequence[ColumnEncoder]) -> None:
        self.parts = list(parts)

    @classmethod
    def unchanged(cls, row_shape: Sequence[int]) -> Self:
        """Return an encoder for an array that is ready for the model."""
        return cls([ArrayEncoder({"columns": [MATRIX_INPUT], "shape": list(row_shape)})])

    @classmethod
    def fit_encode(
        cls, x: Features, kinds: Mapping[str, str] | None, options: EncodingOptions
    ) -> tuple[Self, Blocks]:
        """Learn the encoders from training rows, and encode those rows.

        Args:
            x: A matrix, or a table from `columns.convert`. Arrays of more than two dimensions,
                such as images, pass through unchanged.
            kinds: The table's column kinds, or None for a matrix.
            options: The user's choices.
        """
        count = _kept_count(x.shape[1], options.max_features, is_table=kinds is not None)
        if kinds is None and options.encoders:
            raise InputError("An encoder needs text or pictures, but the data is a matrix.")
        if kinds is None and x.ndim > 2:
            return cls.unchanged(x.shape[1:]), Blocks({FEATURES: x})
        if kinds is None:
            encoder = cls(
                [MatrixEncoder(fit_numbers(x, [MATRIX_INPUT], options.scaling, count, False))]
            )
            return encoder, encoder.blocks(x, Use.TRAINING)
        fitted = [pair for kind in ENCODERS.values() for pair in kind.fit_encode(x, kinds, options)]
        encoder = cls([part for part, _ in fitted])
        if not encoder.width:
            raise InputError(
                f"No column among {listing(kinds)} gives features to learn from; name the ones to "
                "use with --text, --category or --number."
            )
        return encoder, encoder.blocks_of([block for _, block in fitted])

    @staticmethod
    def blocks_of(outputs: Sequence[Matrix | WithTokens[Matrix, TokenVectors]]) -> Blocks:
        """Join what the parts have read of some rows."""
        features, tokens = _apart(outputs)
        return Blocks({FEATURES: join_blocks(features), **tokens})

    def extended(self, x: Features, options: EncodingOptions) -> tuple[Self, np.ndarray]:
        """Do as `ColumnEncoder.extended` does, for all parts together."""
        parts, positions, start = [], [], 0
        for part in self.parts:
            new, before = part.extended(x, options) if options.grows else (part, range(part.width))
            parts.append(new)
            positions += [start + k if k >= 0 else -1 for k in before]
            start += part.width
        return type(self)(parts), np.array(positions, int)

    @property
    def width(self) -> int:
        """The number of features that come out, or 0 if the input passes through."""
        return sum(part.width for part in self.parts)

    @property
    def is_matrix(self) -> bool:
        """Whether the input is the one array `features`, rather than a table's columns."""
        first = self.parts[0]
        return isinstance(first, MatrixEncoder | ArrayEncoder) and first.columns == [MATRIX_INPUT]

    @property
    def input_specs(self) -> dict[str, tf.TensorSpec]:
        """The raw inputs by column."""
        return {name: spec for part in self.parts for name, spec in part.input_specs.items()}

    def inputs(self, x: Features) -> Arrays:
        """Return rows of a conformed matrix or table as the raw inputs."""
        return {name: values for part in self.parts for name, values in part.inputs(x).items()}

    def sample(self, rows: int, gaps: bool = False) -> Arrays:
        """Make up raw inputs, the same at every call. No row of a user's data is among them."""
        random = np.random.default_rng(0)
        samples = [part.sample(random, rows, gaps) for part in self.parts]
        return {name: values for sample in reversed(samples) for name, values in sample.items()}

    def __call__(self, inputs: Tensors, keep_sparse: bool = False) -> dict[str, Block | Tokens]:
        """Encode raw inputs to what `blocks` returns, with TensorFlow ops.

        The features are dense, unless some are sparse and the caller would `keep_sparse`.
        """
        return self.joined([part.graph(inputs) for part in self.parts], keep_sparse)

    def joined(
        self, outputs: list[Block | WithTokens[Block, Tokens]], keep_sparse: bool = False
    ) -> dict[str, Block | Tokens]:
        """Join the output of each part's graph into named blocks."""
        blocks, tokens = _apart(outputs)
        is_sparse = [isinstance(block, tf.SparseTensor) for block in blocks]
        if keep_sparse and any(is_sparse):
            pairs = zip(blocks, is_sparse, strict=True)
            features = tf.sparse.concat(
                1,
                [
                    tf.sparse.reorder(b) if sparse else tf.sparse.from_dense(b)
                    for b, sparse in pairs
                ],
            )
        else:
            features = tf.concat(densify(blocks), axis=1)
        if self.width:
            features.set_shape((None, self.width))
        return {FEATURES: features, **tokens}

    def transform(self, x: Features, use: Use = Use.FEATURES) -> Matrix:
        """Encode a conformed matrix or table to features. They are CSR if they are mostly zero."""
        return self.blocks(x, use).parts[FEATURES]

    def blocks(self, x: Features, use: Use) -> Blocks:
        """Return the features, and the token vectors of each part that has them for this `use`."""
        if not self.width:
            return Blocks({FEATURES: self.parts[0].encode(x)})
        if not x.shape[0]:
            return Blocks({FEATURES: np.zeros((0, self.width), np.float32)})
        blocks = self.blocks_of([part.read(x, use) for part in self.parts])
        return blocks if use.keeps_tokens else Blocks({FEATURES: blocks.parts[FEATURES]})

    def spans(self) -> list[slice]:
        """Return where each part's block lies among the features."""
        ends = np.cumsum([part.width for part in self.parts]).tolist()
        return [slice(end - part.width, end) for part, end in zip(self.parts, ends, strict=True)]

    def wordings(self, label_texts: Sequence[Sequence[str]]) -> list[Wording]:
        """Encode the labels' words by every part that can compare them with rows."""
        found = []
        for texts, (k, span) in itertools.product(label_texts, enumerate(self.spans())):
            if isinstance(own := self.parts[k].describe(texts), WithTokens):
                found.append(Wording(span, own.features, token_block(k), own.tokens))
            elif own is not None:
                found.append(Wording(span, own))
        return found

    def features(self, schema: Schema) -> list[Feature]:
        """Name each encoded feature."""
        return [feature for part in self.parts for feature in part.features(schema)]

    def save(self, folder: Path) -> None:
        """Write every part's spec and files into `folder`."""
        write_json(folder / SPECS_FILE, [[part.name, part.spec] for part in self.parts], None)
        for number, part in enumerate(self.parts):
            part.save(folder / f"encoder{number}")

    @classmethod
    def load(
        cls, specs: Sequence[tuple[str, Mapping[str, object]]], files: Mapping[str, Path]
    ) -> Self:
        """Restore the encoders from `SPECS_FILE`'s contents and the files of `save`, by name."""
        parts = []
        for number, (name, spec) in enumerate(specs):
            if name not in ENCODERS:
                raise InputError(
                    f"The RUN uses the encoder {name!r}; import the module that registers it."
                )
            own = {
                Path(n).suffix: p for n, p in files.items() if Path(n).stem == f"encoder{number}"
            }
            parts.append(ENCODERS[name].load(spec, own))
        return cls(parts)


def token_block(part: int) -> str:
    """Name the block of token vectors that the part at this position gives."""
    return f"tokens{part}"


def _apart(
    outputs: Sequence[Block | WithTokens[Block, _Tokens]],
) -> tuple[list[Block], dict[str, _Tokens]]:
    """Return each part's features, and the tokens of those that have any, by name."""
    return (
        [each.features if isinstance(each, WithTokens) else each for each in outputs],
        {token_block(k): e.tokens for k, e in enumerate(outputs) if isinstance(e, WithTokens)},
    )


def join_blocks(blocks: Sequence[Matrix]) -> Matrix:
    """Put blocks side by side, as CSR if the whole is mostly zero and otherwise as an array."""
    filled = sum(map(nonzero_count, blocks))
    if filled < _SPARSE_STORAGE_DENSITY * sum(math.prod(block.shape) for block in blocks):
        return sp.hstack([to_csr(block) for block in blocks], format="csr")
    return np.hstack([dense_array(block) for block in blocks])


def _kept_count(width: int, max_features: float | None, is_table: bool) -> int:
    """Return how many of `width` columns to keep, and refuse more than can be trained on."""
    count = min(width, int(max_features or width))
    if max_features is not None and max_features < 1:
        require(not is_table, "max_features", "a whole number for a table", max_features)
        count = max(1, math.floor(max_features * width))
    if count > MAX_ENCODED_FEATURES:
        raise InputError(
            f"{count:,} features are past the limit of {MAX_ENCODED_FEATURES:,} for training; "
            "keep the most frequent with --max-features."
        )
    return count
