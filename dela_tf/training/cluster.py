"""The replicas of a `tf.distribute` strategy, and what they must agree on."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from dela_tf.errors import InputError, WorkerLostError

_PEER_ERRORS = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)
_EXAMPLE = (
    '{"cluster": {"worker": ["first:2222", "second:2222"]}, "task": {"type": "worker", "index": 0}}'
)


def strategy_from_environment() -> tf.distribute.Strategy:
    """All workers of `TF_CONFIG` if it is set, and otherwise all devices of this machine.

    Call it before any other use of TensorFlow.
    """
    if not os.environ.get("TF_CONFIG"):
        return tf.distribute.MirroredStrategy()
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        cluster, task = config["cluster"], config["task"]
        valid = cluster.keys() <= {"chief", "worker"}
        valid &= all(isinstance(addresses, list) for addresses in cluster.values())
        valid &= 0 <= int(task["index"]) < len(cluster[task["type"]])
    except (ValueError, KeyError, TypeError, AttributeError):
        valid = False
    if not valid:
        raise InputError(
            "TF_CONFIG must list a cluster of workers, with at most a chief besides, and name "
            f"this process's place in it, as in {_EXAMPLE}."
        )
    with losing_workers():
        return tf.distribute.MultiWorkerMirroredStrategy()


def is_chief(strategy: tf.distribute.Strategy | None) -> bool:
    """Whether this is the one process that writes files."""
    return strategy is None or bool(strategy.extended.should_checkpoint)


@contextmanager
def losing_workers() -> Iterator[None]:
    """Turn TensorFlow's many reports of a dead peer into one error."""
    try:
        yield
    except _PEER_ERRORS as error:
        raise WorkerLostError(
            "Another worker has stopped, or cannot be reached; start all of them again with "
            "--resume."
        ) from error


def from_chief(strategy: tf.distribute.Strategy | None, content: bytes) -> bytes:
    """The chief's `content`, on every worker. Each of them must call this."""
    if strategy is None:
        return content
    size = int(_chiefs(strategy, np.array([len(content)], np.int64))[0])
    words = np.zeros(size // 8 + 1, np.int64)
    if is_chief(strategy):
        words.view(np.uint8)[:size] = np.frombuffer(content, np.uint8)
    return _chiefs(strategy, words).tobytes()[:size]


def any_worker(strategy: tf.distribute.Strategy | None, flag: bool) -> bool:
    """Whether `flag` is set on any worker. Each of them must call this."""
    return (
        flag if strategy is None else bool(_sum(strategy, lambda _: np.array([flag], np.int64))[0])
    )


def _chiefs(strategy: tf.distribute.Strategy, array: np.ndarray) -> np.ndarray:
    return _sum(strategy, lambda replica: array * (replica == 0))


def _sum(strategy: tf.distribute.Strategy, value_of: Any) -> np.ndarray:
    values = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(value_of(context.replica_id_in_sync_group))
    )
    return strategy.reduce("SUM", values, axis=None).numpy()
