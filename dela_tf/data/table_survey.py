"""What a stream's first pass learns of a table, piece by piece."""

from dataclasses import replace

import pandas as pd

from dela_tf.data import limits
from dela_tf.data.dataset import Dataset
from dela_tf.data.habits import Habits
from dela_tf.data.indicators import no_labels_error
from dela_tf.data.request import Request
from dela_tf.data.table import find_label_columns, from_piece, prepared, read_labels, tag_column_of
from dela_tf.data.tag_cells import ANY_COMMA, COMMAS
from dela_tf.data.tag_separators import unclear_separator


class Survey:
    """Finds the labels of a table that arrives in pieces."""

    def __init__(self, request: Request) -> None:
        self.request, self._options = request, request.options
        self._tags: set[str] = set()
        self._vectors = False

    def add(self, piece: pd.DataFrame) -> None:
        """Take note of one piece."""
        piece, request = prepared(piece, self.request)
        held = find_label_columns(list(piece.columns), request)
        if not held and request.with_labels:
            raise no_labels_error(piece, piece.shape[1])
        if not request.options.label_list:
            self._options = replace(request.options, labels=held, label_count=None)
            return
        tags, earlier = tag_column_of(piece, held[0], request), self._options.tag_separator
        separator = tags.options.tag_separator or earlier
        if earlier != separator and {earlier, separator} <= {ANY_COMMA, *COMMAS}:
            separator = ANY_COMMA
        elif earlier not in (None, separator):
            raise unclear_separator(held[0], [earlier, separator])
        self._options = replace(tags.options, label_list=held[0], tag_separator=separator)
        self._vectors |= tags.vectors
        self._tags.update(tag for row in tags.distinct for tag in row or ())
        limits.check_shape(labels=len(self._tags))

    def describe(self, sample: pd.DataFrame) -> tuple[Dataset, list[str]]:
        """The sample's features, with the options that read every piece alike; all label names."""
        labels, (table, request) = None, prepared(sample, self.request)
        if held := find_label_columns(list(table.columns), request):
            labels = read_labels(table, held, replace(request, options=self._options))[0]
        data = from_piece(sample, replace(self.request, with_labels=False), labels)
        options, names = (
            replace(self._options, delimiter=data.options.delimiter),
            self._options.labels,
        )
        if options.label_list:
            names = replace(self.request, options=options).tag_labels([list(self._tags)]).names
        habits = replace(data.habits or Habits(), tag_vectors=self._vectors)
        return data.replace(options=options, habits=habits), list(names)
