"""Sets two trained models against each other on the same rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dela_tf.data import Dataset
from dela_tf.data.conform import conform
from dela_tf.data.limits import rows_per_chunk
from dela_tf.metrics.comparison import Comparison, PairedRows, compare_scores
from dela_tf.run.run import Fitted, Run, run_of
from dela_tf.support.errors import InputError


def compare(
    a: Run | Fitted,
    b: Run | Fitted,
    data: Dataset | tuple[Dataset, Dataset],
    *,
    metric: str = "average_precision",
    confidence: float = 0.95,
) -> Comparison:
    """Say whether B is better than A, on the labels that they share.

    Args:
        a, b: Fitted classifiers, each with its own thresholds.
        data: Labelled rows that neither was trained on; or the same rows as read for each.
        metric: Any of `dela_tf.metrics`.
        confidence: Of the intervals.
    """
    runs, given = [run_of(a), run_of(b)], data if isinstance(data, tuple) else (data, data)
    parts = [conform(rows, run.schema) for rows, run in zip(given, runs, strict=True)]
    if len(parts[0]) != len(parts[1]):
        raise InputError("The two models skip different rows; remove those with a bad picture.")
    of_a, of_b = (dict.fromkeys(run.schema.label_names) for run in runs)
    if not (shared := [name for name in of_a if name in of_b]):
        raise InputError("The two models share no label, so there is nothing to compare.")
    trained_rows = [
        run.count_trained_rows(rows, name)
        for name, run, rows in zip("AB", runs, parts, strict=True)
    ]
    found = compare_scores(paired_rows(runs, parts, shared), shared, metric, confidence)
    return replace(
        found,
        trained_rows=trained_rows,
        only_in_a=[n for n in of_a if n not in of_b],
        only_in_b=[n for n in of_b if n not in of_a],
    )


def paired_rows(
    runs: Sequence[Run], parts: Sequence[Dataset], names: Sequence[str]
) -> Iterator[PairedRows]:
    """Score the same rows, as conformed for each run, in chunks and on the labels `names`."""
    places = [{name: i for i, name in enumerate(run.schema.label_names)} for run in runs]
    columns = [[place[name] for name in names] for place in places]
    groups = next((part.groups for part in parts if part.groups is not None), None)
    step = rows_per_chunk(max(map(len, places)))
    for start in range(0, len(parts[0]), step):
        rows, truths, scores, predicted = slice(start, start + step), [], [], []
        for run, part, own in zip(runs, parts, columns, strict=True):
            chunk = part.take(rows)
            values = run.scores(chunk.x, start)
            truths.append(chunk.sparse_labels.toarray()[:, own])
            scores.append(values[:, own])
            predicted.append(run.decision.apply(values)[:, own])
        # A tag that only one reading knows, such as an implied parent, still holds.
        yield PairedRows(
            np.fmax(*truths), scores, predicted, None if groups is None else groups[rows]
        )
