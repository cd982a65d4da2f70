"""Runs a `Pupil` in another process, so that the page neither waits for it nor fails with it."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from dela_tf.labelling.checking.lessons import Job, Lesson, Pupil
from dela_tf.support.errors import InputError
from dela_tf.support.memory import collect_garbage_rarely


class LearnerError(RuntimeError):
    """A job gave no model. The message says why."""


class Learner:
    """One thread at a time may use it. A process that has died is replaced for the next job."""

    def __init__(self) -> None:
        self._worker: tuple[BaseProcess, Connection] | None = None

    def learn(self, job: Job) -> Lesson:
        """Wait for a job's result.

        Raises:
            LearnerError: The rows cannot train a model yet, or the process has failed.
        """
        if self._worker is None or not self._worker[0].is_alive():
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            self._worker = context.Process(target=_work, args=[theirs], daemon=True), ours
            self._worker[0].start()
            theirs.close()
        try:
            self._worker[1].send(job)
            result = self._worker[1].recv()
        except (EOFError, OSError):
            result = "Its process has stopped, perhaps for lack of memory."
        if isinstance(result, Lesson):
            return result
        raise LearnerError(result)

    def close(self) -> None:
        """End the process, whatever it is doing."""
        if self._worker:
            self._worker[0].kill()


def _work(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # After a Ctrl-C it still has a RUN to save.
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(5)
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    warnings.filterwarnings("once", "Downloading|Training without")
    warnings.showwarning = lambda message, *_, **__: print(f"Note: {message}", file=sys.stderr)
    collect_garbage_rarely()
    pupil = Pupil()
    while True:
        job = connection.recv()
        try:
            connection.send(pupil.learn(job))
        except InputError as error:
            connection.send(str(error))
        except Exception as error:  # The page goes on, whatever has failed.
            logging.getLogger(__name__).exception("Training failed.")
            connection.send(
                f"Training failed ({type(error).__name__}); the terminal has the cause."
            )


def _end_with_the_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
