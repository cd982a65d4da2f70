"""Tags that are paths, such as `billing/refund`, and so imply their parents."""

from collections.abc import Sequence

import numpy as np

from dela_tf.data import limits
from dela_tf.data import sparse as sp
from dela_tf.data.labels import Labels


def ancestors(name: str, separator: str) -> list[str]:
    """Return the tags that `name` implies, from the root down."""
    parts = name.split(separator)
    paths = (separator.join(parts[:depth]).rstrip() for depth in range(1, len(parts)))
    return [path for path in paths if path]


def with_parent_names(names: Sequence[str], separator: str | None) -> list[str]:
    """Add each missing parent, just before its first child."""
    if not separator:
        return list(names)
    present = set(names)
    found = (
        tag
        for n in names
        for tag in (*ancestors(n, separator), n)
        if tag == n or tag not in present
    )
    closed = list(dict.fromkeys(found))
    limits.check_shape(labels=len(closed))
    return closed


def parent_positions(names: Sequence[str], separator: str | None) -> list[int] | None:
    """Return the position of each label's parent, or -1. None means that no label has one."""
    if not separator:
        return None
    position = {name: index for index, name in enumerate(names)}
    lines = ([position[a] for a in ancestors(name, separator) if a in position] for name in names)
    parents = [line[-1] if line else -1 for line in lines]
    return parents if max(parents) >= 0 else None


def with_parents(y: Labels, separator: str) -> Labels:
    """Turn on the parents of every positive, and add those that are no label yet.

    A parent that is not on is unknown if it was before, or if it is new and a child is unknown.
    """
    names, given = with_parent_names(y.names, separator), set(y.names)
    position = {name: index for index, name in enumerate(names)}
    links = [
        (i, tag) for i, name in enumerate(y.names) for tag in (*ancestors(name, separator), name)
    ]

    def steps(pairs: list[tuple[int, str]]) -> "sp.csr_matrix":
        places = [i for i, _ in pairs], [position[tag] for _, tag in pairs]
        return sp.csr_matrix((np.ones(len(pairs), "f"), places), (len(y.names), len(names)))

    gaps = [(i, tag) for i, tag in links if tag == y.names[i] or tag not in given]
    return y.spread(steps(links), steps(gaps), names)
