"""A TFLite export, with the methods of a fitted `Classifier`."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import cast

import numpy as np
import pandas as pd

from dela_tf.data import Dataset, ReadOptions, Schema, Stream
from dela_tf.data.conform import GivenFeatures, conform_features, conformed_inputs, plain_columns
from dela_tf.data.limits import rows_per_chunk
from dela_tf.data.matrices import FEATURES, Features, Matrix, numbered
from dela_tf.data.stream import chunks_of
from dela_tf.data.tables.columns import VECTOR
from dela_tf.features.novelty import notice_far
from dela_tf.lite.file import Answer, LiteFile
from dela_tf.lite.inputs import Columns
from dela_tf.metrics.decisions import Decision, names_of
from dela_tf.run.known_rows import KnownRows
from dela_tf.run.predictor import ROWS_A_CHUNK, Predictor, Record, Scored, check_finite
from dela_tf.support import checks, remote
from dela_tf.support.files import PathLike


@dataclass(frozen=True, repr=False, eq=False)
class Tagger(Predictor):
    """What `load` returns. It is safe to share between threads, and can be pickled.

    `X` is a list of texts, of pictures or of dicts, a DataFrame, a matrix or a `Dataset`.
    """

    schema: Schema
    decision: Decision
    record: Record
    file: LiteFile
    reading: ReadOptions = field(default_factory=ReadOptions)
    known_rows: KnownRows | None = None

    @property
    def label_names_(self) -> list[str]:
        """The labels, in the order of the score columns."""
        return self.schema.label_names

    @property
    def thresholds_(self) -> np.ndarray:
        """Each label's threshold, (labels,)."""
        return self.decision.thresholds

    def predict_proba(self, X: GivenFeatures | Dataset) -> np.ndarray:
        """Return scores in [0, 1], (rows, labels). A table's columns are matched by name."""
        return self.judged(X)[0]

    def predict(self, X: GivenFeatures | Dataset) -> np.ndarray:
        """Return indicators of 0 and 1, (rows, labels)."""
        return self.decision.apply(self.predict_proba(X)).astype(int)

    def predict_labels(self, X: GivenFeatures | Dataset) -> list[list[str]]:
        """Return each row's label names, best first."""
        return self.decision.names(self.predict_proba(X), self.label_names_)

    def predict_review(self, X: GivenFeatures | Dataset) -> list[list[str]]:
        """Return each row's labels for a person to check, best first."""
        scores = self.predict_proba(X)
        return names_of(self.decision.to_review(scores), scores, self.label_names_)

    def judged(self, X: GivenFeatures | Dataset, marks_far: bool = False) -> Answer:
        """Return the scores, and with `marks_far` the rows far from the training data, (rows,)."""
        x: Features | Columns | None
        if isinstance(X, Dataset):
            x = conformed_inputs(X, self.schema)
        elif self.file.table and not self.schema.kinds:  # A Keras model with several inputs.
            x = X if isinstance(X, dict) else pd.DataFrame(X)
        elif (x := plain_columns(X, self.schema)) is None:
            x = conform_features(X, self.schema, None, self.reading)
        return self._judged(x, marks_far)

    def scores(self, x: Features) -> np.ndarray:
        return self._judged(x, False)[0]

    def _judged(self, x: Features | Columns, marks_far: bool, first_row: int = 0) -> Answer:
        if table := self.file.table:
            columns = (
                x if isinstance(x, dict) else {n: c.tolist() for n, c in pd.DataFrame(x).items()}
            )
            scores, far = self.file.run_table(columns)
            far = np.any([far, *table.unknown_words(columns)], axis=0) if marks_far else far
        else:
            scores, far = self.file.run_matrix(cast(Matrix, x))
        check_finite(scores, first_row)
        return self._without_skipped(cast(Features, x), scores), far

    def tagged(self, data: Dataset | Stream, marks_far: bool = False) -> Iterator[Scored]:
        first_row, step = 0, min(4 * ROWS_A_CHUNK, rows_per_chunk(len(self.label_names_)))
        for chunk in chunks_of(data, self.schema, step):
            scores, far = self._judged(chunk.x, marks_far or not first_row, first_row)
            if not first_row:
                notice_far(
                    far.sum(),
                    len(far),
                    self.file.table.row_shapes if self.file.table else [FEATURES],
                )
            yield Scored(chunk, scores, far if marks_far else None)
            first_row += len(chunk)


def load(
    path: PathLike,
    *,
    threads: int | None = None,
    image_root: PathLike | None = None,
    skip_bad_images: bool = False,
) -> Tagger:
    """Open `NAME.tflite`, with `NAME.tflite.json` beside it.

    Args:
        path: The file, or its URL.
        threads: How many cores one call may use. By default, all.
        image_root, skip_bad_images: As for `dela_tf.read`.
    """
    with remote.borrowed(path, is_model=True) as copy:
        file = LiteFile.open(copy, checks.optional_count("threads", threads))
    facts = file.facts
    schema = Schema.from_dict(facts["schema"])
    if file.table and schema.kinds:
        vectors = {name: VECTOR for name, shape in file.table.row_shapes.items() if shape}
        schema = replace(schema, kinds=schema.kinds | vectors)
    elif not (file.table or schema.feature_names):
        schema = replace(schema, feature_names=numbered(facts["inputs"][FEATURES]["shape"][1] or 0))
    rule = {field.name: facts.get(field.name) for field in fields(Decision) if field.name in facts}
    reading = ReadOptions(image_root=image_root, skip_bad_images=skip_bad_images)
    return Tagger(schema, Decision.from_dict(rule), facts["record"], file, reading)
