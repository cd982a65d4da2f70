"""The cost of a sparse step as features and labels grow.

Run `python -m tools.benchmarks.sparse_step`.
"""

import itertools
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.layers.tensors import sparse_tensor
from dela_tf.models import DELA
from dela_tf.training import SparseAdam
from tools.benchmarks.measure import alternate, report

BATCH, TERMS_PER_ROW, LABELS_PER_ROW, ROUNDS = 256, 50, 3, 9
SHAPES = ((20_000, 2500), (200_000, 2500), (20_000, 25_000))


def rows(random: np.random.Generator, width: int, per_row: int) -> tf.SparseTensor:
    """Draw a batch of 0 and 1, (BATCH, width), whose columns' frequencies follow Zipf's law."""
    odds = 1 / np.arange(1, width + 1)
    columns = random.choice(width, BATCH * per_row, p=odds / odds.sum())
    cells = np.ones(len(columns), "f"), (np.repeat(np.arange(BATCH), per_row), columns)
    return sparse_tensor(sp.csr_matrix(cells, (BATCH, width)).sign())


def stepper(features: int, labels: int) -> Callable[[], float]:
    """Return a function that takes one training step."""
    random = np.random.default_rng(0)
    model = DELA(labels, shortlist=512, standardise=True, head_width=256, sampled_labels=1, seed=0)
    model.build((None, features))
    model.compile(SparseAdam(tables=model.sparse_tables))
    drawn = [
        (rows(random, features, TERMS_PER_ROW), rows(random, labels, LABELS_PER_ROW))
        for _ in range(8)
    ]
    batches, step = itertools.cycle(drawn), tf.function(model.train_step)
    return lambda: float(step(next(batches))["loss"])


if __name__ == "__main__":
    steps = {f"{shape[0]:,} features, {shape[1]:,} labels": stepper(*shape) for shape in SHAPES}
    report("sparse_step", {"step_seconds": alternate(steps, ROUNDS)})
