"""From each row's tags to labels."""

from collections.abc import Sequence

from dela_tf.data import limits
from dela_tf.data.labels import Labels
from dela_tf.data.names import notice_lookalikes
from dela_tf.errors import InputError, listing, notify

Tags = list[str] | None  # None: the row's labels are unknown.


def named(rows: list[Tags], names: Sequence[str]) -> list[Tags]:
    """Replace tag numbers, counted from 0, by `names`. Tags that are names already stay."""
    lookup = {**{name: name for name in names}, **{str(i): name for i, name in enumerate(names)}}
    if strangers := _distinct(rows) - lookup.keys():
        raise InputError(
            f"The tags {listing(sorted(strangers))} are not among the {len(names)} label names or "
            f"their numbers 0 to {len(names) - 1}; correct --label-names."
        )
    return [None if row is None else [lookup[tag] for tag in row] for row in rows]


def tag_labels(rows: list[Tags], names: Sequence[str] | None = None) -> Labels:
    """Convert each row's tags to labels. Given `names`, other tags are left out."""
    seen = _distinct(rows)
    if names is None:
        names = sorted(seen, key=lambda tag: (0, len(tag), tag) if tag.isdecimal() else (1, 0, tag))
        notice_lookalikes(names, "tags")
    elif new := seen - set(names):
        notify(f"Left out {len(new)} tags that the model never saw: {listing(sorted(new))}.")
    limits.check_shape(labels=len(names))
    return Labels.from_tags(rows, names)


def _distinct(rows: list[Tags]) -> set[str]:
    return {tag for row in rows for tag in row or ()}
