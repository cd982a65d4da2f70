"""Every metric, accumulated batch by batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.inputs import checked, mean_of_defined, ratio
from dela_tf.metrics.ranking import label_auc, propensity_totals, ranking_totals
from dela_tf.metrics.sets import Totals, metrics_of_totals, set_totals
from dela_tf.metrics.summary import PAPER_METRICS, label_records
from dela_tf.support.errors import notify

_LOGIT_RANGE = 20.0
_MOST_BINS, _MOST_BIN_CELLS = 4096, 10_000_000


class RunningMetrics:
    """Takes labels and scores in batches, and gives what `judge` would for all of them.

    Only AUC needs every score. Past `exact_cells` (rows times labels) it is taken from a
    histogram of each label's logits instead, and `auc_bins` says how fine that is. Given
    `label_weights` from `inverse_propensities`, it adds the propensity-scored metrics.
    """

    def __init__(
        self,
        decision: Decision,
        ks: Sequence[int] = (1, 3, 5),
        exact_cells: float = 2e7,
        label_weights: np.ndarray | None = None,
    ) -> None:
        self.label_weights = label_weights
        self.trained_rows: int | None = (
            None  # How many of the rows made the model, if that is known.
        )
        self.decision, self.ks, self.exact_cells, self.rows = decision, ks, exact_cells, 0
        self._totals: dict[str, Totals] = {"ranking": {}, "sets": {}, "counts": {}}
        self._kept: list[tuple[np.ndarray, np.ndarray]] = []
        self._histogram: np.ndarray | None = None  # (negative or positive, labels, bins)

    def update(self, y_true: ArrayLike, scores: ArrayLike) -> None:
        """Add labels (NaN if unknown) and scores in [0, 1], both (rows, labels)."""
        y, scores = checked(y_true, scores)
        positive, negative = y == 1, y == 0
        wrong = np.where(scores > 0.5, negative, positive)
        added = {
            "ranking": ranking_totals(y, scores, self.ks),
            "sets": set_totals(y, self.decision.apply(scores)),
            "counts": {
                "classes": np.stack([negative.sum(axis=0), positive.sum(axis=0)]),
                "wrong_at_half": wrong.sum(),
                "empty_rows": (~positive.any(axis=1)).sum(),
            },
        }
        if self.label_weights is not None:
            added["ranking"] |= propensity_totals(y, scores, self.label_weights, self.ks)
        for group, totals in self._totals.items():
            totals.update({k: totals.get(k, 0) + v for k, v in added[group].items()})
        self.rows += len(y)
        self._kept.append((y, scores))
        while self.rows * y.shape[1] > self.exact_cells and self._kept:
            self._count(*self._kept.pop())

    def _count(self, y: np.ndarray, scores: np.ndarray) -> None:
        labels = y.shape[1]
        bins = min(_MOST_BINS, _MOST_BIN_CELLS // labels)
        if self._histogram is None:
            self._histogram = np.zeros((2, labels, bins), np.int64)
        from scipy.special import logit

        place = np.clip((logit(scores) / _LOGIT_RANGE + 1) / 2 * bins, 0, bins - 1).astype(np.int32)
        cells = ((y == 1) * labels + np.arange(labels)) * bins + place
        np.add.at(self._histogram.reshape(-1), cells[~np.isnan(y)], 1)

    @property
    def auc_bins(self) -> int | None:
        """None while AUC is exact."""
        return None if self._histogram is None else self._histogram.shape[2]

    def notice_if_binned(self) -> None:
        """Issue a `DataNotice` if AUC is no longer exact."""
        if bins := self.auc_bins:
            notify(f"macro_auc is approximate: each label's scores were counted in {bins} bins.")

    def _label_auc(self) -> np.ndarray:
        if self._histogram is None:
            return label_auc(*map(np.concatenate, zip(*self._kept, strict=True)))
        negatives, positives = self._histogram
        beaten = np.einsum("lb,lb->l", positives, negatives.cumsum(axis=1) - negatives / 2)
        return ratio(beaten, positives.sum(axis=1) * negatives.sum(axis=1))

    def result(self) -> dict[str, float]:
        """As `judge` returns it."""
        sets, counts = metrics_of_totals(self._totals["sets"]), self._totals["counts"]
        return {
            **dict.fromkeys(PAPER_METRICS, mean_of_defined(self._label_auc())),
            **sets,
            **{name: float(ratio(*pair)) for name, pair in self._totals["ranking"].items()},
            "hamming_loss": float(ratio(counts["wrong_at_half"], counts["classes"].sum())),
            "decided_hamming_loss": sets["hamming_loss"],
        }

    def per_label(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """As `per_label` returns it, with each label's threshold."""
        records = label_records(self._totals["sets"]["labels"], self._label_auc(), names)
        pairs = zip(records, self.decision.thresholds.tolist(), strict=True)
        return [{**record, "threshold": threshold} for record, threshold in pairs]

    def skipped(self) -> dict[str, int]:
        """How much of the labels the metrics leave out."""
        classes = self._totals["counts"]["classes"]
        return {
            "unknown_labels": self.rows * classes.shape[1] - int(classes.sum()),
            "rows_without_positive": int(self._totals["counts"]["empty_rows"]),
            "labels_without_both_classes": int((classes.min(axis=0) == 0).sum()),
        }


def judge(
    y: np.ndarray, scores: np.ndarray, decision: Decision, ks: Sequence[int] = (1, 3, 5)
) -> dict[str, float]:
    """Every metric. Label sets come from `decision`, but `hamming_loss` keeps the paper's 0.5."""
    running = RunningMetrics(decision, ks, exact_cells=np.inf)
    running.update(y, scores)
    return running.result()
