"""What the encoders on a pretrained network share: the cache, the scaling and fine-tuning."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar, Protocol, Self, TypedDict

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from rich.console import Console
from rich.markup import escape
from rich.progress import track

from dela_tf import catalogue
from dela_tf.data import Schema
from dela_tf.data.matrices import Features, Matrix, RowSource
from dela_tf.data.tables.columns import CHARACTERS, IMAGE, WORDS
from dela_tf.data.tables.names import match
from dela_tf.encoders.base import ColumnEncoder, Constant, EncodingOptions, Feature, Tensors
from dela_tf.encoders.pretrained.cache import EmbeddingCache
from dela_tf.encoders.pretrained.networks import EmbeddingNetwork, FrontEnd, standardized
from dela_tf.encoders.pretrained.presets import Preset, keras_hub, load_preset
from dela_tf.errors import InputError, printable
from dela_tf.files import portable

_FEWEST_BATCHES_FOR_A_BAR = 8


class EmbeddingSpec(TypedDict):
    """The encoder's name, and the shift and factor that suit its embeddings to the model."""

    columns: list[str]
    preset: str
    center: list[float]
    scale: float


class NetworkRows(RowSource, Protocol):
    """A column as its network's input, prepared a batch at a time."""

    keys: list[str]  # Each is a digest of one row's content.

    def batches(self, rows: np.ndarray) -> list[np.ndarray]:
        """Divide row positions into the batches that are quickest to encode."""


def chosen_encoders(kinds: Mapping[str, str], asked: Sequence[str]) -> dict[str, str]:
    """Return the encoder of each column that has one, from items of the form `[COLUMN=]NAME`.

    Without a column, a name goes to all columns of its kind. Pictures always have an encoder.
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
    return {c: catalogue.DEFAULTS[able[c]] if n == "default" else n for c, n in chosen.items()}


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

    def network_rows(self, x: Features) -> NetworkRows:
        """Return the column of a converted table as the network's input."""
        raise NotImplementedError

    @classmethod
    def fit_encode(
        cls, table: pd.DataFrame, kinds: Mapping[str, str], options: EncodingOptions
    ) -> Iterator[tuple[Self, Matrix]]:
        chosen = chosen_encoders(kinds, options.encoders)
        for column in (name for name in cls.own_columns(kinds) if name in chosen):
            name = chosen[column]
            spec: EmbeddingSpec = {
                "columns": [column],
                "preset": portable(name),
                "center": [],
                "scale": 1.0,
            }
            encoder = cls(spec, load_preset(name))
            embeddings = encoder.embeddings(table)
            present = embeddings[embeddings.any(axis=1)]
            if not len(present):
                raise InputError(f"No row has a picture in {column!r}; add some, or --ignore it.")
            spread = np.sqrt(present.var(axis=0).sum())
            spec["center"] = present.mean(axis=0).astype(float).round(5).tolist()
            spec["scale"] = float(f"{cls.row_length / max(spread, 0.05):.4g}")
            yield encoder, encoder._standardized(embeddings).numpy()

    @property
    def width(self) -> int:
        return len(self.spec["center"])

    def embeddings(self, x: Features) -> np.ndarray:
        """Return raw embeddings (rows, width). Only content that is not cached is encoded."""
        rows = self.network_rows(x)
        keys, first, inverse = np.unique(rows.keys, return_index=True, return_inverse=True)
        found, new = np.empty((len(keys), self.network.width), np.float32), []
        with EmbeddingCache(self.network.fingerprint) as cache:
            for index, key in enumerate(keys.tolist()):
                if (stored := cache.get(key)) is None:
                    new.append(first[index])
                else:
                    found[index] = stored
            for batch, encoded in self._encoded_batches(rows, np.sort(np.array(new, int))):
                found[inverse[batch]] = encoded
                cache.put(keys[inverse[batch]].tolist(), encoded)
        return found[inverse]

    def _encoded_batches(
        self, rows: NetworkRows, wanted: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield row positions with their embeddings, and show the progress of a long job."""
        batches, title = rows.batches(wanted), f"Encoding {len(wanted):,} rows of {self.columns[0]}"
        # A second batch in flight fills the gaps that decoding and small operations leave.
        pool = ThreadPoolExecutor(2)
        try:
            done = pool.map(lambda b: (b, self.network.encode(rows[b], len(wanted))), batches)
            quiet, console = len(batches) < _FEWEST_BATCHES_FOR_A_BAR, Console(stderr=True)
            yield from track(
                done, escape(printable(title)), len(batches), console=console, disable=quiet
            )
        finally:
            pool.shutdown(cancel_futures=True)

    def _standardized(self, embeddings: tf.Tensor) -> tf.Tensor:
        return standardized(embeddings, self.spec["center"], self.spec["scale"])

    def encode(self, x: Features) -> Matrix:
        return self._standardized(self.embeddings(x)).numpy()

    def graph(self, inputs: Tensors) -> tf.Tensor:
        cells = inputs[self.columns[0]]
        rows = tf.size(cells)  # Some networks fail on no rows, so then they get an empty one.
        padded = tf.concat([cells, tf.fill([1 - tf.minimum(rows, 1)], b"")], 0)
        return self.lite_graph(self.lite_input({self.columns[0]: padded}), tf.constant)[:rows]

    @property
    def lite_spec(self) -> tf.TensorSpec:
        return tf.TensorSpec(self.network.spec.shape, self.network.spec.dtype, self.lite_suffix)

    def lite_graph(self, x: tf.Tensor, constant: Constant) -> tf.Tensor:
        return self._standardized(self.network.traced(x))

    def features(self, schema: Schema) -> list[Feature]:
        return [Feature(self.columns[0], is_opaque=True)] * self.width

    def front_end(self, dtype: str, seed: int | None) -> FrontEnd:
        """Return a trainable copy of the network and its scaling."""
        return FrontEnd(self.network.copy(dtype), self.spec["center"], self.spec["scale"], seed)

    def with_weights_of(self, front_end: FrontEnd) -> Self:
        """Return this encoder with the weights that a `front_end` has learnt."""
        tuned = copy.copy(self)
        tuned.preset = self.preset._replace(network=front_end.network.copy())
        return tuned

    def save(self, stem: Path) -> None:
        self.network.save(stem.with_suffix(".keras"))

    @classmethod
    def load(cls, spec: EmbeddingSpec, files: Mapping[str, Path]) -> Self:
        keras_hub()
        network = keras.saving.load_model(files[".keras"], compile=False)
        return cls(spec, Preset(spec["preset"], network, None))
