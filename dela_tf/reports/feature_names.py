"""The encoded features, named in the user's terms."""

from typing import Any, NamedTuple

from dela_tf.data import Schema
from dela_tf.data.columns import WORDS
from dela_tf.data.dataset import is_numbered
from dela_tf.layers.encoders import InputEncoder


class Feature(NamedTuple):
    """A name. A word and the feature for its first letters, its stem, share a `family`."""

    name: str
    family: tuple[str, str] | None = None
    is_stem: bool = False


def encoded_features(encoder: InputEncoder, schema: Schema) -> list[Feature]:
    """One per encoded feature: a column, a column's value, or a term of a text."""
    spec, names = encoder.spec, []
    if numbers := spec["numbers"]:
        columns = numbers.get("columns", schema.feature_names)
        if is_numbered(columns):
            columns = [f"feature {name}" for name in columns]
        kept = columns if numbers["keep"] is None else [columns[i] for i in numbers["keep"]]
        names += [*kept, *(f"{kept[index]} is missing" for index in numbers["flags"])]
    if categories := spec["categories"]:
        for column, values in zip(categories["columns"], categories["vocabularies"], strict=True):
            names += [f"{column} = {value}" if value else f"{column} is blank" for value in values]
    features = [Feature(name) for name in names]
    for text in spec["texts"]:
        prefix = f"{text['column']}: " if names or len(spec["texts"]) > 1 else ""
        features += [_term(term, text, prefix) for term in text["vocabulary"]]
    return features


def _term(term: str, text: dict[str, Any], prefix: str) -> Feature:
    if text["kind"] != WORDS:
        return Feature(f"{prefix}“{term.replace(' ', '')}”")
    if " " in term or len(term) < text["stem"]:
        return Feature(f"{prefix}“{term}”")
    start = term[: text["stem"]]
    is_stem = term == f"{start}~"
    return Feature(f"{prefix}“{f'{start}…' if is_stem else term}”", (prefix, start), is_stem)
