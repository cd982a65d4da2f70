"""Reading and splitting data. Nothing here imports TensorFlow."""

from dela_tf.data.dataset import Dataset, Schema
from dela_tf.data.options import ReadOptions
from dela_tf.data.reading import read
from dela_tf.data.splits import protocol_folds, stratified_split

__all__ = ["Dataset", "ReadOptions", "Schema", "protocol_folds", "read", "stratified_split"]
