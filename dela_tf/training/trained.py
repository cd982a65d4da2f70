"""Classifiers that version 0.1.0 pickled look for their run's class under this name."""

from dela_tf.run.run import Run

Trained = Run
