"""Text: TF-IDF of word or character n-grams, in any script."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.data import Schema
from dela_tf.data.matrices import Features, Matrix
from dela_tf.data.tables.columns import CHARACTERS, WORDS, ColumnKind, is_used
from dela_tf.data.tables.privacy import are_current, masked
from dela_tf.encoders import base
from dela_tf.encoders.base import (
    LARGE_VOCABULARY,
    PLAIN_VOCABULARY,
    SUBWORD_VOCABULARY,
    Arrays,
    ColumnEncoder,
    EncodingOptions,
    Feature,
    Tensors,
)
from dela_tf.encoders.embedding import chosen_encoders
from dela_tf.features.terms import LONGEST_WORD, UNSPACED, Terms, TermSpec
from dela_tf.layers.tensors import row_ids

_SPACE = r"[\p{Z}\p{Cc}]+"
# A token of its own: any symbol, and each character of a script that is written without spaces.
_SINGLE = rf"([^\p{{L}}\p{{M}}\p{{N}}' ]|[{UNSPACED}])"

_MOST_REMEMBERED = 2_000_000

_LARGE = (LARGE_VOCABULARY, "large")  # A stored training may take the commonest terms instead.
MOST_TERMS = {PLAIN_VOCABULARY: 10_000, SUBWORD_VOCABULARY: 100_000} | dict.fromkeys(
    _LARGE, 200_000
)
_LONGEST_NGRAM = {WORDS: 2, CHARACTERS: 4}
_STEM = 4
_SUBWORDS = (4, 5)
_PAIR_WEIGHT = 0.5  # Pairs are rare, so their IDF would drown the words that they are made of.
_FEWEST_ROWS_TO_PRUNE = 100
_TELLING_IDF = 5.0  # A word in under 0.7% of the rows takes nothing from its pairs' worth.
_CHARACTERS_A_BATCH = 8_000_000
_TERMS_PER_SAMPLE_TEXT = 6


def spaced_tokens(texts: tf.Tensor, kind: str) -> tf.Tensor:
    """(rows,) strings with spaces between the tokens. Characters keep their case; words do not."""
    texts = tf.strings.strip(tf.strings.regex_replace(texts, _SPACE, " "))
    if kind == CHARACTERS:
        return tf.strings.regex_replace(tf.strings.regex_replace(texts, " ", "_"), "(.)", r"\1 ")
    texts = tf.strings.regex_replace(tf.strings.lower(texts, encoding="utf-8"), "\u2019", "'")
    texts = tf.strings.regex_replace(texts, _SINGLE, r" \1 ")
    # An apostrophe at the edge of a word is a quotation mark.
    return tf.strings.regex_replace(" " + texts + " ", "[' ]* [' ]*", " ")


def terms_of(
    texts: tf.Tensor, kind: str, longest: int, stem: int, subwords: Sequence[int] = ()
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return every term in (rows,) strings, as `Terms` forms them, and its row; both (terms,)."""
    tokens = tf.strings.split(spaced_tokens(texts, kind))
    ngrams = tf.strings.ngrams(tokens, list(range(1, longest + 1)))
    long_enough = tf.strings.length(tokens.flat_values, unit="UTF8_CHAR") >= stem
    words, rows = (tf.boolean_mask(t, long_enough) for t in (tokens.flat_values, row_ids(tokens)))
    stems = tf.strings.substr(words, 0, stem, unit="UTF8_CHAR") + "~"
    found = [(ngrams.flat_values, row_ids(ngrams)), (stems, rows)]
    for size in subwords:
        marked = (
            "<" + tf.strings.substr(tokens.flat_values, 0, LONGEST_WORD, unit="UTF8_CHAR") + ">"
        )
        runs = tf.ragged.range(
            tf.strings.length(marked, unit="UTF8_CHAR") - size + 1, row_splits_dtype=tf.int64
        )
        word, starts = row_ids(runs), runs.flat_values
        lengths = tf.fill(tf.shape(starts), size)
        pieces = tf.strings.substr(tf.gather(marked, word), starts, lengths, unit="UTF8_CHAR")
        found.append(("#" + pieces, tf.gather(row_ids(tokens), word)))
    terms, term_rows = zip(*found, strict=True)
    return tf.concat(terms, 0), tf.concat(term_rows, 0)


class TermCounts:
    """Document frequencies. Between batches, the rarest terms past two million are forgotten.

    Attributes:
        rows: How many rows have been counted.
    """

    def __init__(self) -> None:
        self.rows = 0
        self._terms, self._counts = tf.constant([], tf.string), np.zeros(0, np.int64)

    def add(self, found: tf.Tensor, rows: tf.Tensor, height: int) -> None:
        """Count a batch of `height` rows, given every term in it and its row; both (terms,)."""
        if len(self._counts) > _MOST_REMEMBERED:
            self._terms, self._counts = self.commonest(_MOST_REMEMBERED)
        self._terms, ids = tf.unique(tf.concat([self._terms, found], 0), tf.int64)
        known, shape = len(self._counts), (height, len(self._terms))
        cells = rows.numpy(), ids.numpy()[known:]
        counts = sp.csr_matrix((np.ones(len(rows), bool), cells), shape).getnnz(axis=0)
        self._counts = counts + np.pad(self._counts, (0, shape[1] - known))
        self.rows += height

    def commonest(self, most: int, fewest_rows: int = 1) -> tuple[tf.Tensor, np.ndarray]:
        """Return the terms and their counts, both (terms,). A tie goes to the one seen first."""
        best = np.argsort(-self._counts, kind="stable")[:most]
        best = best[self._counts[best] >= fewest_rows]
        return tf.gather(self._terms, best), self._counts[best]

    def most_telling(self, most: int, fewest_rows: int = 1) -> tuple[tf.Tensor, np.ndarray]:
        """Do as `commonest` does, but let rare words oust the pairs that add little to their words.

        Such a pair has a very common word, or is in nearly every row that has its rarer word.
        """
        terms, counts = self.commonest(len(self._counts), fewest_rows)
        words, height = tf.strings.split(terms, " "), len(counts)
        ids = tf.unique(tf.concat([terms, words.flat_values], 0)).idx.numpy()[height:]
        own, starts = counts[np.minimum(ids, height - 1)], words.row_starts().numpy()
        commoner, rarer = (each.reduceat(own, starts) for each in (np.maximum, np.minimum))
        rarity = np.minimum(1, np.log(self.rows / commoner) / _TELLING_IDF)
        worth = np.where(words.row_lengths() > 1, rarity**2 * (1 - counts / (rarer + 1)), 1)
        best = np.sort(np.argsort(-counts * worth, kind="stable")[:most])
        return tf.gather(terms, best), counts[best]


def _terms_by(spec: TermSpec, texts: tf.Tensor | np.ndarray) -> tuple[tf.Tensor, tf.Tensor]:
    texts = base.rewritten(tf.convert_to_tensor(texts), spec["placeholders"])
    return terms_of(texts, spec["kind"], spec["longest_ngram"], spec["stem"], spec["subwords"])


def _blank_spec(column: str, kind: str, options: EncodingOptions) -> TermSpec:
    has_subwords = options.vocabulary == SUBWORD_VOCABULARY and kind == WORDS
    as_it_is = kind == CHARACTERS and column in options.named_columns  # Such as a column of links.
    return {
        "columns": [column],
        "kind": kind,
        "longest_ngram": _LONGEST_NGRAM[kind],
        "stem": _STEM,
        "vocabulary": [],
        "idf": [],
        "row_length": base.ROW_LENGTH,
        "subwords": list(_SUBWORDS) if has_subwords else [],
        "placeholders": () if as_it_is else options.placeholders,
    }


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    """Group texts by their total length, since all terms of a batch are in memory at once."""
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        if (size := size + len(text) + 1) >= _CHARACTERS_A_BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@base.register("terms")
class TermEncoder(ColumnEncoder[TermSpec]):
    """Encodes one column of text as a sparse block of TF-IDF weights."""

    kinds = (ColumnKind(WORDS), ColumnKind(CHARACTERS))

    def __init__(self, spec: TermSpec) -> None:
        super().__init__(spec)
        self.terms, self.table = Terms(spec), base.lookup_table(spec["vocabulary"])
        self.idf = self.terms.idf

    @classmethod
    def fit_encode(
        cls, table: pd.DataFrame, kinds: Mapping[str, str], options: EncodingOptions
    ) -> Iterator[tuple[Self, Matrix]]:
        embedded = {} if options.terms else chosen_encoders(kinds, options.encoders)
        for name in (name for name in cls.own_columns(kinds) if name not in embedded):
            if encoder := cls._of_tables([table], _blank_spec(name, kinds[name], options), options):
                yield encoder, encoder.encode(table)

    def refitted(self, tables: Iterable[pd.DataFrame], options: EncodingOptions) -> Self:
        if options.vocabulary not in _LARGE:
            return self
        return self._of_tables(tables, self.spec, options) or self

    def extended(self, table: pd.DataFrame, options: EncodingOptions) -> tuple[Self, np.ndarray]:
        old, blank = self.spec, _blank_spec(self.columns[0], self.spec["kind"], options)
        most = int(options.max_features or max(self.width // 3 * 2, MOST_TERMS[options.vocabulary]))
        spec: TermSpec = {**old, "placeholders": blank["placeholders"]}
        if not (fresh := self._of_tables([table], spec, options, most)):
            return self, np.arange(self.width)
        # Terms that were counted without placeholders may be private.
        keeps = bool(old["placeholders"]) or not spec["placeholders"]
        retired = set(self.terms.encode(options.retired_texts).columns.tolist())
        kept = [term for k, term in enumerate(old["vocabulary"] * keeps) if k not in retired]
        if spec["placeholders"] and not are_current(old["placeholders"]):
            kept = [
                term for term in kept if not re.search(r"\d{3}|@", term)
            ]  # They may be private.
        terms = base.grown(fresh.spec["vocabulary"], kept, most)
        before = pd.Index(old["vocabulary"], dtype=object).get_indexer(terms)
        idf = [old["idf"][k] if k >= 0 else fresh.spec["idf"][i] for i, k in enumerate(before)]
        return type(self)({**spec, "vocabulary": terms, "idf": idf}), before

    @classmethod
    def _of_tables(
        cls, tables: Iterable[pd.DataFrame], spec: TermSpec, options: EncodingOptions, most: int = 0
    ) -> Self | None:
        counts, texts = TermCounts(), (t for table in tables for t in table[spec["columns"][0]])
        for batch in _batches(map(masked, texts) if are_current(spec["placeholders"]) else texts):
            counts.add(*_terms_by(spec, base.utf8(batch)), len(batch))
        return cls._of_counts(counts, spec, options, most)

    @classmethod
    def _of_counts(
        cls, counts: TermCounts, spec: TermSpec, options: EncodingOptions, most: int = 0
    ) -> Self | None:
        """Return an encoder of the commonest terms, if there are any, and of the labels' words."""
        most = most or int(options.max_features or MOST_TERMS[options.vocabulary])
        selects = options.vocabulary == LARGE_VOCABULARY and spec["kind"] == WORDS
        choose = counts.most_telling if selects else counts.commonest
        keeps_rare = options.rare_terms and counts.rows < _FEWEST_ROWS_TO_PRUNE
        terms, rows_with = choose(most, 1 if keeps_rare else 2)
        if not (vocabulary := [term.decode() for term in terms.numpy()]):
            return None
        if spec["kind"] == WORDS and not options.max_features:
            texts = base.utf8([text for wording in options.label_texts for text in wording])
            named = (
                (term.decode() for term in tf.unique(_terms_by(spec, texts)[0]).y.numpy())
                if len(texts)
                else ()
            )
            known = set(vocabulary)
            vocabulary += [term for term in named if term not in known and " " not in term]
            rows_with = np.pad(rows_with, (0, len(vocabulary) - len(known)), constant_values=1)
        idf = np.log((1 + counts.rows) / (1 + rows_with)) + 1
        if spec["kind"] == WORDS:
            idf *= [_PAIR_WEIGHT if " " in term else 1 for term in vocabulary]
        return cls({**spec, "vocabulary": vocabulary, "idf": idf.round(6).tolist()})

    @property
    def width(self) -> int:
        return len(self.idf)

    def encode(self, x: Features) -> Matrix:
        return self.terms.encode(x[self.columns[0]].tolist()).to_csr()

    def graph(self, inputs: Tensors) -> tf.SparseTensor:
        found, rows = _terms_by(self.spec, texts := inputs[self.columns[0]])
        height = tf.size(texts, tf.int64)
        terms, width = self.table.lookup(found), self.width
        cells, _, counts = tf.unique_with_counts(tf.boolean_mask(rows * width + terms, terms >= 0))
        rows, terms = cells // width, cells % width
        weights = (1 + tf.math.log(tf.cast(counts, tf.float32))) * tf.gather(self.idf, terms)
        squares = tf.math.unsorted_segment_sum(tf.square(weights), rows, height)
        weights *= self.spec["row_length"] * tf.math.rsqrt(tf.gather(squares, rows))
        return tf.SparseTensor(tf.stack([rows, terms], axis=1), weights, [height, width])

    def describe(self, texts: Sequence[str]) -> Matrix | None:
        is_prose = self.spec["kind"] == WORDS
        return (
            self.encode(pd.DataFrame({self.columns[0]: texts}, dtype=object)) if is_prose else None
        )

    def novelty(self, x: Features, was_trained: bool = False) -> np.ndarray:
        """Return the share of each row's words, or characters, that are not in the vocabulary."""
        texts = x[self.columns[0]].tolist()
        if not was_trained:
            return self.terms.novelty(texts)
        # The rarest words that any row has would not be in the vocabulary without that row.
        held = self.idf[self.terms.encode(texts).columns]
        common = self.idf < held.max(initial=0)
        vocabulary = list(itertools.compress(self.spec["vocabulary"], common))
        return Terms({**self.spec, "vocabulary": vocabulary}).novelty(texts)

    def novelty_graph(self, inputs: Tensors) -> tf.Tensor:
        texts = base.rewritten(inputs[self.columns[0]], self.spec["placeholders"])
        tokens = tf.strings.split(spaced_tokens(texts, self.spec["kind"]))
        unknown = tf.cast(self.table.lookup(tokens.flat_values) < 0, tf.float32)
        return tf.math.unsorted_segment_mean(unknown, row_ids(tokens), tf.size(texts))

    def describe_for_client(self, encoding: dict[str, object]) -> None:
        base.append_to(encoding, "texts", {"column": self.columns[0], **self.spec})

    def features(self, schema: Schema) -> list[Feature]:
        several = sum(map(is_used, (schema.kinds or {}).values())) > 1
        prefix = f"{self.columns[0]}: " * several
        return [self._feature(term, prefix) for term in self.spec["vocabulary"]]

    def _feature(self, term: str, prefix: str) -> Feature:
        if self.spec["kind"] != WORDS:
            return Feature(f"{prefix}“{term.replace(' ', '')}”")
        if term[0] == "#" and term[1:2] not in " ":
            run = term[1:].replace("<", "").replace(">", "")
            return Feature(f"{prefix}“{'…' * (term[1] != '<')}{run}{'…' * (term[-1] != '>')}”")
        if " " in term or len(term) < self.spec["stem"]:
            return Feature(f"{prefix}“{term}”")
        start = term[: self.spec["stem"]]
        is_stem = term == f"{start}~"
        return Feature(f"{prefix}“{f'{start}…' if is_stem else term}”", (prefix, start), is_stem)

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        words = [
            term for term in self.spec["vocabulary"][:200] if not re.search(r"^#|~$|\d|@", term)
        ]
        texts = [
            " ".join(base.pick(random, words, _TERMS_PER_SAMPLE_TEXT, gaps)) for _ in range(rows)
        ]
        return {self.columns[0]: base.utf8([*texts[:-1], ""] if gaps and rows > 1 else texts)}
