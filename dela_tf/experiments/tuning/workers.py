"""The role of this process in a search that several share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from dela_tf.support.errors import InputError, listing

_VARIABLES = _IP, _PORT, _ID = (
    "KERASTUNER_ORACLE_IP",
    "KERASTUNER_ORACLE_PORT",
    "KERASTUNER_TUNER_ID",
)
CHIEF_SECONDS = 60


def is_worker() -> bool:
    """Whether KerasTuner's environment variables make this process a chief's worker."""
    return _IP in os.environ and "chief" not in os.environ.get(_ID, "")


def check_environment() -> None:
    """Refuse some of KerasTuner's variables without the others."""
    if _IP in os.environ and (absent := [name for name in _VARIABLES if name not in os.environ]):
        raise InputError(f"{_IP} is set, so a shared search needs {listing(absent)} too.")


@contextmanager
def minding_the_chief() -> Iterator[None]:
    """Give up, with a clear error, on a chief that does not answer."""
    import grpc

    from dela_tf import internals

    internals.limit_waiting_for_chief(CHIEF_SECONDS)
    try:
        yield
    except grpc.RpcError:
        raise InputError(
            f"No chief answered at {os.environ[_IP]}:{os.environ[_PORT]} within {CHIEF_SECONDS} "
            "seconds. "
            "If its search has finished, nothing is left to do; if not, start the chief first."
        ) from None
