"""The fresh process that checks an export. It can start early, since its imports take seconds."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_SCRIPT = Path(__file__).parents[1] / "serving" / "checker.py"
# Keras imports the hidden libraries if it can, which takes seconds, and the check uses none.
_LAUNCH = """
import gc, runpy, sys
gc.disable()
sys.modules.update(matplotlib=None, sklearn=None, pandas=None)
runpy.run_path(sys.argv.pop(), run_name="__main__")
"""
_TIME_LIMIT_SECONDS = 900
_waiting: list[subprocess.Popen[bytes]] = []


def _start() -> subprocess.Popen[bytes]:
    # -P keeps the current folder, and so perhaps this package, off the path.
    command = [sys.executable, "-P", "-c", _LAUNCH, str(_SCRIPT)]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )


@contextmanager
def started_early() -> Iterator[None]:
    """Start the process now, for the first check within the block."""
    with _start() as process:
        _waiting.append(process)
        try:
            yield
        finally:
            _waiting.clear()
            process.kill()


def check_in_a_new_process(folder: Path) -> dict[str, Any]:
    """Return the report of `serving/checker.py` on a version folder."""
    with _waiting.pop() if _waiting else _start() as process:
        try:
            printed, _ = process.communicate(os.fsencode(folder.absolute()), _TIME_LIMIT_SECONDS)
            return json.loads(printed.splitlines()[-1])
        except subprocess.TimeoutExpired:
            process.kill()
            return {"problems": [f"it gave no answer in {_TIME_LIMIT_SECONDS} seconds"]}
        except (IndexError, ValueError):
            return {"problems": [f"the checking process died with status {process.returncode}"]}
