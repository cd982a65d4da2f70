"""Keeps the learner up with the desk, and has it save a RUN at the end."""

import itertools
import threading
from pathlib import Path

from dela_tf.labelling.checking.desk import Desk
from dela_tf.labelling.checking.learner import Learner, LearnerError
from dela_tf.support.errors import InputError


class Tutor:
    """Starts a new training whenever the last has ended and the desk has changed.

    Attributes:
        status: What the model is doing, as a sentence.
        learnt: The version of the desk that the present suggestions follow from.
    """

    def __init__(self, desk: Desk, encoder: str | bool | None) -> None:
        self._desk, self._encoder, self._learner = desk, encoder, Learner()
        self._busy, self._is_over, self._tried = threading.Lock(), False, -1
        self.status, self.learnt = "There is no model yet. Add a tag to start.", -1
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        while True:
            with self._desk.changed:
                self._desk.changed.wait_for(lambda: self._desk.version > self._tried)
                self._tried = self._desk.version
            with self._busy:
                if self._is_over:
                    return
                try:
                    self._learn(None)
                except (LearnerError, InputError, OSError) as error:
                    self.status = f"The model could not learn, and will try again. {error}"

    def _learn(self, save_to: Path | None) -> None:
        if (assignment := self._desk.assignment()) is None:
            raise LearnerError("It needs at least one tag.")
        count, first = len(assignment.job.people), "teacher" if assignment.job.teacher else "tags"
        rows = f"{count:,} checked row{'s' * (count > 1)}" if count else f"the {first} alone"
        self.status = f"The model is learning from {rows}."
        lesson = self._learner.learn(
            assignment.job._replace(encoder=self._encoder, save_to=save_to)
        )
        self._desk.take_in(assignment, lesson)
        self.status, self.learnt = f"The model has learnt from {rows}.", assignment.version

    def save(self, out: Path) -> Path:
        """Train on every decision, and save the RUN in a new folder beside the table `out`.

        Raises:
            LearnerError: There is no model.
        """
        numbers = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
        with self._busy:
            run = next(
                p for n in numbers if not (p := out.with_name(f"{out.stem}-run{n}")).exists()
            )
            self._learn(run)
        return run

    def close(self) -> None:
        """Stop learning."""
        self._is_over = True
        self._learner.close()
