"""What the encoders on a pretrained network share: the cache, the scaling and fine-tuning."""

import copy
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import ClassVar, Protocol, Self, TypedDict

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from rich.console import Console
from rich.markup import escape
from rich.progress import track

from dela_tf.data import Schema
from dela_tf.data.matrices import Features, Matrix, RowSource
from dela_tf.data.tables.columns import CHARACTERS, IMAGE, WORDS
from dela_tf.data.tables.names import match
from dela_tf.data.tokens import TOKENS_PER_BATCH, TokenVectors
from dela_tf.embedders import catalogue
from dela_tf.embedders.cache import EmbeddingCache, most_cached_bytes
from dela_tf.embedders.networks import (
    EmbeddingNetwork,
    FrontEnd,
    centred,
    standardized,
    unit_length,
)
from dela_tf.embedders.presets import Preset, keras_hub, load_preset
from dela_tf.encoders.base import (
    ColumnEncoder,
    Constant,
    EncodingOptions,
    Feature,
    Tensors,
    Use,
    WithTokens,
)
from dela_tf.layers.pooling import LabelPooling, Tokens
from dela_tf.layers.tensors import Block
from dela_tf.support.errors import InputError, printable
from dela_tf.support.files import portable

_FEWEST_BATCHES_FOR_A_BAR = 8
_WINDOW, _TOKENS_TO_CENTRE = 128, 50_000
_LEAST_TOKEN_BYTES = 1_000_000_000  # A training may use so much even if nothing is to be cached.


class EmbeddingSpec(TypedDict):
    """The encoder's name, and the shifts and the factor that suit its output to the model.

    Attributes:
        token_center: The mean token vector. Without one, the encoder gives no tokens.
        window: The most tokens that are encoded together. With None, a long text is cut.
    """

    columns: list[str]
    preset: str
    center: list[float]
    scale: float
    token_center: list[float]
    window: int | None


class Windows(RowSource, Protocol):
    """A column as its network's input, prepared a batch at a time. A long text has several.

    Attributes:
        keys: A digest of each window's content.
        owners, lengths, weights: Each window's row, its number of tokens, and how much it counts
            in its row's embedding; all (windows,).
    """

    keys: list[str]
    owners: np.ndarray
    lengths: np.ndarray
    weights: np.ndarray

    def batches(self, windows: np.ndarray) -> list[np.ndarray]:
        """Divide positions into the batches that are quickest to encode."""


def chosen_encoders(kinds: Mapping[str, str], asked: Sequence[str]) -> dict[str, str]:
    """Return the encoder of each column that has one, from items of the form `[COLUMN=]NAME`.

    Without a column, a name goes to all columns of its kind. Pictures always have an encoder.
    A name may be "default".
    """
    able = {name: WORDS if kind == CHARACTERS else kind for name, kind in kinds.items()}
    able = {name: kind for name, kind in able.items() if kind in catalogue.DEFAULTS}
    chosen = {name: "default" for name, kind in able.items() if kind == IMAGE}
    for item in sorted(asked, key=lambda item: ("=" in item, item != "default")):
        column, _, name = item.rpartition("=")
        suited = None if name == "default" else _kind_of(name)
        fitting = [n for n, kind in able.items() if not suited or kind == suited]
        wanted = match([column], list(kinds), "--encoder") if column else fitting
        if not wanted or not set(wanted) <= set(fitting):
            raise InputError(
                f"The encoder {name!r} is for {suited or 'text or image'} columns, but "
                f"{f'{column!r} is not' if column else 'no column is'} read as such; name the "
                "column in --text or --image."
            )
        chosen |= dict.fromkeys(wanted, name)
    return chosen


def _kind_of(name: str) -> str:
    return IMAGE if load_preset(name).tokenizer is None else WORDS


class EmbeddingEncoder(ColumnEncoder[EmbeddingSpec]):
    """Encodes one column by a pretrained network, whose weights it holds and saves.

    Embeddings are centred on the training rows, and scaled so that rows are `row_length` long.
    """

    row_length: ClassVar[float]
    lite_suffix: ClassVar[str]

    def __init__(self, spec: EmbeddingSpec, preset: Preset) -> None:
        super().__init__(spec)
        self.preset = preset

    @property
    def network(self) -> EmbeddingNetwork:
        """The network, which other encoders may share."""
        return self.preset.network

    def windows(self, x: Features) -> Windows:
        """Return the column of a converted table as the network's input."""
        raise NotImplementedError

    @classmethod
    def default_encoder(cls, column: pd.Series, options: EncodingOptions) -> str:
        """Return the name of the encoder that suits this column."""
        return catalogue.DEFAULTS[IMAGE]

    def first_windows(self, x: Features) -> RowSource:
        """Return as much of each row as the network takes at once, to fine-tune on."""
        return self.windows(x)

    @classmethod
    def names(
        cls, table: pd.DataFrame, kinds: Mapping[str, str], options: EncodingOptions
    ) -> dict[str, str]:
        """Return the name of the encoder for each column of this class that gets one."""
        chosen = chosen_encoders(kinds, options.encoders)
        return {
            column: cls.default_encoder(table[column], options) if name == "default" else name
            for column in cls.own_columns(kinds)
            if (name := chosen.get(column))
        }

    @classmethod
    def preset_for(cls, column: str, name: str, options: EncodingOptions) -> Preset:
        """Load the encoder of this name, as a column is to use it."""
        return load_preset(name)

    @classmethod
    def fit_encode(
        cls, table: pd.DataFrame, kinds: Mapping[str, str], options: EncodingOptions
    ) -> Iterator[tuple[Self, Matrix | WithTokens[Matrix, TokenVectors]]]:
        for column, name in cls.names(table, kinds, options).items():
            yield cls.fitted(table, column, cls.preset_for(column, name, options), options)

    @classmethod
    def fitted(
        cls, table: pd.DataFrame, column: str, preset: Preset, options: EncodingOptions
    ) -> tuple[Self, Matrix | WithTokens[Matrix, TokenVectors]]:
        """Return an encoder that is centred on a column's rows, and its block of those rows."""
        spec: EmbeddingSpec = {
            "columns": [column],
            "preset": portable(preset.name),
            "center": [],
            "scale": 1.0,
            "token_center": [],
            "window": _WINDOW if options.meanings else None,
        }
        encoder = cls(spec, preset)
        embeddings, tokens = encoder.embeddings(table, Use.TRAINING)
        present = embeddings[embeddings.any(axis=1)]
        if not len(present):
            raise InputError(f"No row has a picture in {column!r}; add some, or --ignore it.")
        spread = np.sqrt(present.var(axis=0).sum())
        spec["center"] = present.mean(axis=0).astype(float).round(5).tolist()
        spec["scale"] = float(f"{cls.row_length / max(spread, 0.05):.4g}")
        spec["token_center"] = _mean_token(tokens) if options.meanings else []
        return encoder, encoder._finished(embeddings, tokens)

    def extended(self, table: pd.DataFrame, options: EncodingOptions) -> tuple[Self, np.ndarray]:
        """An encoder that cut texts reads them whole from now on."""
        encoder = self
        if options.meanings and options.grows and not self.spec["token_center"]:
            (encoder := copy.copy(self)).spec = {**self.spec, "window": _WINDOW}
            encoder.spec["token_center"] = _mean_token(encoder.embeddings(table, Use.TRAINING)[1])
        return encoder, np.arange(self.width)

    @property
    def width(self) -> int:
        return len(self.spec["center"])

    def embeddings(self, x: Features, use: Use = Use.FEATURES) -> tuple[np.ndarray, TokenVectors]:
        """Return raw embeddings, (rows, width), and as many raw token vectors as `use` needs."""
        windows, count, width = self.windows(x), x.shape[0], self.network.token_width
        lengths = windows.lengths * _rows_with_tokens(windows, count, width, use)[windows.owners]
        starts, dtype = lengths.cumsum() - lengths, np.float16 if use.fills_cache else np.float32
        per_row = np.bincount(windows.owners, lengths, count).astype(int)
        tokens = TokenVectors.empty(per_row, width, dtype)
        sums = np.zeros((count, self.network.width), np.float64)
        for equal, embedding, vectors in self._encoded_windows(windows, use):
            for window in equal:
                sums[windows.owners[window]] += windows.weights[window] * embedding
                if lengths[window]:
                    tokens.stores[0].write(starts[window], vectors.reshape(-1, width))
        return unit_length(sums).numpy(), tokens

    def _encoded_windows(
        self, windows: Windows, use: Use
    ) -> Iterator[tuple[list[int], np.ndarray, np.ndarray]]:
        """Yield the positions of equal windows, with their embedding and their token vectors."""
        equal: dict[str, list[int]] = {}
        for position, key in enumerate(windows.keys):
            equal.setdefault(key, []).append(position)
        new = []
        # Cached tokens are rounded, and a prediction must not depend on what is cached.
        with (
            nullcontext()
            if use is Use.TOKENS
            else EmbeddingCache(self.network.fingerprint) as cache
        ):
            for key, positions in equal.items():
                if stored := cache and cache.get(key):
                    yield positions, *stored
                else:
                    new.append(positions[0])
            for batch, embeddings, tokens in self._encoded_batches(windows, np.array(new, int)):
                rounded = tf.cast(tokens, tf.float16) if use.fills_cache else tokens
                found = [
                    (windows.keys[k], embedding, vectors[: windows.lengths[k]])
                    for k, embedding, vectors in zip(
                        batch, embeddings.numpy(), rounded.numpy(), strict=True
                    )
                ]
                if cache and use.fills_cache:
                    cache.put(found)
                yield from ((equal[key], embedding, vectors) for key, embedding, vectors in found)

    def _encoded_batches(
        self, windows: Windows, wanted: np.ndarray
    ) -> Iterator[tuple[np.ndarray, tf.Tensor, tf.Tensor]]:
        """Yield positions with the network's output, and show the progress of a long job."""
        batches, rows = windows.batches(wanted), len(np.unique(windows.owners[wanted]))

        def encoded(batch: np.ndarray) -> tuple[np.ndarray, tf.Tensor, tf.Tensor]:
            return batch, *self.network.encode(windows[batch], len(wanted))

        if len(batches) < 2:
            yield from map(encoded, batches)
            return
        title = escape(printable(f"Encoding {rows:,} rows of {self.columns[0]}"))
        quiet, console = len(batches) < _FEWEST_BATCHES_FOR_A_BAR, Console(stderr=True)
        # A second batch in flight fills the gaps that decoding and small operations leave.
        with ThreadPoolExecutor(2) as pool:
            pending: deque[Future[tuple[np.ndarray, tf.Tensor, tf.Tensor]]] = deque()
            for batch in track(batches, title, console=console, disable=quiet):
                pending.append(pool.submit(encoded, batch))
                if len(pending) > 2:
                    yield pending.popleft().result()
            yield from (each.result() for each in pending)

    def _standardized(self, embeddings: tf.Tensor) -> tf.Tensor:
        return standardized(embeddings, self.spec["center"], self.spec["scale"])

    def _finished(
        self, embeddings: np.ndarray, tokens: TokenVectors
    ) -> Matrix | WithTokens[Matrix, TokenVectors]:
        features, store = self._standardized(embeddings).numpy(), tokens.stores[0]
        if not (center := self.spec["token_center"]):
            return features
        store.rewrite(lambda vectors: tf.cast(centred(vectors, center), store.dtype).numpy())
        return WithTokens(features, tokens)

    def read(self, x: Features, use: Use) -> Matrix | WithTokens[Matrix, TokenVectors]:
        return self._finished(*self.embeddings(x, use))

    def encode(self, x: Features) -> Matrix:
        return self._standardized(self.embeddings(x)[0]).numpy()

    def network_output(self, x: tf.Tensor, skips_padding: bool) -> tuple[tf.Tensor, Tokens]:
        """Compute the raw embeddings and tokens of `lite_input`, as `embeddings` does."""
        embeddings, tokens = self.network.traced(x)
        return embeddings, Tokens.of_padded(tokens, tf.ones((1, tokens.shape[1])))

    def graph(self, inputs: Tensors) -> tf.Tensor | WithTokens[Block, Tokens]:
        cells = inputs[self.columns[0]]
        rows = tf.size(cells)  # Some networks fail on no rows, so then they get an empty one.
        padded = tf.concat([cells, tf.fill([1 - tf.minimum(rows, 1)], b"")], 0)
        embeddings, tokens = self.network_output(self.lite_input({self.columns[0]: padded}), True)
        owners = tf.where(tokens.rows < rows, tokens.rows, -1)
        return self._finished_graph(embeddings[:rows], Tokens(tokens.vectors, owners, rows))

    @property
    def lite_spec(self) -> tf.TensorSpec:
        return tf.TensorSpec(self.network.spec.shape, self.network.spec.dtype, self.lite_suffix)

    def lite_graph(self, x: tf.Tensor, constant: Constant) -> tf.Tensor | WithTokens[Block, Tokens]:
        return self._finished_graph(*self.network_output(x, False))

    def _finished_graph(
        self, embeddings: tf.Tensor, tokens: Tokens
    ) -> tf.Tensor | WithTokens[Block, Tokens]:
        features = self._standardized(embeddings)
        if not (center := self.spec["token_center"]):
            return features
        return WithTokens(features, tokens._replace(vectors=centred(tokens.vectors, center)))

    def features(self, schema: Schema) -> list[Feature]:
        return [Feature(self.columns[0], is_opaque=True)] * self.width

    def front_end(self, dtype: str, seed: int | None, pooling: LabelPooling | None) -> FrontEnd:
        """Return a trainable copy of the network and its scaling, and of any `pooling`."""
        spec, network = self.spec, self.network.copy(dtype)
        return FrontEnd(
            network,
            spec["center"],
            spec["scale"],
            seed,
            copy.deepcopy(pooling),
            spec["token_center"],
        )

    def with_network(self, network: EmbeddingNetwork) -> Self:
        """Return this encoder on a copy of another network, such as one that has been trained."""
        tuned = copy.copy(self)
        tuned.preset = self.preset._replace(network=network.copy())
        return tuned

    def save(self, stem: Path) -> None:
        self.network.save(stem.with_suffix(".keras"))

    @classmethod
    def load(cls, spec: EmbeddingSpec, files: Mapping[str, Path]) -> Self:
        keras_hub()
        network = keras.saving.load_model(files[".keras"], compile=False)
        return cls(spec, Preset(spec["preset"], network, None))


def _rows_with_tokens(windows: Windows, count: int, width: int, use: Use) -> np.ndarray:
    """Choose the rows whose tokens are kept, (rows,). Past the cap, training keeps a sample."""
    kept = np.full(count, use.keeps_tokens)
    if use is Use.TRAINING:
        order = np.random.default_rng(0).permutation(count)
        sizes = np.bincount(windows.owners, windows.lengths, count)[order] * width * 2
        kept[order] = sizes.cumsum() - sizes <= max(most_cached_bytes(), _LEAST_TOKEN_BYTES)
    return kept


def _mean_token(tokens: TokenVectors) -> list[float]:
    vectors = tokens.stores[0]
    step = 1 + vectors.shape[0] // _TOKENS_TO_CENTRE // 2 * 2  # Odd, to reach every patch.
    starts = range(0, vectors.shape[0], TOKENS_PER_BATCH)
    sample = np.concatenate(
        [vectors.mapped()[k : k + TOKENS_PER_BATCH : step].copy() for k in starts]
    )
    return sample[sample.any(axis=1)].mean(axis=0, dtype=float).round(5).tolist()
