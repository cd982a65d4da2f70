"""How likely each candidate label is to be true."""

import keras
import tensorflow as tf

_MOMENTUM = 0.9
_DEVIATIONS = 0.7  # Below the mean logit, which leaves about a quarter of the cells.
_LEAK = 0.1  # True labels are taken to be this much as frequent in those cells as in all.


@keras.saving.register_keras_serializable(package="dela_tf")
class CandidateConfidence(keras.layers.Layer):
    """The posterior of each candidate, if absent labels become candidates at some `false_rate`.

    With score p the confidence is `p / (p + (1 - p) * false_rate)`, conditioned on at least one
    of the row's candidates being true. The rate is estimated while training, as the share of
    candidates among the cells that the model finds least likely, less an allowance for the true
    labels there. On clean labels that falls to about 0; at 0 or below, every confidence is 1.

    Call with `candidates`, `known` (0 or 1) and `logits`, each (rows, labels). The result has
    that shape, is 0 where there is no candidate, and passes no gradient.
    """

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.needs_float32 = True
        self.false_rate = self.add_weight(
            (), "zeros", trainable=False, aggregation="mean", name="false_rate"
        )

    def call(
        self, candidates: tf.Tensor, known: tf.Tensor, logits: tf.Tensor, training: bool = False
    ) -> tf.Tensor:
        logits = tf.stop_gradient(logits)
        rate = tf.convert_to_tensor(self.false_rate)
        if training:
            mean, variance = tf.nn.weighted_moments(logits, (0, 1), known)
            unlikely = known * tf.cast(logits < mean - _DEVIATIONS * tf.sqrt(variance), tf.float32)
            low, overall = (
                tf.math.divide_no_nan(tf.reduce_sum(candidates * cells), tf.reduce_sum(cells))
                for cells in (unlikely, known)
            )
            seen = (low - _LEAK * overall) / (1 - _LEAK)
            self.false_rate.assign(_MOMENTUM * rate + (1 - _MOMENTUM) * seen)
        odds_against = tf.math.multiply_no_nan(tf.exp(-logits), tf.nn.relu(rate))
        confidence = candidates / (1 + odds_against)
        # In a row with an unknown label, that one may be the true one.
        none_true = tf.reduce_prod((1 - confidence) * known, axis=1, keepdims=True)
        return tf.minimum(confidence / tf.maximum(1 - none_true, 1e-6), 1.0)
