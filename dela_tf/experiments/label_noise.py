"""Spoils the labels that a benchmark's models learn from."""

from dataclasses import dataclass, replace

import numpy as np

from dela_tf import checks
from dela_tf.data import Dataset
from dela_tf.errors import InputError


@dataclass(frozen=True)
class LabelNoise:
    """What happens to the training and validation labels. Test labels stay true.

    Attributes:
        false_candidates: A row with n labels gains `ceil(false_candidates * n)` of its absent
            ones, drawn uniformly, or all of them if it has fewer.
        hidden: The share of all label cells that become unknown.
        hidden_as_negative: Make those cells 0 instead.
        given_candidates: Start from the data's own `candidates`, if it has them.
        seed: With the data, this alone decides the draws.
    """

    false_candidates: float = 0.0
    hidden: float = 0.0
    hidden_as_negative: bool = False
    given_candidates: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        checks.non_negative("false_candidates", self.false_candidates)
        checks.fraction("hidden", self.hidden)
        if self.hidden_as_negative and not self.hidden:
            raise InputError("--hidden-as-negative needs a share of labels; add --hide-labels.")

    def apply(self, data: Dataset) -> Dataset:
        """`data` with the labels to learn from, and a name that says what was done to them."""
        random, y, done = np.random.default_rng(self.seed), data.labels, []
        if self.given_candidates and data.candidates is not None:
            y, done = data.candidates, ["its own candidates"]
        if self.false_candidates:
            wanted = np.ceil(self.false_candidates * (y == 1).sum(axis=1, keepdims=True) - 1e-9)
            places = np.where(y == 0, random.random(y.shape), 2).argsort(axis=1).argsort(axis=1)
            y = np.where((y == 0) & (places < wanted), np.float32(1), y)
            done.append(f"{self.false_candidates:.0%} false candidates")
        if self.hidden:
            cells, y = random.choice(y.size, round(self.hidden * y.size), replace=False), y.copy()
            y.flat[cells] = 0 if self.hidden_as_negative else np.nan
            done.append(f"{self.hidden:.0%} hidden{' as negative' * self.hidden_as_negative}")
        return replace(data, y=y, name=f"{data.name} ({', '.join(done)})") if done else data
