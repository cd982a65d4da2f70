"""Keeps TensorFlow's logs off the terminal."""

import faulthandler
import logging
import os
import sys


def silence_tensorflow() -> None:
    """Discard what native code writes to standard error; Python's own output still arrives.

    No setting stops the lines that TensorFlow prints while it starts, so the descriptor itself is
    redirected. A crash is still reported, by `faulthandler`.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: False)
    original = sys.__stderr__
    if original is None or sys.stderr is not original:
        return
    original.flush()
    sys.stderr = os.fdopen(os.dup(2), "w", 1, original.encoding, "backslashreplace")
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    faulthandler.enable(sys.stderr)
