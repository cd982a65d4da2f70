"""How the package tells people about their input."""

import re
import warnings
from collections.abc import Iterable

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_URL = re.compile(
    r"""((?<=[A-Za-z0-9]{2}):/+)(?:[^/\s:@]{0,500}:[^/\s]{0,500}@|[^/\s]{20,500}@)?([^\s?'"]*)"""
    r"""(?:\?[^\s'"]*[^\s'".,;:)])?"""
)
_EXTRAS = {
    "tables": ("openpyxl", "pyarrow"),
    "tflite": ("ai_edge_litert", "tokenizers", "sentencepiece"),
    "pretrained": ("keras_hub", "tensorflow_text", "py3langid"),
    "server": ("starlette", "uvicorn", "httptools", "orjson", "prometheus_client"),
    "teach": ("openai",),
    "dask": ("distributed", "dask"),
}


class InputError(ValueError):
    """A fault in the user's data or options. The message names the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class TargetOutOfReachError(InputError):
    """The rows cannot carry a precision or recall target. The message ends in a small table."""


class TooManyCellsError(InputError):
    """The labels would not fit in memory as one matrix, though they could be streamed."""


class NoRowsError(InputError):
    """A file is well formed, but holds no rows."""


class VerificationError(RuntimeError):
    """An export does not load, or does not answer as its Keras model did."""


class WorkerLostError(ConnectionError):
    """Another process of a distributed run is gone."""


class DataNotice(UserWarning):
    """Something was decided about the data that its owner should know."""


def without_secrets(text: str) -> str:
    """Drop the password and the query of every URL in a text."""
    return _URL.sub(r"\1\2", text) if ":/" in text else text


def notify(message: str) -> None:
    """Issue a `DataNotice`."""
    warnings.warn(without_secrets(message), DataNotice, stacklevel=2)


def printable(value: object) -> str:
    """Text with its control characters spelt out, so that data cannot command a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(value))


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Quote the first few items for a message: `'a', 'b' and 3 more`."""
    quoted = [quote(item) for item in items]
    shown = ", ".join(quoted[:limit]) or "nothing"
    return shown if len(quoted) <= limit else f"{shown} and {len(quoted) - limit} more"


def quote(item: object, limit: int = 60) -> str:
    """Quote one value for a message, on one line and of bounded length."""
    text = without_secrets(str(item))
    return repr(text if len(text) <= limit else text[:limit] + "...")


def require(condition: object, name: str, rule: str, value: object) -> None:
    """Raise an `InputError` about the option `name` unless `condition` holds."""
    if not condition:
        raise InputError(f"`{name}` must be {rule}; received {value!r}.")


def remedy_for(error: ModuleNotFoundError) -> str:
    """Say how to get a package that an extra, or the full install, brings."""
    package = (error.name or "").partition(".")[0]
    if extra := next((name for name, held in _EXTRAS.items() if package in held), None):
        return f"install the `{extra}` extra"
    return "install it" if package == "scipy" else "install dela_tf in full"
