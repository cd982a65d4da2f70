"""The JSON file that describes an export: `NAME.tflite.json`, or a SavedModel's `metadata.json`."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

from dela_tf.features.categories import CategorySpec
from dela_tf.features.terms import TermSpec
from dela_tf.features.token_ids import TokenizerSpec
from dela_tf.run.predictor import Record


class Input(TypedDict):
    """One input tensor, and the `column` that fills it. An axis of any length is None."""

    dtype: str
    shape: list[int | None]
    column: NotRequired[str]


class ColumnTerms(TermSpec):
    """The terms of one `column`."""

    column: str


class ColumnPixels(TypedDict):
    """The height and the width to which a `column`'s pictures are fitted."""

    column: str
    size: tuple[int, int]
    eight_bits: bool


class Block(TypedDict):
    """Any other encoded column. The rest of its keys are the spec of the encoder of its `type`."""

    type: str
    columns: list[str]
    width: int


class Encoding(TypedDict):
    """How a client turns a table's columns into a TFLite file's inputs."""

    numbers: list[str]
    categories: CategorySpec | None
    texts: list[ColumnTerms]
    token_ids: NotRequired[list[TokenizerSpec]]
    pixels: NotRequired[list[ColumnPixels]]
    blocks: NotRequired[list[Block]]


class About(TypedDict):
    """What both kinds of export say of themselves. `texts` and `pictures` name inputs."""

    labels: list[str]
    inputs: dict[str, Input]
    texts: NotRequired[list[str]]
    pictures: NotRequired[list[str]]
    columns: NotRequired[list[str]]
    choices: NotRequired[dict[str, list[str]]]


class Facts(About):
    """A TFLite export's description. Its `encoding` is None if it takes a matrix."""

    format_version: int
    encoding: Encoding | None
    schema: Mapping[str, object]
    record: Record
    most_unknown_words: NotRequired[dict[str, float]]
