"""Reading and splitting data. Only the TFRecord reader imports TensorFlow."""

from dela_tf.data.dataset import Dataset, Schema
from dela_tf.data.labels import Labels
from dela_tf.data.options import ReadOptions
from dela_tf.data.reading import read, read_together
from dela_tf.data.splits import protocol_folds, stratified_split
from dela_tf.data.stream import Stream

__all__ = [
    "Dataset",
    "Labels",
    "ReadOptions",
    "Schema",
    "Stream",
    "protocol_folds",
    "read",
    "read_together",
    "stratified_split",
]
