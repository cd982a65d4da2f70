"""The NumPy half of the encoders, which training shares with `dela_tf.lite`."""
