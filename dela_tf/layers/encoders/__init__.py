"""Column encoders: raw input to the features that a model trains on."""

from dela_tf.layers.encoders.input_encoder import InputEncoder

__all__ = ["InputEncoder"]
