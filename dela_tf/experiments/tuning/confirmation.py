"""Trains a search's best trials and its defaults again, on rows that did not choose them."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from dela_tf.classifier import Classifier
from dela_tf.data import Dataset
from dela_tf.data.splits import split_rows
from dela_tf.experiments.copies import fit_copy
from dela_tf.experiments.paired import paired_rows
from dela_tf.metrics.comparison import compare_scores
from dela_tf.metrics.summary import gain_sign
from dela_tf.run.run import Run
from dela_tf.training import DivergedError

MOST_RIVALS, CONFIDENCE = 2, 0.9
_PARTS, _SPLITS = 5, 2


@dataclass(frozen=True)
class Confirmation:
    """One trial against the defaults.

    Attributes:
        trial: Its number.
        gain, interval: By how much it was better, with a 90% interval. A loss is negative.
        splits, rows: On how much that was measured.
        confirmed: Whether it was ahead by more than the noise, on all splits together.
    """

    trial: int
    gain: float
    interval: list[float]
    splits: int
    rows: int
    confirmed: bool


def confirm(
    defaults: Classifier, rivals: Mapping[int, Classifier], data: Dataset, objective: str, seed: int
) -> list[Confirmation]:
    """Compare each rival with the defaults, the best first. Only the leader gets a second split."""
    sign = gain_sign(objective)
    pairs: dict[int, list[tuple[list[Run], Dataset]]] = {number: [] for number in rivals}
    found: dict[int, Confirmation] = {}
    running = list(rivals)
    for split, (training, held) in enumerate(_splits(data, seed), 1):
        if not running:
            break
        base = _fitted(defaults, training, held, seed + split)
        for number in running:
            try:
                rival = _fitted(rivals[number], training, held, seed + split)
            except DivergedError:
                found.pop(number, None)
                continue
            pairs[number].append(([base, rival], held))
            names = base.schema.label_names
            chunks = itertools.chain(
                *(paired_rows(runs, [rows, rows], names) for runs, rows in pairs[number])
            )
            result = compare_scores(chunks, names, objective, CONFIDENCE)
            confirmed = split == _SPLITS and result.verdict == "better"
            found[number] = Confirmation(
                number,
                sign * result.difference,
                sorted(sign * end for end in result.interval),
                split,
                result.rows,
                confirmed,
            )
        ahead = [number for number in running if number in found and found[number].gain > 0]
        running = sorted(ahead, key=lambda number: -found[number].gain)[:1]
    return sorted(found.values(), key=lambda each: (-each.splits, -each.gain))


def _fitted(classifier: Classifier, training: Dataset, held: Dataset, seed: int) -> Run:
    plain = {"min_precision": None, "min_recall": None, "verbose": False}
    return fit_copy(
        clone(classifier).set_params(random_state=seed, **plain), training, held
    ).trained_


def _splits(data: Dataset, seed: int) -> Iterator[tuple[Dataset, Dataset]]:
    """Yield training rows and a held-out fifth. No row is held out twice."""
    parts = split_rows(data, [1 / _PARTS] * _PARTS, seed + 1)
    for held in range(_PARTS - 1, _PARTS - 1 - _SPLITS, -1):
        later = [] if data.times is not None else parts[held + 1 :]
        yield data.take(np.sort(np.concatenate(parts[:held] + later))), data.take(parts[held])
