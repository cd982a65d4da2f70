"""Chooses the encoder for a column of text that nobody has named one for."""

import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from dela_tf.data import Schema
from dela_tf.data.meanings import label_texts
from dela_tf.data.tables.columns import WORDS
from dela_tf.embedders import catalogue
from dela_tf.embedders.presets import keras_hub, load_preset
from dela_tf.support.errors import InputError, notify

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

SETTING, NO_ENCODER = "DELA_TEXT_ENCODER", "none"
_TEXTS_TO_TRY, _CHARACTERS_TO_TRY, _SHORTEST_TEXT = 300, 500, 25
_SHORTEST_LABELS = 60  # The names of a few tags could be taken for any language.
_NOT_ENGLISH, _FOREIGN_SHARE = 0.01, 0.15


def text_encoder_for(texts: Sequence[str], wordings: Sequence[Sequence[str]] = ()) -> str:
    """Return the English encoder, unless many texts or the labels' words are in other languages.

    The environment variable `DELA_TEXT_ENCODER` may name an encoder to take instead.
    """
    if (named := os.environ.get(SETTING, NO_ENCODER)) not in ("", NO_ENCODER):
        return named
    sample = [t[:_CHARACTERS_TO_TRY] for t in texts[:: max(1, len(texts) // _TEXTS_TO_TRY)]]
    # A short text says little about its language, so all short ones are judged together.
    short = [text for text in sample if 0 < len(text) < _SHORTEST_TEXT]
    foreign = sum(_is_foreign(text) for text in sample if len(text) >= _SHORTEST_TEXT)
    foreign += len(short) * _is_foreign(" ".join(short))
    labels = " ".join(wordings[-1]) if wordings else ""
    if foreign > _FOREIGN_SHARE * sum(map(bool, sample)) or (
        len(labels) >= _SHORTEST_LABELS and _is_foreign(labels)
    ):
        return catalogue.MULTILINGUAL
    return catalogue.DEFAULTS[WORDS]


def available_text_encoder(is_needed: bool, table: pd.DataFrame, schema: Schema) -> bool:
    """Say whether the default encoder of every column of text can be loaded.

    If one cannot, labelled rows can still train a model by their terms, unless it `is_needed`.
    """
    if os.environ.get(SETTING) == NO_ENCODER:
        return False
    described = label_texts(schema.label_names, schema.options.descriptions)
    try:
        keras_hub()
        for column in (name for name, kind in (schema.kinds or {}).items() if kind == WORDS):
            load_preset(text_encoder_for(table[column].tolist(), described))
    except InputError as error:
        if is_needed:
            raise
        notify(f"Training without a pretrained encoder, which would be more accurate. {error}")
        return False
    return True


def _is_foreign(text: str) -> bool:
    if len(text.encode()) < _SHORTEST_TEXT:
        return False
    # Related languages share their probability, so the likeliest one may have little.
    return bool(dict(_identifier().rank(text.lower()))["en"] < _NOT_ENGLISH)


@functools.cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
