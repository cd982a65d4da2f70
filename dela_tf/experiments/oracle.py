"""The oracle behind `dela tune`."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras_tuner

from dela_tf import internals
from dela_tf.files import read_json, write_json

if TYPE_CHECKING:
    from dela_tf.internals import Trial


# KerasTuner sends no message from a worker to its chief, so one travels as this hyperparameter.
FAILURE = "dela/failure"


class DefaultsFirstOracle(
    internals.WithoutTrialFiles, keras_tuner.oracles.BayesianOptimizationOracle
):
    """Bayesian optimisation that tries the defaults first, minds a time budget and survives a kill.

    Its whole state is one file, replaced atomically. KerasTuner's own is spread over many, each
    rewritten in place, and forgets which trial has just ended.

    Args:
        state_file: Where the search is kept.
        seconds: Start no trial after this long.
        on_trial: Called with each trial that ends.
        **kwargs: As for `BayesianOptimizationOracle`.
    """

    def __init__(
        self,
        state_file: Path,
        seconds: float | None,
        on_trial: Callable[["Trial"], None],
        **kwargs: Any,
    ) -> None:
        super().__init__(max_consecutive_failed_trials=sys.maxsize, **kwargs)
        self._state_file, self._on_trial = state_file, on_trial
        self._deadline = None if seconds is None else time.monotonic() + seconds

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        if not self.trials:
            values = {parameter.name: parameter.default for parameter in self.hyperparameters.space}
            return {"status": "RUNNING", "values": values}
        if self._deadline is not None and time.monotonic() > self._deadline:
            return {"status": "STOPPED", "values": None}
        return super().populate_space(trial_id)

    def end_trial(self, trial: "Trial") -> None:
        trial.message = trial.hyperparameters.values.get(FAILURE, trial.message)
        # A worker sends its values back in single precision; keep the exact ones.
        trial.hyperparameters = self.trials[trial.trial_id].hyperparameters
        super().end_trial(trial)
        self._on_trial(self.trials[trial.trial_id])

    def save(self) -> None:
        trials = [trial.get_state() for trial in self.trials.values()]
        write_json(self._state_file, {"oracle": self.get_state(), "trials": trials})

    def reload(self) -> None:
        """Take up the stored search, if there is one. Trials that were cut short run again."""
        if not self._state_file.is_file():
            return
        state = read_json(self._state_file)
        internals.restore_oracle(self, state["oracle"], state["trials"])
        self.ongoing_trials: dict[str, Trial] = {}
