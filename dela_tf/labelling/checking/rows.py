"""The rows of a labelling job: which are drawn at random, and what the model learns from."""

from collections.abc import Container, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dela_tf.data import Dataset, ReadOptions
from dela_tf.data.dataset import PERSON
from dela_tf.data.labels import Labels
from dela_tf.data.row_keys import content_keys
from dela_tf.data.tables.columns import is_used
from dela_tf.data.tables.sources import LABELS_COLUMN
from dela_tf.data.trainable import labelled_rows
from dela_tf.labelling import tables
from dela_tf.labelling.checking.notes import Notes
from dela_tf.labelling.prompts import shown_columns
from dela_tf.labelling.tables import tags_of
from dela_tf.reasons.explainer import Cells


class Rows:
    """Each different row of the data, under the hash of its inputs, which is its key.

    The hash also says whether a row belongs to the random share, and when its turn comes. So
    neither depends on the file's order, and a row that was picked is never missing from the sample.

    Attributes:
        kinds: The columns that the model reads.
        by_people, by_teacher: The keys of the rows that had tags in the data.
    """

    def __init__(self, data: Dataset, random_share: float) -> None:
        shown_columns(data.kinds)
        self.kinds = {name: kind for name, kind in (data.kinds or {}).items() if is_used(kind)}
        self._data, self._limit, keys = data, int(random_share * 2**64), content_keys(data)
        is_labelled = labelled_rows(data)
        people = is_labelled & ~data.by_model
        order = np.lexsort((~is_labelled, ~people, keys))  # Of copies, a person's row counts.
        first = order[np.unique(keys[order], return_index=True)[1]]
        self._places = dict(zip(keys[first].tolist(), first.tolist(), strict=True))
        self._inputs = data.table[list(self.kinds)].iloc[first].set_axis(keys[first])
        self.by_people = keys[first[people[first]]].tolist()
        self.by_teacher = keys[first[data.by_model[first] & is_labelled[first]]].tolist()
        open_keys = keys[first[~people[first]]].tolist()
        self._queues = {
            side: [key for key in open_keys if self.is_random(key) == side]
            for side in (False, True)
        }

    def __len__(self) -> int:
        return sum(map(len, self._queues.values()))

    def __contains__(self, key: int) -> bool:
        return key in self._inputs.index

    def is_random(self, key: int) -> bool:
        """Say whether a row belongs to the share that is drawn at random."""
        return key < self._limit

    def waiting(self, is_random: bool, done: Container[int]) -> Iterator[int]:
        """Yield the keys of the random rows or of the others, in their turn."""
        return (key for key in self._queues[is_random] if key not in done)

    def include(self, inputs: pd.DataFrame) -> None:
        """Take in rows, by their keys, that the output has and the data lacks."""
        if len(new := inputs[~inputs.index.isin(self._inputs.index) & ~inputs.index.duplicated()]):
            self._inputs = pd.concat([self._inputs, new[list(self.kinds)]])

    def inputs(self, key: int) -> Cells:
        """Return what the model reads of a row."""
        return dict(self._inputs.loc[np.uint64(key)])

    def written(self, key: int, folder: Path) -> dict[str, object]:
        """Return all cells of a row of the data, for a table in `folder`."""
        return next(tables.cells_of(self._data.take([self._places[key]]), folder))

    def given_tags(self, keys: Sequence[int], notes: Notes) -> list[list[str] | None]:
        """Return the tags that these rows have in the data, by their present names."""
        found = tags_of(self._data.take(np.array([self._places[key] for key in keys], int)))
        return [tags and list(map(notes.name_of, tags)) for tags in found]

    def sources(self, keys: Sequence[int]) -> list[str]:
        """Return who gave those tags."""
        own = self._data.sources
        return [PERSON if own is None else own[self._places[key]] for key in keys]

    def dataset(
        self,
        keys: Sequence[int],
        tags: Sequence[Sequence[str] | None],
        sources: Sequence[str],
        names: Sequence[str],
        notes: Notes,
    ) -> Dataset:
        """Return rows to train on."""
        data, described = self._data, {name: notes.tags[name] for name in names}
        options = ReadOptions(
            label_list=LABELS_COLUMN,
            label_descriptions=described,
            label_map=notes.renames or None,
            hierarchy=data.options.hierarchy,
        )
        groups = None
        if data.groups is not None:
            own = (data.groups[self._places[key]] if key in self._places else key for key in keys)
            groups = np.fromiter(own, np.uint64, len(keys))
        return Dataset(
            self._inputs.loc[np.array(keys, np.uint64)].reset_index(drop=True),
            Labels.from_tags(tags, names),
            list(names),
            list(self.kinds),
            self.kinds,
            options=options,
            conventions=data.conventions,
            groups=groups,
            sources=np.array(sources, object),
            files=data.files,
        )
