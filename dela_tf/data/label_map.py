"""Renames, merges and drops labels."""

from collections.abc import Iterable, Mapping

import numpy as np

from dela_tf.data import sparse as sp
from dela_tf.data.hierarchy import ancestors
from dela_tf.data.labels import Labels
from dela_tf.support.errors import InputError, listing, notify


class LabelMap:
    """Each old name's new one, or "" to drop it. In a hierarchy, children follow their parent.

    No new name is itself renamed, so data that already has the new names stays as it is.
    """

    def __init__(self, pairs: Mapping[str, str] | None, separator: str | None = None) -> None:
        self._pairs = {old: new for old, new in (pairs or {}).items() if old != new}
        self._separator = separator
        if chained := [new for new in self._pairs.values() if new and self(new) != new]:
            raise InputError(
                f"In the label map, {listing(chained)} is both a new and an old name, so a file "
                "could mean either; map each old name straight to a name that stays."
            )

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def __call__(self, name: str) -> str:
        for old in (name, *(ancestors(name, self._separator)[::-1] if self._separator else ())):
            if old in self._pairs:
                return self._pairs[old] and self._pairs[old] + name[len(old) :]
        return name

    @property
    def old_names(self) -> list[str]:
        """The names that are retired."""
        return list(self._pairs)

    def names(self, names: Iterable[str]) -> list[str]:
        """Return the new names, each in the place of its first old one."""
        return list(dict.fromkeys(filter(None, map(self, names))))

    def after(self, earlier: Mapping[str, str]) -> dict[str, str]:
        """Return the pairs of an earlier map and then this one, less any name that returns."""
        both = {old: new and self(new) for old, new in earlier.items()} | self._pairs
        returning = set(self._pairs.values())
        return {old: new for old, new in both.items() if old not in returning}

    def check_used(self, names: Iterable[str]) -> None:
        """Point out old names that stand for none of these labels, under either name."""
        paths = {a for name in names for a in (name, *ancestors(name, self._separator or "\0"))}
        if idle := [old for old, new in self._pairs.items() if not {old, new} & paths]:
            notify(f"The label map names {listing(idle)}, which no label is called.")

    def labels(self, y: Labels) -> Labels:
        """Convert labels. A merged one is on if any of its own is, and else unknown if any is."""
        if (names := self.names(y.names)) == y.names:
            return y
        if not names:
            raise InputError("The label map drops every label; keep at least one.")
        position = {name: index for index, name in enumerate(names)}
        links = np.array([(k, position[self(n)]) for k, n in enumerate(y.names) if self(n)])
        steps = sp.csr_matrix((np.ones(len(links), "f"), links.T), (len(y.names), len(names)))
        return y.spread(steps, steps, names)
