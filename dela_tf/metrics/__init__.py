"""Multi-label metrics and decision rules, in NumPy. NaN marks an unknown label."""

from dela_tf.metrics.diagnosis import calibration, confusions
from dela_tf.metrics.ranking import (
    average_precision,
    coverage,
    inverse_propensities,
    label_auc,
    macro_auc,
    ndcg_at_k,
    one_error,
    precision_at_k,
    propensity_scored,
    ranking_loss,
)
from dela_tf.metrics.running import RunningMetrics, judge
from dela_tf.metrics.sets import hamming_loss, set_metrics
from dela_tf.metrics.summary import (
    PAPER_METRICS,
    compute,
    direction,
    evaluate,
    evaluate_all,
    per_label,
)

__all__ = [
    "PAPER_METRICS",
    "RunningMetrics",
    "average_precision",
    "calibration",
    "compute",
    "confusions",
    "coverage",
    "direction",
    "evaluate",
    "evaluate_all",
    "hamming_loss",
    "inverse_propensities",
    "judge",
    "label_auc",
    "macro_auc",
    "ndcg_at_k",
    "one_error",
    "per_label",
    "precision_at_k",
    "propensity_scored",
    "ranking_loss",
    "set_metrics",
]
