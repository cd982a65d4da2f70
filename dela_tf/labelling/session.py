"""Puts many questions to a teacher at a time, and stores each answer as it arrives."""

from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from dela_tf.labelling.answers import Answers
from dela_tf.labelling.teacher import Question, Reply, Teacher, TeacherError

_FAILURES_BEFORE_ANY_ANSWER, _FAILURES_IN_A_ROW = 5, 40


class Query(NamedTuple):
    """One question under its `key`. It is only built if it has to be sent.

    `read` turns the teacher's JSON object into the value to store, and raises `ValueError` with a
    few words if that object is no valid answer.
    """

    key: str
    question: Callable[[], Question]
    read: Callable[[object], object]


class Session:
    """The questions of one job.

    Attributes:
        asked, tokens: The questions that were sent, and the tokens that they used.
        faults: How often each kind of failure left a question without an answer.
    """

    def __init__(self, teacher: Teacher, answers: Answers, verbose: bool = False) -> None:
        self.teacher, self.answers, self._verbose = teacher, answers, verbose
        self.asked, self.tokens, self.faults = 0, 0, Counter[str]()
        self._is_reachable, self._failures = False, 0

    def run(self, queries: Iterable[Query | None], total: int) -> None:
        """Ask each question that has no stored answer, once. None stands for a row to pass over.

        Raises:
            TeacherError: The teacher cannot be used, or has stopped answering.
        """
        columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        progress = Progress(
            "Asking the teacher",
            *columns,
            TextColumn("{task.fields[tokens]:,} tokens"),
            console=Console(stderr=True),
            disable=not self._verbose,
        )
        pending: dict[Future[Reply], str] = {}
        # Leaving the pool waits for the requests under way, so even a Ctrl-C loses no answer.
        with progress, ThreadPoolExecutor(self.teacher.concurrency) as pool:
            bar = progress.add_task("", total=total, tokens=self.tokens)
            for seen, query in enumerate(queries, 1):
                if (
                    query
                    and query.key not in pending.values()
                    and not self.answers.is_settled(query.key)
                ):
                    pending[pool.submit(self._ask, query)] = query.key
                # The first request goes alone, since a wrong key or model would fail them all.
                self._wait(pending, self.teacher.concurrency if self._is_reachable else 1)
                progress.update(bar, completed=seen - len(pending), tokens=self.tokens)
            self._wait(pending, 1)
            progress.update(bar, completed=total, tokens=self.tokens)
        if self._failures and not self._is_reachable:
            raise self._unreachable()

    def _ask(self, query: Query) -> Reply:
        reply = self.teacher.ask(query.question())
        if reply.answer is not None:
            try:
                self.answers.put(query.key, query.read(reply.answer))
                return reply
            except ValueError as error:
                reply = reply._replace(answer=None, fault=str(error))
        self.answers.note_failure(query.key)
        return reply

    def _wait(self, pending: dict[Future[Reply], str], fewer_than: int) -> None:
        while len(pending) >= fewer_than:
            for done in wait(pending, return_when=FIRST_COMPLETED).done:
                del pending[done]
                self._count(done.result())

    def _count(self, reply: Reply) -> None:
        self.asked, self.tokens = self.asked + 1, self.tokens + reply.tokens
        if reply.fault:
            self.faults[reply.fault] += 1
        self._is_reachable |= not reply.is_transient
        self._failures = self._failures + 1 if reply.is_transient else 0
        if self._failures >= (
            _FAILURES_IN_A_ROW if self._is_reachable else _FAILURES_BEFORE_ANY_ANSWER
        ):
            raise self._unreachable()

    def _unreachable(self) -> TeacherError:
        return TeacherError(
            f"The last {self._failures} requests to {self.teacher.endpoint} failed, most often "
            f"with: {self.faults.most_common(1)[0][0]}. Check the server and run the command "
            "again; the answers so far are stored."
        )
