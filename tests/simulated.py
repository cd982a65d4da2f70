"""Scores whose true figures are known, for testing and measuring promises and intervals."""

import numpy as np
from scipy.special import expit

from dela_tf.metrics.cells import Cells
from dela_tf.metrics.guarantees import Targets, precision_threshold
from dela_tf.metrics.intervals import Bootstrap
from dela_tf.metrics.sets import precision_recall_f1

TARGET, TRAINING_MULTIPLE, HARDNESS = 0.75, 5, 5.0


def two_sizes(share, large):
    return lambda random, groups: np.where(random.random(groups) < share, large, 2)


def long_tailed(random, groups):
    return np.ceil(random.lognormal(0.5, 1, groups)).astype(int)


# The groups that calibrate, how their sizes are drawn, and the size from which a group is hard.
GROUPS = {
    "150 even groups": (150, lambda random, n: np.full(n, 4), 99),
    "150 groups, one in 100 large and hard": (150, two_sizes(0.01, 60), 60),
    "150 groups, one in 50 large and hard": (150, two_sizes(0.02, 20), 20),
    "600 groups, one in 300 large and hard": (600, two_sizes(0.0033, 80), 80),
    "1,500 groups, one in 50 large and hard": (1500, two_sizes(0.02, 20), 20),
    "600 long-tailed groups, the large ones hard": (600, long_tailed, 15),
}
# The rows, the labels, how steeply their frequencies fall, and how well the model parts them.
TAILS = {
    "60 long-tailed labels, 300 rows": (300, 60, 1.2, 3.0),
    "60 long-tailed labels, 300 rows, a weak model": (300, 60, 1.2, 1.8),
    "60 long-tailed labels, 300 rows, a strong model": (300, 60, 1.2, 4.5),
    "60 long-tailed labels, 3,000 rows": (3000, 60, 1.2, 3.0),
    "10 even labels, 100 rows": (100, 10, 0.0, 2.5),
}


def grouped_cells(name, groups, random):
    _, sizes_of, hard_from = GROUPS[name]
    sizes = sizes_of(random, groups)
    units = np.repeat(np.arange(groups), sizes)
    logits = random.normal(0.5, 3, len(units))
    truth = random.random(len(units)) < expit(logits - HARDNESS * (sizes[units] >= hard_from))
    cells = Cells.of(truth[:, None].astype("f"), expit(logits)[:, None].astype("f"))
    return cells._replace(row=units[cells.row]), sizes


def group_promises(name, tries):
    """Return the share of tries that broke a precision target, and the share that promised it."""
    random, groups, outcomes = np.random.default_rng(0), GROUPS[name][0], []
    world = grouped_cells(name, 100_000, random)[0]
    for _ in range(tries):
        sizes = GROUPS[name][1](random, TRAINING_MULTIPLE * groups)
        cells = grouped_cells(name, groups, random)[0]
        risk, unevenness = Targets().risk, sizes.max() / sizes.mean()
        cut = precision_threshold(cells, TARGET, risk, unevenness=unevenness)
        broken = cut is not None and world.truth[world.score > cut].mean() < TARGET
        outcomes.append((broken, cut is not None))
    broken, promised = np.mean(outcomes, axis=0).tolist()
    return {"tries": tries, "broken": broken, "promised": promised}


def tailed_rows(name, rows, random):
    _, labels, steepness, separation = TAILS[name]
    shares = 0.3 / np.arange(1, labels + 1) ** steepness
    y = random.random((rows, labels)) < shares
    evidence = separation * (random.standard_normal(y.shape) + separation * (y - 0.5))
    scores = expit(evidence + np.log(shares / (1 - shares)))
    return y.astype("f"), scores, scores > 0.3


def covered_shares(name, tries):
    """Return how often each macro average's 95% interval held the true value, and F1's width."""
    random, held = np.random.default_rng(0), []
    y, _, tags = tailed_rows(name, 200_000, random)
    masks = tags & (y == 1), tags & (y == 0), ~tags & (y == 1)
    rates = precision_recall_f1(np.stack([mask.sum(axis=0) for mask in masks]))
    truth = {f"macro_{key}": np.nanmean(values) for key, values in rates.items()}
    for _ in range(tries):
        (bootstrap := Bootstrap()).update(*tailed_rows(name, TAILS[name][0], random))
        found = bootstrap.intervals()
        holds = [found[key][0] <= value <= found[key][1] for key, value in truth.items()]
        held.append([*holds, np.ptp(found["macro_f1"])])
    means = np.mean(held, axis=0).tolist()
    return {"tries": tries, **dict(zip([*truth, "width"], means, strict=True))}
