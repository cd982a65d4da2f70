"""KerasHub holds the tests at one Keras, but an install without it gets the next."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

NEWEST = Path(sys.prefix, "newest-keras")


@pytest.mark.slow
@pytest.mark.skipif(not NEWEST.is_dir(), reason="`make test` installs the newest Keras")
def test_runs_open_and_are_saved_again():
    environment = os.environ | {"PYTHONPATH": f"{NEWEST}{os.pathsep}{os.environ['PYTHONPATH']}"}
    program = (
        "import keras, pytest, sys; print(keras.__file__); sys.exit(pytest.main(sys.argv[1:]))"
    )
    tests = f"{Path(__file__).parent}/test_released_files.py::test_a_run_opens_and_saves_again"
    done = subprocess.run(
        [sys.executable, "-c", program, tests, "-q", "-p", "no:cacheprovider"],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and str(NEWEST) in done.stdout, done.stdout
