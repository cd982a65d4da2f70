"""Text through a pretrained tokenizer and network."""

import base64
import hashlib
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self, cast

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from dela_tf import internals
from dela_tf.data.matrices import Features, Matrix, RowIndex, take_rows
from dela_tf.data.tables.columns import CHARACTERS, WORDS, ColumnKind
from dela_tf.data.tokens import TokenVectors, slices_within
from dela_tf.embedders.cache import EmbeddingCache
from dela_tf.embedders.defaults import text_encoder_for
from dela_tf.embedders.networks import PADDING, TextNetwork, unit_length
from dela_tf.embedders.own_tokenizer import OwnTokenizer
from dela_tf.embedders.presets import Preset, keras_hub, load_preset
from dela_tf.encoders import base
from dela_tf.encoders.base import Arrays, EncodingOptions, Tensors, Use, WithTokens
from dela_tf.encoders.embedding import EmbeddingEncoder, EmbeddingSpec
from dela_tf.features.token_ids import (
    MOST_CHARACTERS_PER_TOKEN,
    Tokenizer,
    TokenizerSpec,
    added_token_pattern,
    batches_by_length,
    padded,
    too_long,
)
from dela_tf.layers.pooling import Tokens
from dela_tf.layers.tensors import Block
from dela_tf.support.errors import InputError, notify
from dela_tf.support.files import read_json, write_json

_TOKENS_PER_BATCH, _TEXTS_PER_BATCH = 1024, 2048
MOST_CHARACTERS = 500_000
_WINDOWS_A_STEP, _MOST_LABEL_TOKENS = 32, 64
_SAMPLE_WORDS = ["the", "order", "is", "late", "Thanks", "caf\u00e9", "12", "!"]
_TOKENIZER_FILE = "tokenizer.json"


class TokenRows:
    """Each window's token ids. A batch is padded only to its own longest one."""

    def __init__(self, ids: list[np.ndarray], owners: list[int], prompt: int = 0) -> None:
        self.ids, self.lengths = ids, np.array([len(row) for row in ids], int)
        self.keys = [hashlib.sha256(row.tobytes()).hexdigest() for row in ids]
        self.owners, self.weights = np.array(owners, int), np.maximum(self.lengths - 2 - prompt, 1)
        self.shape, self._positions = (len(ids), None), np.arange(len(ids))

    def __getitem__(self, rows: RowIndex) -> np.ndarray:
        return padded([self.ids[row] for row in self._positions[rows]])

    def batches(self, rows: np.ndarray) -> list[np.ndarray]:
        """Sort by length, and give each batch about the same number of tokens."""
        return [rows[own] for own in batches_by_length(self.lengths[rows], _TOKENS_PER_BATCH)]


@base.register("text embedding")
class TextEmbeddingEncoder(EmbeddingEncoder):
    """Encodes a column of text. An export tokenises it with TensorFlow Text's operations."""

    kinds = (ColumnKind(WORDS), ColumnKind(CHARACTERS))
    row_length, lite_suffix = base.ROW_LENGTH, "ids"

    def __init__(self, spec: EmbeddingSpec, preset: Preset) -> None:
        super().__init__(spec, preset)
        self._traced: dict[int | None, tf.types.experimental.PolymorphicFunction] = {}
        if preset.tokenizer is not None and (longest := self.network.options.get("longest_word")):
            internals.limit_words_by_characters(preset.tokenizer, longest)
        if preset.tokenizer is not None and not self.network.options.get("splits_chinese", True):
            preset.tokenizer.split_on_cjk = False
        self._added: Mapping[str, int] = self.network.options.get("added_tokens", {})
        self._added_ids = (
            base.lookup_table(list(self._added), list(self._added.values()))
            if self._added
            else None
        )

    @classmethod
    def default_encoder(cls, column: pd.Series, options: EncodingOptions) -> str:
        return text_encoder_for(column.tolist(), options.label_texts)

    @classmethod
    def preset_for(cls, column: str, name: str, options: EncodingOptions) -> Preset:
        layers = options.layers if isinstance(options.layers, int) else options.depths.get(column)
        return (preset := load_preset(name))._replace(network=preset.network.cut(layers))

    def cache_part(self, x: Features, index: int, network: TextNetwork) -> None:
        """Copy one of the `depths` of cached rows into the cache of the network of that depth."""
        count = len(self.network.options["depths"])
        with (
            EmbeddingCache(self.network.fingerprint) as source,
            EmbeddingCache(network.fingerprint) as target,
        ):
            found = [(key, *own) for key in self.windows(x).keys if (own := source.get(key))]
            width = self.network.token_width // count
            target.put(
                (
                    key,
                    embedding.reshape(count, -1)[index],
                    tokens.reshape(-1, count, width)[:, index],
                )
                for key, embedding, tokens in found
            )

    @property
    def tokenizer(self) -> keras.Layer:
        """The tokenizer that runs in a graph."""
        return self.preset.tokenizer

    @property
    def _room(self) -> int:
        """The most tokens of a text in a window, between its prompt and its end token."""
        most = self.network.options["most_tokens"]
        return int(min(most, self.spec["window"] or most)) - 2 - self._prompt

    @property
    def _prompt(self) -> int:
        """The number of tokens after the start token that every window of a text repeats."""
        return int(self.network.options.get("prompt_tokens", 0)) if self.spec["window"] else 0

    def _tokens(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Return the ids of (rows,) strings, between the start and end tokens.

        It is always traced. KerasHub would else take another path, and ragged operations are slow.
        """
        if (window := self.spec["window"]) not in self._traced:
            signature = [tf.TensorSpec((None,), tf.string)]
            self._traced[window] = tf.function(
                self._tokenized, input_signature=signature, autograph=False
            )
        return self._traced[window](texts)

    def _tokenized(self, texts: tf.Tensor) -> tf.RaggedTensor:
        options, start = self.network.options, self.network.options.get("prompt", "") + texts
        if cuts := self.spec["window"] is None:
            most = self._room * MOST_CHARACTERS_PER_TOKEN
            start = tf.strings.substr(start, 0, most, unit="UTF8_CHAR")
        if options["bert_cleaning"]:  # BERT drops control characters, where KerasHub splits there.
            start = tf.strings.regex_replace(start, r"[\t\n\r\p{Z}]", " ")
            start = tf.strings.regex_replace(start, r"[\p{Cc}\p{Cf}\p{Co}\x{fffd}]", "")
        if options["lowercase"]:  # BERT lowers a sigma alike wherever it stands in a word.
            start = tf.strings.lower(tf.strings.regex_replace(start, "\u03a3", "\u03c3"), "utf-8")
        ids = self._with_added(start) if self._added else self.tokenizer.tokenize(start)
        ids = tf.cast(ids, tf.int32)
        ends = [tf.fill((tf.size(texts), 1), options[end]) for end in ("start", "end")]
        return tf.concat([ends[0], ids[:, : self._room] if cuts else ids, ends[1]], 1)

    def _with_added(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Tokenise the stretches between the tokens that were added to the vocabulary."""
        import tensorflow_text

        assert self._added_ids is not None
        pattern = added_token_pattern(self._added)
        parts = tensorflow_text.regex_split(texts, pattern, keep_delim_regex_pattern=pattern)
        own = tf.cast(self._added_ids.lookup(parts.flat_values), tf.int32)
        usual = self.tokenizer.tokenize(tf.where(own < 0, parts.flat_values, ""))
        added = tf.RaggedTensor.from_row_lengths(own[own >= 0], tf.cast(own >= 0, tf.int64))
        ids = tf.concat([tf.cast(usual, tf.int32), added], axis=1)
        return parts.with_flat_values(ids).merge_dims(1, 2)

    def token_ids(self, x: Features) -> list[np.ndarray]:
        """Return each row's ids, with the start and end tokens."""
        texts, ids = x[self.columns[0]], []
        if self.spec["window"] and self._quick_tokenizer:
            return self._quick_tokenizer(texts)
        sizes = np.array([len(text) for text in texts], int)
        if self.spec["window"] and sizes.max(initial=0) > MOST_CHARACTERS:
            raise too_long(self.columns[0], sizes.max(), MOST_CHARACTERS)
        for rows in slices_within(sizes, 4 * MOST_CHARACTERS, _TEXTS_PER_BATCH):
            tokens = self._tokens(tf.constant(base.utf8(take_rows(texts, rows))))
            ids += np.split(tokens.flat_values.numpy(), tokens.row_splits.numpy()[1:-1])
        return ids

    @cached_property
    def _quick_tokenizer(self) -> Tokenizer | None:
        """The tokenizer of a TFLite export, if there is one. It needs no graph to be traced."""
        try:
            return Tokenizer(cast(TokenizerSpec, self._for_client()))
        except InputError:
            return None

    def windows(self, x: Features) -> TokenRows:
        ids, owners, room, head = [], [], self._room, 1 + self._prompt
        for row, whole in enumerate(self.token_ids(x)):
            for start in range(0, max(1, len(whole) - 1 - head), room):
                piece = whole[head:-1][start : start + room]
                ids.append(np.concatenate([whole[:head], piece, whole[-1:]]))
                owners.append(row)
        if self.spec["window"] is None and (cut := sum(len(row) == room + 2 for row in ids)):
            notify(
                f"This RUN reads only the first {room + 2} tokens of {cut:,} texts in "
                f"{self.columns[0]!r}; one that is trained or updated now reads them whole."
            )
        return TokenRows(ids, owners, self._prompt)

    def first_windows(self, x: Features) -> TokenRows:
        most = self.network.options["most_tokens"] - 1
        ids = [np.append(row[:-1][:most], row[-1]) for row in self.token_ids(x)]
        return TokenRows(ids, list(range(len(ids))))

    def describe(self, texts: Sequence[str]) -> Matrix | WithTokens[Matrix, TokenVectors]:
        found = self.read(pd.DataFrame({self.columns[0]: texts}, dtype=object), Use.VALIDATION)
        present = np.array([[bool(text)] for text in texts])
        if not isinstance(found, WithTokens):
            return found * present
        head = 1 + self._prompt  # The prompt and the start and end tokens say nothing of a label.
        spans = found.tokens.spans + np.array([0, head, -1 - head])
        spans[:, 2] = np.minimum(spans[:, 2], _MOST_LABEL_TOKENS) * present[:, 0]
        return WithTokens(found.features * present, TokenVectors(found.tokens.stores, spans))

    def lite_input(self, inputs: Tensors) -> tf.Tensor:
        texts = inputs[self.columns[0]]
        if self.spec["window"]:
            longest = tf.reduce_max(tf.strings.length(texts, unit="UTF8_CHAR"))
            limit = f"A text is past the limit of {MOST_CHARACTERS:,} characters; split it."
            with tf.control_dependencies([tf.Assert(longest <= MOST_CHARACTERS, [limit])]):
                texts = tf.identity(texts)
        return self._tokens(texts).to_tensor(PADDING)

    def network_output(self, x: tf.Tensor, skips_padding: bool) -> tuple[tf.Tensor, Tokens]:
        sums, tokens = self._window_sums(x, skips_padding)
        return unit_length(sums), tokens

    def lite_piece(
        self, ids: tf.Tensor, with_earlier: Callable[[tf.Tensor], tf.Tensor]
    ) -> tf.Tensor | WithTokens[Block, Tokens]:
        """Do as `lite_graph` does for a piece of a text, and add the earlier pieces' embedding."""
        sums, tokens = self._window_sums(ids, False)
        return self._finished_graph(unit_length(with_earlier(sums)), tokens)

    def _window_sums(self, x: tf.Tensor, skips_padding: bool) -> tuple[tf.Tensor, Tokens]:
        """Return each row's weighted sum of window embeddings, (rows, width), and its tokens."""
        rows, (ids, weights, owners) = tf.shape(x)[0], self._window_ids(x)
        if skips_padding:
            ids, weights, owners = (tf.boolean_mask(t, weights > 0) for t in (ids, weights, owners))
        embeddings, vectors = (
            self._in_steps(ids) if skips_padding else self.network.lean().call(ids)
        )
        sums = tf.math.unsorted_segment_sum(embeddings * tf.expand_dims(weights, 1), owners, rows)
        real = tf.cast(ids > PADDING, tf.int32) * tf.cast(tf.expand_dims(weights, 1) > 0, tf.int32)
        token_rows = tf.reshape(tf.expand_dims(owners + 1, 1) * real - 1, [-1])
        flat = tf.reshape(vectors, (-1, self.network.token_width))
        return tf.reshape(sums, (-1, self.network.width)), Tokens(flat, token_rows, rows)

    def _window_ids(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Cut (rows, tokens) as `windows` does, into as many windows for each row.

        Returns the ids, (windows, tokens), and each window's weight and row. Padding weighs 0.
        """
        rows, width, prompt = tf.shape(ids)[0], tf.shape(ids)[1], self._prompt
        longest = width - 2 - prompt
        size = tf.clip_by_value(longest, 1, self._room)
        each = tf.maximum((longest + size - 1) // size, 1)
        owners, place = tf.range(rows * each) // each, tf.range(rows * each) % each
        counts = tf.reduce_sum(tf.cast(ids > PADDING, tf.int32), axis=1) - 2 - prompt
        held = tf.minimum(tf.maximum(tf.gather(counts, owners) - place * size, 0), size)
        position = tf.expand_dims(tf.range(size + 2 + prompt), 0)
        end = tf.expand_dims(held + 1 + prompt, 1)
        skipped = tf.expand_dims(place * size, 1) * tf.cast(position > prompt, tf.int32)
        places = tf.expand_dims(owners * width, 1) + skipped + position
        is_piece = tf.cast((position > 0) & (position < end), tf.int32)
        places = tf.minimum(places * is_piece, rows * width - 1)
        pieces = tf.gather(tf.reshape(ids, [-1]), places) * is_piece
        marks = (
            tf.cast(position < 1, tf.int32) * self.network.options["start"]
            + tf.cast(tf.equal(position, end), tf.int32) * self.network.options["end"]
            + tf.cast(position > end, tf.int32) * PADDING
        )
        weights = tf.maximum(held, tf.cast(place < 1, tf.int32))
        return pieces + marks, tf.cast(weights, tf.float32), owners

    def _in_steps(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Encode a few windows at a time, since attention takes many times the memory of tokens."""
        steps = (tf.shape(ids)[0] + _WINDOWS_A_STEP - 1) // _WINDOWS_A_STEP

        def encode(step: tf.Tensor, *arrays: tf.TensorArray) -> tuple[object, ...]:
            found = self.network.traced(ids[step * _WINDOWS_A_STEP : (step + 1) * _WINDOWS_A_STEP])
            return step + 1, *(a.write(step, part) for a, part in zip(arrays, found, strict=True))

        arrays = [tf.TensorArray(tf.float32, steps, infer_shape=False) for _ in range(2)]
        _, embeddings, vectors = tf.while_loop(
            lambda step, *_: step < steps, encode, (0, *arrays), parallel_iterations=1
        )
        return embeddings.concat(), vectors.concat()

    @property
    def resources(self) -> list[keras.Layer | tf.lookup.StaticHashTable]:
        if isinstance(self.tokenizer, OwnTokenizer):
            raise InputError(
                f"The tokenizer of {self.spec['preset']} does not run inside a SavedModel. Export "
                "to a .tflite file, or add --distil to export a small student of this model."
            )
        return [*internals.lookup_tables(self.tokenizer), *filter(None, [self._added_ids])]

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        lengths = random.integers(1, 8, rows)
        texts = [" ".join(base.pick(random, _SAMPLE_WORDS, count, gaps)) for count in lengths]
        return {self.columns[0]: base.utf8(texts)}

    def describe_for_client(self, encoding: dict[str, object]) -> None:
        base.append_to(encoding, "token_ids", self._for_client())

    def _for_client(self) -> dict[str, object]:
        tokenizer, kinds = self.tokenizer, keras_hub().tokenizers
        facts: dict[str, object] = {"tokenizer": type(tokenizer).__name__}
        if isinstance(tokenizer, OwnTokenizer):
            facts["tokenizer_json"] = tokenizer.described
        elif isinstance(tokenizer, kinds.WordPieceTokenizer):
            facts |= {
                "vocabulary": list(tokenizer.vocabulary),
                "strip_accents": tokenizer.strip_accents,
            }
        elif isinstance(tokenizer, kinds.RobertaTokenizer):
            facts |= {"vocabulary": dict(tokenizer.vocabulary), "merges": list(tokenizer.merges)}
        elif isinstance(tokenizer, kinds.XLMRobertaTokenizer):
            facts["sentencepiece"] = base64.b64encode(tokenizer.proto).decode()
        entry = {
            "column": self.columns[0],
            "prompt": "",
            "longest_word": 100,
            **self.network.options,
            **facts,
        }
        if self.spec["window"]:  # The file cuts the ids into windows itself.
            entry |= {"most_tokens": 2 * MOST_CHARACTERS, "most_characters": MOST_CHARACTERS}
            entry |= {"window_tokens": self._room, "prompt_tokens": self._prompt}
        return entry

    def save(self, stem: Path) -> None:
        super().save(stem)
        with tempfile.TemporaryDirectory() as scratch:
            self.tokenizer.save_assets(scratch)
            config = keras.saving.serialize_keras_object(self.tokenizer)
            if isinstance(self.tokenizer, keras_hub().tokenizers.BytePairTokenizer):
                config["config"] |= internals.GRAPH_ONLY
            write_json(Path(scratch, _TOKENIZER_FILE), config)
            shutil.make_archive(str(stem), "zip", scratch)

    @classmethod
    def load(cls, spec: EmbeddingSpec, files: Mapping[str, Path]) -> Self:
        encoder = super().load(spec, files)
        with tempfile.TemporaryDirectory() as scratch:
            shutil.unpack_archive(files[".zip"], scratch, "zip")
            tokenizer = keras.saving.deserialize_keras_object(
                read_json(Path(scratch, _TOKENIZER_FILE))
            )
            tokenizer.load_assets(scratch)
        return cls(spec, encoder.preset._replace(tokenizer=tokenizer))
