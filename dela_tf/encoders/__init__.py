"""Column encoders, which turn raw columns into the features that a model trains on."""

# Features come in the order of these imports.
# ruff: noqa: I001
from dela_tf.encoders.base import ColumnEncoder, EncodingOptions, Feature, register
from dela_tf.encoders.numbers import NumberEncoder
from dela_tf.encoders.categories import CategoryEncoder
from dela_tf.encoders.terms import TermEncoder
from dela_tf.encoders.text_embedding import TextEmbeddingEncoder
from dela_tf.encoders.picture_embedding import PictureEncoder
from dela_tf.encoders.dates import DateEncoder
from dela_tf.encoders.lists import ListEncoder
from dela_tf.encoders.vectors import VectorEncoder
from dela_tf.encoders.input_encoder import InputEncoder

__all__ = [
    "CategoryEncoder",
    "ColumnEncoder",
    "DateEncoder",
    "EncodingOptions",
    "Feature",
    "InputEncoder",
    "ListEncoder",
    "NumberEncoder",
    "PictureEncoder",
    "TermEncoder",
    "TextEmbeddingEncoder",
    "VectorEncoder",
    "register",
]
