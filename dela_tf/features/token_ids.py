"""Texts as a pretrained network's token ids, and batches of those."""

import base64
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Required, TypedDict, cast

import numpy as np

from dela_tf.features.pixels import PADDING
from dela_tf.support.errors import InputError

MOST_CHARACTERS_PER_TOKEN = 20  # Where a text is cut, the rest is not even tokenised.
SUMMARY_MARK = -2  # An id below this says how many numbers of a summary follow it.
_BYTE_PAIR_WORD = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


class TokenizerSpec(TypedDict, total=False):
    """How one column's texts become ids, which begin with `start` and end with `end`.

    The pieces come from `tokenizer_json`, from a `sentencepiece` model in Base64, or from a
    `vocabulary`, which is a list for WordPiece and has `merges` for byte pairs. A file that has a
    `summary` output takes a long text in pieces of whole windows.
    """

    column: Required[str]
    tokenizer: Required[str]
    prompt: Required[str]
    lowercase: Required[bool]
    start: Required[int]
    end: Required[int]
    most_tokens: Required[int]
    most_characters: int
    added_tokens: dict[str, int]
    tokenizer_json: str
    sentencepiece: str
    vocabulary: list[str] | dict[str, int]
    merges: list[str]
    longest_word: int
    strip_accents: bool
    splits_chinese: bool
    summary: str
    prompt_tokens: int
    window_tokens: int


def too_long(column: str, characters: int, limit: int) -> InputError:
    """Return the error for a text that an encoder will not read."""
    return InputError(
        f"A text in {column!r} has {characters:,} characters, past the encoder's limit of "
        f"{limit:,}; split it into several rows."
    )


def added_token_pattern(tokens: Iterable[str]) -> str:
    """Return a pattern that finds these tokens, the longest first, in Python and in TensorFlow."""
    ordered = sorted(tokens, key=len, reverse=True)
    return "|".join(re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", token) for token in ordered)


def padded(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Stack ids to int32 of shape (rows, the most tokens)."""
    batch = np.full((len(rows), max(map(len, rows))), PADDING, np.int32)
    for filled, row in zip(batch, rows, strict=True):
        filled[: len(row)] = row
    return batch


def batches_by_length(lengths: np.ndarray, budget: int) -> list[np.ndarray]:
    """Divide positions, the longest first, into batches of about `budget` once they are padded."""
    order, batches = np.argsort(-lengths, kind="stable"), []
    while len(order):
        count = max(1, budget // lengths[order[0]])
        batches.append(order[:count])
        order = order[count:]
    return batches


class Tokenizer:
    """Gives the ids of KerasHub's tokenizer, from an entry of `token_ids` in a TFLite export."""

    def __init__(self, spec: TokenizerSpec) -> None:
        self._spec, self.summary = spec, spec.get("summary", "")
        if "tokenizer_json" in spec:
            self._pieces = own_pieces(spec["tokenizer_json"])
        elif "sentencepiece" in spec:
            self._pieces = _sentence_pieces(spec)
        elif "vocabulary" in spec:
            self._pieces = _byte_pairs(spec) if "merges" in spec else _word_pieces(spec)
        else:
            raise InputError(
                f"A {spec['tokenizer']} runs only in TensorFlow; predict with the RUN or a "
                "SavedModel."
            )

    def __call__(self, texts: Iterable[str]) -> list[np.ndarray]:
        """Return each text's ids, with the start and end tokens."""
        spec, room, found = self._spec, self._spec["most_tokens"] - 2, []
        for text in texts:
            if len(text) > (limit := spec.get("most_characters", len(text))):
                raise too_long(spec["column"], len(text), limit)
            ids = self._ids((spec["prompt"] + text)[: MOST_CHARACTERS_PER_TOKEN * room])
            found.append(np.array([spec["start"], *ids[:room], spec["end"]], np.int32))
        return found

    def _ids(self, text: str) -> list[int]:
        if self._spec["lowercase"]:
            text = text.replace("\u03a3", "\u03c3").lower()
        if not (added := self._spec.get("added_tokens")):
            return self._pieces(text)
        parts = filter(None, re.split(f"({added_token_pattern(added)})", text))
        return [
            k for part in parts for k in ([added[part]] if part in added else self._pieces(part))
        ]

    def pieces(self, ids: np.ndarray, most_tokens: int) -> list[np.ndarray]:
        """Cut a text's ids at the ends of windows, if the file can take it in pieces."""
        if not self.summary:
            return [ids]
        head, window = 1 + self._spec["prompt_tokens"], self._spec["window_tokens"]
        step, body = max(1, most_tokens // window) * window, ids[head:-1]
        starts = range(0, max(1, len(body)), step)
        return [np.concatenate([ids[:head], body[k : k + step], ids[-1:]]) for k in starts]


def after_summary(summary: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Put a file's float32 `summary` of a text's earlier pieces before the next piece's ids."""
    return np.concatenate([[SUMMARY_MARK - len(summary)], summary.view(np.int32), ids], dtype="i4")


def own_pieces(described: str) -> Callable[[str], list[int]]:
    """Return the tokenizer in a `tokenizer.json`. Special tokens in a text are ordinary words."""
    from tokenizers import Tokenizer

    encode = partial(Tokenizer.from_str(described).compile().encode, padding=None, truncation=None)
    return lambda text: list(encode(text, add_special_tokens=False, encode_special_tokens=True).ids)


def end_ids(described: str) -> tuple[int, int]:
    """Return the ids that the tokenizer in a `tokenizer.json` puts before and after a text."""
    from tokenizers import Tokenizer

    start, end = Tokenizer.from_str(described).compile().encode("", padding=None).ids
    return int(start), int(end)


def _sentence_pieces(spec: TokenizerSpec) -> Callable[[str], list[int]]:
    from sentencepiece import SentencePieceProcessor

    pieces = SentencePieceProcessor(model_proto=base64.b64decode(spec["sentencepiece"]))
    return lambda text: [(piece or 2) + 1 for piece in pieces.encode(text)]  # As fairseq numbers.


def _word_pieces(spec: TokenizerSpec) -> Callable[[str], list[int]]:
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    ids = {token: k for k, token in enumerate(spec["vocabulary"])}
    bert = Tokenizer(models.WordPiece(ids, max_input_chars_per_word=spec["longest_word"]))
    bert.normalizer = normalizers.BertNormalizer(
        True, spec.get("splits_chinese", True), spec["strip_accents"], spec["lowercase"]
    )
    bert.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    compiled, dropped = bert.compile(), ("Cf", "Mn") if spec["strip_accents"] else ("Cf",)

    def encode(text: str) -> list[int]:
        if not text.isascii():  # The library's tables lack the marks of recent years.
            text = "".join(c for c in text if unicodedata.category(c) not in dropped)
        return list(compiled.encode(text).ids)

    return encode


def _byte_pairs(spec: TokenizerSpec) -> Callable[[str], list[int]]:
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers

    merges = [(first, second) for first, _, second in (m.partition(" ") for m in spec["merges"])]
    ids = cast(dict[str, int], spec["vocabulary"])
    roberta = Tokenizer(models.BPE(ids, merges, byte_level=True))
    roberta.pre_tokenizer = pre_tokenizers.Split(Regex(_BYTE_PAIR_WORD), "isolated")
    compiled = roberta.compile()
    return lambda text: list(compiled.encode(text).ids)
