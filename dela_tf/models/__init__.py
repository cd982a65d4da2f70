"""The model zoo. Every model is a `keras.Model` whose `predict` gives (rows, labels) scores."""

from dela_tf.models.average_precision import AveragePrecision
from dela_tf.models.base import MultiLabelModel
from dela_tf.models.dela import DELA
from dela_tf.models.dela_fs import DELAFeatureSelection
from dela_tf.models.dela_nn import DELANoNoise
from dela_tf.models.dela_sn import DELASharedNoise
from dela_tf.models.registry import create, names, register

__all__ = [
    "DELA",
    "AveragePrecision",
    "DELAFeatureSelection",
    "DELANoNoise",
    "DELASharedNoise",
    "MultiLabelModel",
    "create",
    "names",
    "register",
]
