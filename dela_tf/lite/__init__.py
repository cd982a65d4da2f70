"""Predicts with a TFLite export, from the rows that `Classifier` takes, and without TensorFlow."""

from dela_tf.lite.tagger import Tagger, load

__all__ = ["Tagger", "load"]
