"""Measurements of accuracy, speed and memory."""
