"""What every kind of column supplies, and the registry of those kinds."""

import enum
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from dela_tf.data import Schema
from dela_tf.data.matrices import Features, Matrix, stack_rows, take_rows
from dela_tf.data.tables.columns import ADDED_KINDS, ColumnKind
from dela_tf.data.tables.lists import LIST_REWRITES
from dela_tf.data.tables.privacy import PLACEHOLDERS, Rewrites, is_private
from dela_tf.data.tokens import TokenVectors
from dela_tf.layers.pooling import Tokens
from dela_tf.layers.tensors import Block, densify, rows_per_batch, to_matrix

Arrays: TypeAlias = dict[str, np.ndarray]
Tensors: TypeAlias = dict[str, tf.Tensor]
Constant: TypeAlias = Callable[[np.ndarray], tf.Tensor]
Spec = TypeVar("Spec", bound=Mapping[str, object])
_Features = TypeVar("_Features", covariant=True)
_Tokens = TypeVar("_Tokens", covariant=True)
_Encoder = TypeVar("_Encoder", bound="type[ColumnEncoder]")

# The typical length of an encoded row. One length for all data lets one L2 penalty suit it all.
ROW_LENGTH = 3.0
# Many labels need many terms: parts of words where rows are few, and else rare words.
PLAIN_VOCABULARY, SUBWORD_VOCABULARY, LARGE_VOCABULARY = "plain", "subwords", "telling"
AUTO_LAYERS, ALL_LAYERS = "auto", "all"
ENCODERS: dict[str, "type[ColumnEncoder]"] = {}


@dataclass(frozen=True)
class EncodingOptions:
    """The choices that bear on encoders. `Classifier` describes the first four.

    Attributes:
        vocabulary: Which terms a text gets.
        layers: How many of a text encoder's layers are used: a number, "auto" or "all".
        depths: The number that "auto" has chosen, by column. Any other column gets all layers.
        date_orders: The order of day, month and year in each column that needs one.
        named_columns: Those whose kind the user stated, and whose values may then be private.
        label_texts: The labels in words; see `label_texts`. Their terms join every vocabulary.
        retired_texts: Names that a label map has retired. An update keeps their terms only if
            its rows have them.
        placeholders: What replaces the private parts of a text before its terms are counted.
        fewest_rows: A category is stored only if so many rows have it.
        list_rewrites: What puts bars between the items of a printed list.
        grows: Whether an update's encoders learn new words and categories.
        rare_terms: Whether a term of a single row joins the vocabulary, where rows are few.
        sparse_streams: Whether a stream with many labels keeps them sparse.
        meanings: Whether labels are matched by their words, texts are read whole and by token, and
            unlabelled rows only serve the encoders.
    """

    # A stored training fixes these.
    RULES: ClassVar[tuple[str, ...]] = (
        *("vocabulary", "placeholders", "fewest_rows", "list_rewrites"),
        *("grows", "sparse_streams", "meanings"),
    )

    scaling: str = "auto"
    max_features: float | None = None
    encoders: tuple[str, ...] = ()
    terms: bool = True
    vocabulary: str = PLAIN_VOCABULARY
    layers: int | str = ALL_LAYERS
    depths: Mapping[str, int] = field(default_factory=dict)
    date_orders: Mapping[str, str] = field(default_factory=dict)
    named_columns: tuple[str, ...] = ()
    label_texts: Sequence[Sequence[str]] = ()
    retired_texts: Sequence[str] = ()
    placeholders: Rewrites = PLACEHOLDERS
    fewest_rows: int = 2
    list_rewrites: Rewrites = LIST_REWRITES
    grows: bool = True
    rare_terms: bool = True
    sparse_streams: bool = True
    meanings: bool = True

    def stores(self, column: str, value: str, rows: int) -> bool:
        """Say whether a category that so many rows have may be written into a model."""
        guarded = bool(self.placeholders) and column not in self.named_columns
        return rows >= self.fewest_rows and not (guarded and is_private(value, self.placeholders))


class Use(enum.Enum):
    """What rows are encoded for, which says whether they are cached and keep their tokens."""

    FEATURES = enum.auto()  # A prediction from the features alone.
    TOKENS = enum.auto()  # A prediction from the tokens too.
    STREAMING = enum.auto()
    TRAINING = enum.auto()
    VALIDATION = enum.auto()

    @property
    def fills_cache(self) -> bool:
        """Whether these rows are likely to be encoded again."""
        return self not in (Use.FEATURES, Use.TOKENS)

    @property
    def keeps_tokens(self) -> bool:
        """Whether a scorer may read their tokens."""
        return self not in (Use.FEATURES, Use.STREAMING)


@dataclass(frozen=True)
class WithTokens(Generic[_Features, _Tokens]):
    """An encoder's block of features, and the vectors of the same rows' tokens."""

    features: _Features
    tokens: _Tokens


class Feature(NamedTuple):
    """One encoded feature, as the report shows it.

    Attributes:
        name: The feature in the user's terms.
        family: A word and the feature for its first letters share this key.
        is_stem: Whether this is the feature for a word's first letters.
        is_centred: Whether values below 0 are as usual as those above.
        is_opaque: Whether it means nothing to a person, as one value of an embedding does.
    """

    name: str
    family: tuple[str, str] | None = None
    is_stem: bool = False
    is_centred: bool = False
    is_opaque: bool = False


class ColumnEncoder(Generic[Spec]):
    """Turns the columns of one kind into a block of features, here and inside an export.

    A subclass sets `kinds`, is decorated with `register`, and supplies `fit`, `width`, `graph`,
    `features` and `sample`. The other methods have defaults for columns of text.

    Args:
        spec: Plain JSON values that hold what was learnt. `spec["columns"]` names the columns.
    """

    name: ClassVar[str]
    kinds: ClassVar[tuple[ColumnKind, ...]] = ()

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.columns: list[str] = spec["columns"]  # type: ignore[assignment]

    @classmethod
    def fit(cls, column: pd.Series, options: EncodingOptions) -> Self:
        """Learn from one column's training rows."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        """The number of features in the block."""
        raise NotImplementedError

    def graph(self, inputs: Tensors) -> Block | WithTokens[Block, Tokens]:
        """Encode `inputs`, by column, to a float32 block (rows, width) with TensorFlow ops."""
        raise NotImplementedError

    def features(self, schema: Schema) -> list[Feature]:
        """Name each of the block's features."""
        raise NotImplementedError

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        """Make up `inputs`. With `gaps`, some values are missing or were never seen."""
        raise NotImplementedError

    @classmethod
    def own_columns(cls, kinds: Mapping[str, str]) -> list[str]:
        """Return the columns that are of this encoder's kinds."""
        own = {kind.name for kind in cls.kinds}
        return [name for name, kind in kinds.items() if kind in own]

    @classmethod
    def fit_encode(
        cls, table: pd.DataFrame, kinds: Mapping[str, str], options: EncodingOptions
    ) -> Iterator[tuple[Self, Matrix | WithTokens[Matrix, TokenVectors]]]:
        """Yield encoders for this class's columns, each with its block of the training rows."""
        for name in cls.own_columns(kinds):
            encoder = cls.fit(table[name], options)
            yield encoder, encoder.encode(table)

    def refitted(self, tables: Iterable[pd.DataFrame], options: EncodingOptions) -> Self:
        """Return an encoder that has learnt from all of a stream, if its sample was too little."""
        return self

    def extended(self, table: pd.DataFrame, options: EncodingOptions) -> tuple[Self, np.ndarray]:
        """Return an encoder that also knows an update's rows, and where its features were before.

        The positions have the shape (width,), and are -1 for a new feature.
        """
        return self, np.arange(self.width)

    @property
    def input_specs(self) -> dict[str, tf.TensorSpec]:
        """The export's inputs by column."""
        return dict.fromkeys(self.columns, tf.TensorSpec((None,), tf.string))

    def inputs(self, x: Features) -> Arrays:
        """Return rows of a converted table as the arrays that `input_specs` describes."""
        return {
            name: utf8(x[name])
            if spec.dtype == tf.string
            else np.array(x[name].tolist(), spec.dtype.as_numpy_dtype)
            for name, spec in self.input_specs.items()
        }

    def encode(self, x: Features) -> Matrix:
        """Encode any number of rows to a block (rows, width), a batch at a time."""
        step = self.batch_rows
        batches = (take_rows(x, slice(i, i + step)) for i in range(0, x.shape[0], step))
        return stack_rows([to_matrix(self.graph(as_tensors(self.inputs(b)))) for b in batches])

    def read(self, x: Features, use: Use) -> Matrix | WithTokens[Matrix, TokenVectors]:
        """Do as `encode` does. An encoder that has token vectors adds them."""
        return self.encode(x)

    def describe(self, texts: Sequence[str]) -> Matrix | WithTokens[Matrix, TokenVectors] | None:
        """Encode each label's words so that they compare with rows, if this encoder can."""
        return None

    def unseen(self, x: Features) -> dict[str, Counter[str]]:
        """Count, by column, the values in these rows that the encoder does not know."""
        return {}

    def novelty(self, x: Features, was_trained: bool = False) -> np.ndarray | None:
        """Return the share of each row that the encoder does not know, (rows,), if it can tell.

        A row that it `was_trained` on is judged as if it had been left out.
        """
        return None

    def novelty_graph(self, inputs: Tensors) -> tf.Tensor:
        """Compute `novelty` with TensorFlow ops."""
        raise NotImplementedError

    @property
    def batch_rows(self) -> int:
        """How many rows `encode` gives to `graph` at a time."""
        return rows_per_batch(self.width)

    @property
    def resources(self) -> list[keras.Layer | tf.lookup.StaticHashTable]:
        """The layers and tables that `graph` reads, which an export must hold."""
        tracked = (keras.Layer, tf.Module, tf.lookup.StaticHashTable)
        return [value for value in vars(self).values() if isinstance(value, tracked)]

    def save(self, stem: Path) -> None:
        """Write whatever `spec` does not hold, to files named `stem` plus one extension."""

    @classmethod
    def load(cls, spec: Spec, files: Mapping[str, Path]) -> Self:
        """Restore an encoder from its `spec` and the files of `save`, keyed by extension."""
        return cls(spec)

    # A TFLite file cannot take strings. By default its client computes the block.

    def lite_input(self, inputs: Tensors) -> tf.Tensor:
        """Compute what a client gives the TFLite file for these `inputs`."""
        return densify(self.graph(inputs))

    @property
    def lite_spec(self) -> tf.TensorSpec:
        """The form of `lite_input`. If named it is an input itself, or else part of `features`."""
        return tf.TensorSpec((None, self.width), tf.float32)

    def lite_graph(self, x: tf.Tensor, constant: Constant) -> tf.Tensor | WithTokens[Block, Tokens]:
        """Finish the block inside the file. Arrays that must stay exact go through `constant`."""
        return x

    def describe_for_client(self, encoding: dict[str, object]) -> None:
        """Add to the TFLite file's `encoding` what a client needs to compute `lite_input`."""
        append_to(encoding, "blocks", {"type": self.name, "width": self.width, **self.spec})


def register(name: str) -> Callable[[_Encoder], _Encoder]:
    """Make an encoder class known to readers and to training, and loadable under `name`."""

    def add(cls: _Encoder) -> _Encoder:
        cls.name, ENCODERS[name] = name, cls
        ADDED_KINDS.update({k.name: k for k in cls.kinds if k.recognises or k.convert})
        return cls

    return add


def append_to(encoding: dict[str, object], key: str, entry: object) -> None:
    """Append to one of the lists in a TFLite file's `encoding`."""
    earlier = encoding.get(key)
    encoding[key] = [*(earlier if isinstance(earlier, list) else ()), entry]


def utf8(texts: pd.Series | list[str]) -> np.ndarray:
    """Encode texts as an array of bytes, (rows,)."""
    return np.array([text.encode() for text in list(texts)], dtype=object)


def as_tensors(arrays: Arrays) -> Tensors:
    """Convert inputs to tensors."""
    return {name: tf.convert_to_tensor(values) for name, values in arrays.items()}


def lookup_table(keys: list[str], values: list[int] | None = None) -> tf.lookup.StaticHashTable:
    """Return a table from each key to its value or else its position, and from the rest to -1."""
    # TensorFlow has no empty table, so one key stands in, with the value of a miss.
    keys, values = (keys, values or list(range(len(keys)))) if keys else ([""], [-1])
    entries = tf.lookup.KeyValueTensorInitializer(utf8(keys), values, tf.string, tf.int64)
    return tf.lookup.StaticHashTable(entries, -1)


def rewritten(texts: tf.Tensor | np.ndarray, rewrites: Rewrites) -> tf.Tensor:
    """Apply each pattern in turn to strings of any shape."""
    for pattern, replacement in rewrites:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return texts


def lowered(texts: tf.Tensor | np.ndarray) -> tf.Tensor:
    """Lower the case of strings, and drop zero bytes, at which TensorFlow would cut them."""
    return tf.strings.lower(tf.strings.regex_replace(texts, r"\x00", ""), "utf-8")


def grown(fresh: list[str], old: list[str], most: int) -> list[str]:
    """Return a fresh vocabulary and the rest of the old one, up to 1.5 times `most` in all."""
    return list(dict.fromkeys([*fresh, *old]))[: most + most // 2]


def pick(random: np.random.Generator, known: list[str], count: int, gaps: bool) -> list[str]:
    """Draw strings for `sample`. With `gaps`, some are empty and some were never seen."""
    options = [
        *(value for value in known if not is_private(value)),
        *["", "never seen \u00e9\u4e2d"] * gaps,
    ] or [""]
    return [options[index] for index in random.integers(len(options), size=count)]
