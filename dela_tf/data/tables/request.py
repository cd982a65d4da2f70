"""One call to `read`, as every reader sees it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from dela_tf.data.dataset import Schema
from dela_tf.data.labels import Labels
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.columns import RawTable
from dela_tf.data.tables.tags import Tags, named, tag_labels


@dataclass(frozen=True)
class Request:
    """What to read, and how.

    Attributes:
        path: The file.
        suffix: Its format's extension, in lower case and without any compression's.
        options: The user's options, over those that `like` remembers.
        like: The schema to conform to, when reading for a trained model.
        with_labels: False when reading for prediction.
        fillers: What the pieces so far have shown to fill unused columns of tags.
        completed: Adds what other files hold of the table's rows.
    """

    path: Path
    suffix: str
    options: ReadOptions
    like: Schema | None = None
    with_labels: bool = True
    fillers: set[str] = field(default_factory=set)
    completed: Callable[[RawTable], RawTable] | None = None

    @property
    def known_columns(self) -> list[str]:
        """The columns that a trained model or the options name, as these spell them."""
        options, features = self.options, self.like.feature_names if self.like else []
        kinds = self.like.kinds if self.like else None
        named = [options.label_list, options.id_column, *options.labels, *options.ignore]
        named += [*options.roles.values(), options.label_source]
        return [name for name in (*features, *(kinds or ()), *named) if name]

    def tag_labels(self, rows: list[Tags]) -> Labels:
        """Convert each row's tags to labels, under the names that this request settles."""
        names = self.options.label_names
        rows = named(rows, names) if names else rows
        return tag_labels(
            rows, (self.like and self.like.label_names) or names or None, self.options.renaming
        )
