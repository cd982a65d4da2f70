"""Trains one network of the zoo, epoch by epoch: its settings, callbacks and replicas."""
