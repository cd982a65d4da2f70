"""The encoded features, named in the user's terms."""

from dela_tf.data import Schema
from dela_tf.data.columns import WORDS
from dela_tf.data.dataset import is_numbered
from dela_tf.layers.encoders import InputEncoder


def encoded_names(encoder: InputEncoder, schema: Schema) -> list[str]:
    """One name per encoded feature: a column, a column's value, or a term of a text."""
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
    only_input = not names and len(spec["texts"]) == 1
    for text in spec["texts"]:
        prefix = "" if only_input else f"{text['column']}: "
        names += [f"{prefix}“{_term(term, text['kind'])}”" for term in text["vocabulary"]]
    return names


def _term(term: str, kind: str) -> str:
    if kind != WORDS:
        return term.replace(" ", "")
    is_stem = term.endswith("~") and len(term) > 1 and " " not in term
    return f"{term[:-1]}…" if is_stem else term
