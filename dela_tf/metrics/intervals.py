"""Bootstrap intervals of the metrics, from totals that are gathered chunk by chunk."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from dela_tf.data import sparse as sp
from dela_tf.data.matrices import to_csr
from dela_tf.metrics.inputs import ratio
from dela_tf.metrics.ranking import ranking_by_row
from dela_tf.metrics.sets import precision_recall_f1
from dela_tf.support import checks

# Rows are dealt into buckets, and the buckets are resampled. With no more rows than buckets
# that is the plain bootstrap; with more it has the same variance, in constant memory.
_BUCKETS, _RESAMPLES, _AT_A_TIME = 2000, 1000, 50
# The made-up right and wrong tags that each label gets, for a macro average's two bounds.
_PESSIMISTIC, _OPTIMISTIC, _DRAWS = (0.02, 0.35), (0.6, 0.04), 300

FEWEST_ROWS_TO_QUOTE = 20  # With fewer, one row moves a figure by more than models differ.
_MEANS_OF_CELLS = ("hamming_loss", "decided_hamming_loss", "coverage", "ranking_loss")


class Bootstrap:
    """Takes labelled rows in batches, and resamples every metric but `macro_auc`.

    Two of these that saw the same rows draw the same resamples, so their differences are paired.
    """

    def __init__(self, ks: Sequence[int] = (1, 3, 5)) -> None:
        self.ks, self._rows, self._has_groups = ks, 0, False
        self._sizes = np.zeros(_BUCKETS)
        self._ratios: dict[str, np.ndarray] = {}  # Numerators and denominators, (buckets, 2).
        self._counts: list[sp.csr_matrix] = []  # Hits, false alarms and misses, (buckets, labels).

    def update(
        self,
        y: np.ndarray,
        scores: np.ndarray,
        predicted: np.ndarray,
        groups: np.ndarray | None = None,
    ) -> None:
        """Add (rows, labels) labels, scores and Booleans. Rows of one group stay together."""
        own, self._has_groups = np.arange(len(y)), groups is not None
        buckets = (self._rows + own if groups is None else groups) % _BUCKETS
        deal = sp.csr_matrix((np.ones(len(y)), (buckets.astype(int), own)), (_BUCKETS, len(y)))
        self._rows, self._sizes = self._rows + len(y), self._sizes + deal @ np.ones(len(y))

        positive, negative = y == 1, y == 0
        masks = (predicted & positive, predicted & negative, ~predicted & positive)
        cells = [to_csr(mask) for mask in masks]
        earlier = self._counts or [0] * 3
        self._counts = [deal @ part + total for part, total in zip(cells, earlier, strict=True)]

        by_row = np.array([part.getnnz(axis=1) for part in cells])
        known, wrong = np.count_nonzero(positive | negative, axis=1), by_row[1] + by_row[2]
        means = {
            **ranking_by_row(y, scores, self.ks),
            **{f"row_{name}": value for name, value in precision_recall_f1(by_row).items()},
            "subset_accuracy": np.where(known > 0, wrong == 0, np.nan),
        }
        pairs = {name: (np.nan_to_num(value), ~np.isnan(value)) for name, value in means.items()}
        at_half = np.count_nonzero(np.where(scores > 0.5, negative, positive), axis=1)
        pairs |= {"hamming_loss": (at_half, known), "decided_hamming_loss": (wrong, known)}
        for name, pair in pairs.items():
            self._ratios[name] = self._ratios.get(name, 0) + deal @ np.stack(pair, 1).astype(float)

    def samples(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return each metric, (1 + resamples,), and each label's F1, (1 + resamples, labels).

        The first entry is the value on the rows as they are.
        """
        used = np.flatnonzero(self._sizes)
        shares = np.full(len(used), 1 / len(used))
        drawn = np.random.default_rng(0).multinomial(len(used), shares, _RESAMPLES)
        weights = np.vstack([np.ones(len(used)), drawn])
        found = {name: ratio(*(weights @ pair[used]).T) for name, pair in self._ratios.items()}

        counts, parts, label_f1 = [part[used] for part in self._counts], [], []
        for start in range(0, len(weights), _AT_A_TIME):
            totals = np.stack([weights[start : start + _AT_A_TIME] @ part for part in counts])
            micro, macro = precision_recall_f1(totals.sum(axis=2)), precision_recall_f1(totals)
            means = {k: ratio(np.nansum(v, 1), (~np.isnan(v)).sum(1)) for k, v in macro.items()}
            parts.append(
                {f"micro_{k}": v for k, v in micro.items()}
                | {f"macro_{k}": v for k, v in means.items()}
            )
            label_f1.append(macro["f1"].astype(np.float32))
        found |= {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return found, np.concatenate(label_f1)

    def intervals(self, confidence: float = 0.95) -> dict[str, list[float]]:
        """Return each metric's percentile interval, as `[low, high]`.

        Resampling shows nothing of the rows that a sample lacks, so each interval also allows for
        as many of the best and of the worst kind as could well have been missed.
        """
        found = {}
        macro = self._macro_intervals(confidence)
        for name, values in self.samples()[0].items():
            low, high = found[name] = interval(values[1:], confidence)
            if name not in _MEANS_OF_CELLS or low == high:
                unseen, value = self.unseen_share(name, confidence), float(values[0])
                found[name] = [
                    min(low, value * (1 - unseen)),
                    max(high, value + (1 - value) * unseen),
                ]
            if name in macro and not np.isnan(low):
                found[name] = [
                    min(found[name][0], macro[name][0]),
                    max(found[name][1], macro[name][1]),
                ]
        return found

    def _macro_intervals(self, confidence: float) -> dict[str, list[float]]:
        """Bound the macro averages by drawing each label's rates from its own counts.

        A rare label has so few tags that resampling only repeats their luck, and one that the rows
        lack is not seen at all. Each bound therefore takes a prior that leans its own way.
        """
        counts = np.stack([np.asarray(part.sum(axis=0)).ravel() for part in self._counts])
        kinds, labels = np.unique(counts, axis=1, return_counts=True)  # Many labels share them.
        random, found = np.random.default_rng(0), dict[str, list[float]]()
        for name, alarms, misses in (("precision", 1, 0), ("recall", 0, 1), ("f1", 0.5, 0.5)):
            bounds = []
            for end, (right, wrong) in enumerate((_PESSIMISTIC, _OPTIMISTIC)):
                hits = random.gamma(kinds[0] + right, size=(_DRAWS, len(labels)))
                errors = random.gamma(
                    alarms * kinds[1] + misses * kinds[2] + wrong, size=hits.shape
                )
                rates = ratio(hits, hits + errors, 0.0)
                mean, variance = rates.mean(axis=0) @ labels, rates.var(axis=0) @ labels
                spread = (
                    NormalDist().inv_cdf((1 + confidence) / 2) * np.sqrt(variance) * (2 * end - 1)
                )
                bounds.append(float(np.clip((mean + spread) / labels.sum(), 0, 1)))
            found[f"macro_{name}"] = bounds
        return found

    def unseen_share(self, metric: str, confidence: float) -> float:
        """Return the largest share of rows of one kind that those behind a metric may lack."""
        if metric in self._ratios:
            behind = self._ratios[metric][:, 1]
        else:
            hits, alarms, misses = (part.getnnz(axis=1) for part in self._counts)
            behind = hits + alarms * ("recall" not in metric) + misses * ("precision" not in metric)
        units = np.count_nonzero(behind) if self._has_groups else self._sizes[behind > 0].sum()
        return float(1 - ((1 - confidence) / 2) ** (1 / max(1, units)))


def interval(resamples: np.ndarray, confidence: float = 0.95) -> list[float]:
    """Return the central range that holds this share of the resamples that are not NaN."""
    tail, defined = (
        (1 - checks.probability("confidence", confidence)) / 2,
        resamples[~np.isnan(resamples)],
    )
    return np.quantile(defined, [tail, 1 - tail]).tolist() if len(defined) else [np.nan, np.nan]
