"""What labels mean: their names as words, and the descriptions that a user gives them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dela_tf.data.dataset import Schema
from dela_tf.data.matrices import Matrix
from dela_tf.data.tables.columns import IMAGE, WORDS
from dela_tf.data.tokens import TokenVectors
from dela_tf.support.errors import InputError, listing

_CODE = re.compile(r"[A-Za-z]?\d+|[A-Za-z\d]*\d\d[A-Za-z\d]*")
_BREAK = re.compile(r"[\s_/|>:.]+|(?<=[a-z])(?=[A-Z][a-z])|-(?=\d)")


class Wording(NamedTuple):
    """One way to put every label into words, as one encoder sees it.

    Attributes:
        span: Where that encoder's block lies among the features.
        vectors: Each label's words as a row of that block, (labels, block). They are sparse for
            terms, and zeros for a label that means nothing.
        block, tokens: The name of the rows' token vectors, and those of each label, if any.
    """

    span: slice
    vectors: Matrix
    block: str | None = None
    tokens: TokenVectors | None = None


def spoken(name: str) -> str:
    """Return a name such as `card_lost` or `cardLost` as words, and a code such as `p123` as ""."""
    words = [word for word in _BREAK.split(name) if word]
    return " ".join(words) if any(not _CODE.fullmatch(word) for word in words) else ""


def label_texts(names: Sequence[str], descriptions: Mapping[str, str]) -> list[list[str]]:
    """Return the labels by name and by description, so far as those tell the labels apart.

    Each fills the other's gaps. They stay apart, since a long description drowns a name.
    """
    own = [spoken(name) for name in names]
    if len(names) > 1 and len({re.sub(r"[\W\d]", "", name) for name in own}) == 1:
        own = [""] * len(names)  # They are numbered, as `topic_1` and `topic_2` are.
    described = [descriptions.get(name) or words for name, words in zip(names, own, strict=True)]
    named = [words or text for words, text in zip(own, described, strict=True)]
    return [named, *[described] * (described != named)] if any(named) else []


def has_meaning(schema: Schema) -> bool:
    """Say whether the inputs hold text or pictures, which a label's words could match."""
    return bool({WORDS, IMAGE} & set((schema.kinds or {}).values()))


def spelt_as(
    descriptions: Mapping[str, str], names: Sequence[str], must_meet: bool = False
) -> dict[str, str]:
    """Return the descriptions under those of the `names` that differ only by case or by `_`.

    If they `must_meet`, descriptions that fit none of the names are refused.
    """
    exact, loose = set(names), {_loosely(name): name for name in names if name not in descriptions}
    described = {
        name if name in exact else loose.get(_loosely(name), name): text
        for name, text in descriptions.items()
    }
    if must_meet and exact and described and exact.isdisjoint(described):
        raise InputError(
            f"None of the described labels, {listing(described)}, is among the data's, "
            f"{listing(names)}; spell them alike, or name numbered ones in --label-names."
        )
    return described


def _loosely(name: str) -> str:
    return name.casefold().replace("_", " ")


def worded(names: Sequence[str], texts: Sequence[Sequence[str]]) -> set[str]:
    """Return the labels that have any words among their `label_texts`."""
    return {name for name, *words in zip(names, *texts, strict=True) if any(words)}
