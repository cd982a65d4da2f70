"""Text through a pretrained tokenizer and network."""

import base64
import hashlib
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import keras
import numpy as np
import tensorflow as tf

from dela_tf import internals
from dela_tf.data.matrices import Features, RowIndex
from dela_tf.data.tables.columns import CHARACTERS, WORDS, ColumnKind
from dela_tf.encoders import base
from dela_tf.encoders.base import Arrays, Tensors
from dela_tf.encoders.pretrained.embedding import EmbeddingEncoder, EmbeddingSpec
from dela_tf.encoders.pretrained.networks import PADDING
from dela_tf.encoders.pretrained.presets import Preset, keras_hub
from dela_tf.errors import notify
from dela_tf.files import read_json, write_json

_TOKENS_PER_BATCH, _TEXTS_PER_BATCH = 1024, 2048
_MOST_CHARACTERS_PER_TOKEN = 20  # The rest of a long text is not even tokenised.
_SAMPLE_WORDS = ["the", "order", "is", "late", "Thanks", "caf\u00e9", "12", "!"]
_TOKENIZER_FILE = "tokenizer.json"


class TokenRows:
    """Each row's token ids. A batch is padded only to its own longest row."""

    def __init__(self, ids: list[np.ndarray]) -> None:
        self.ids, self.lengths = ids, np.array([len(row) for row in ids])
        self.keys = [hashlib.sha256(row.tobytes()).hexdigest() for row in ids]
        self.shape = (len(ids), None)

    def __getitem__(self, rows: RowIndex) -> np.ndarray:
        chosen = np.arange(len(self.ids))[rows] if isinstance(rows, slice) else np.asarray(rows)
        batch = np.full((len(chosen), self.lengths[chosen].max()), PADDING, np.int32)
        for padded, row in zip(batch, chosen, strict=True):
            padded[: self.lengths[row]] = self.ids[row]
        return batch

    def batches(self, rows: np.ndarray) -> list[np.ndarray]:
        """Sort by length, and give each batch about the same number of tokens."""
        rows, batches = rows[np.argsort(-self.lengths[rows], kind="stable")], []
        while len(rows):
            count = max(1, _TOKENS_PER_BATCH // self.lengths[rows[0]])
            batches.append(rows[:count])
            rows = rows[count:]
        return batches


@base.register("text embedding")
class TextEmbeddingEncoder(EmbeddingEncoder):
    """Encodes a column of text. An export tokenises it with TensorFlow Text's operations."""

    kinds = (ColumnKind(WORDS), ColumnKind(CHARACTERS))
    row_length, lite_suffix = base.ROW_LENGTH, "ids"

    def __init__(self, spec: EmbeddingSpec, preset: Preset) -> None:
        super().__init__(spec, preset)
        if preset.tokenizer is not None and (longest := self.network.options.get("longest_word")):
            internals.limit_words_by_characters(preset.tokenizer, longest)

    @property
    def tokenizer(self) -> keras.Layer:
        """KerasHub's tokenizer."""
        return self.preset.tokenizer

    def _tokens(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """Return the ids between the start and end tokens, and which of the texts were cut."""
        options = self.network.options
        room = options["most_tokens"] - 2
        if prompt := options.get("prompt"):
            texts = prompt + texts
        start = tf.strings.substr(texts, 0, room * _MOST_CHARACTERS_PER_TOKEN, unit="UTF8_CHAR")
        was_cut = tf.strings.length(start) < tf.strings.length(texts)
        if options["bert_cleaning"]:  # BERT drops control characters, where KerasHub splits there.
            start = tf.strings.regex_replace(start, r"[\t\n\r\p{Z}]", " ")
            start = tf.strings.regex_replace(start, r"[\p{Cc}\p{Cf}\p{Co}\x{fffd}]", "")
        if options["lowercase"]:  # BERT lowers a sigma alike wherever it stands in a word.
            start = tf.strings.lower(tf.strings.regex_replace(start, "\u03a3", "\u03c3"), "utf-8")
        ids = tf.cast(self._tokenize(start), tf.int32)
        ends = [tf.fill((tf.size(texts), 1), options[end]) for end in ("start", "end")]
        return tf.concat([ends[0], ids[:, :room], ends[1]], 1), was_cut | (ids.row_lengths() > room)

    def _tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """KerasHub takes another path, in Python, when it is not being traced."""
        if not hasattr(self, "_traced_tokenizer"):
            signature = [tf.TensorSpec((None,), tf.string)]
            self._traced_tokenizer = tf.function(self.tokenizer.tokenize, input_signature=signature)
        return self._traced_tokenizer(texts)

    def network_rows(self, x: Features) -> TokenRows:
        texts, ids, cut = base.utf8(x[self.columns[0]]), [], 0
        for start in range(0, len(texts), _TEXTS_PER_BATCH):
            tokens, was_cut = self._tokens(tf.constant(texts[start : start + _TEXTS_PER_BATCH]))
            ids += np.split(tokens.flat_values.numpy(), tokens.row_splits.numpy()[1:-1])
            cut += int(was_cut.numpy().sum())
        if cut:
            notify(
                f"{cut:,} of {len(texts):,} texts in {self.columns[0]!r} are longer than the "
                f"encoder's {self.network.options['most_tokens']} tokens; it reads their start."
            )
        return TokenRows(ids)

    def lite_input(self, inputs: Tensors) -> tf.Tensor:
        return self._tokens(inputs[self.columns[0]])[0].to_tensor(PADDING)

    @property
    def resources(self) -> list[keras.Layer | tf.lookup.StaticHashTable]:
        return internals.lookup_tables(self.tokenizer)

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        lengths = random.integers(1, 8, rows)
        texts = [" ".join(base.pick(random, _SAMPLE_WORDS, count, gaps)) for count in lengths]
        return {self.columns[0]: base.utf8(texts)}

    def describe_for_client(self, encoding: dict[str, object]) -> None:
        tokenizer, kinds = self.tokenizer, keras_hub().tokenizers
        facts: dict[str, object] = {"tokenizer": type(tokenizer).__name__}
        if isinstance(tokenizer, kinds.WordPieceTokenizer):
            facts |= {
                "vocabulary": list(tokenizer.vocabulary),
                "strip_accents": tokenizer.strip_accents,
            }
        elif isinstance(tokenizer, kinds.XLMRobertaTokenizer):
            facts["sentencepiece"] = base64.b64encode(tokenizer.proto).decode()
        entry = {"column": self.columns[0], **self.network.options, **facts}
        base.append_to(encoding, "token_ids", entry)

    def save(self, stem: Path) -> None:
        super().save(stem)
        with tempfile.TemporaryDirectory() as scratch:
            self.tokenizer.save_assets(scratch)
            config = keras.saving.serialize_keras_object(self.tokenizer)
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
