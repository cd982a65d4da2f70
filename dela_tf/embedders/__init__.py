"""Pretrained networks for text and pictures, their catalogue, and the cache of their output."""
