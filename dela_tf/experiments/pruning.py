"""Stops weak trials early, by the rule of asynchronous successive halving (Li et al., 2020)."""

import math

import keras

from dela_tf.metrics.summary import gain_sign
from dela_tf.training.callbacks import Logs
from dela_tf.training.validation import Validation, validation_scores

# Trials are judged after these shares of the first one's epochs. Only the best share goes on.
_RUNGS, _GOING_ON, _FEWEST_EPOCHS = (1 / 12, 1 / 3), 1 / 5, 4


class Pruned(Exception):
    """Ends a trial that is behind after `epoch` epochs, with its best `score` so far."""

    def __init__(self, epoch: int, score: float) -> None:
        super().__init__(epoch, score)
        self.epoch, self.score = epoch, score


class Pruner(keras.callbacks.Callback):
    """Watches one trial's first stage of training, and raises `Pruned` if it falls behind.

    Args:
        earlier: For each earlier trial, its `curve`. The first of them ran in full.
        objective, validation: The metric, and the rows to take it on.

    Attributes:
        curve: The best score so far, after each epoch.
    """

    def __init__(self, earlier: list[list[float]], objective: str, validation: Validation) -> None:
        super().__init__()
        self._earlier, self._objective, self._validation = earlier, objective, validation
        self._sign = gain_sign(objective)
        epochs = len(earlier[0]) if earlier else 0
        self._rungs = {math.ceil(share * epochs) for share in _RUNGS if epochs >= _FEWEST_EPOCHS}
        self.curve: list[float] = []
        self._is_over = False

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if self._is_over:
            return
        name, sign = self._objective, self._sign
        score = (logs or {}).get(f"val_{name}")
        if score is None:
            score = validation_scores(self.model, self._validation, [name])[name]
        self.curve.append(best := max([float(score), *self.curve[-1:]], key=lambda v: sign * v))
        if (done := len(self.curve)) in self._rungs:
            others = [curve[done - 1] for curve in self._earlier if len(curve) >= done]
            if sum(sign * other > sign * best for other in others) >= max(
                1, int(_GOING_ON * (len(others) + 1))
            ):
                raise Pruned(done, best)

    def on_train_end(self, logs: Logs | None = None) -> None:
        self._is_over = True  # Fine-tuning counts its epochs anew.
