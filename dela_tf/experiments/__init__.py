"""Tuning, cross-validation, comparison and label audits."""

from dela_tf.experiments.auditing import audit
from dela_tf.experiments.benchmark import LabelNoise, cross_validate
from dela_tf.experiments.paired import compare
from dela_tf.experiments.suggestions import suggest
from dela_tf.support.lazy import on_first_use

__all__ = ["HyperModel", "LabelNoise", "audit", "compare", "cross_validate", "suggest", "tune"]
__getattr__ = on_first_use(__name__, {"HyperModel": "tuning.hypermodel", "tune": "tuning.search"})
