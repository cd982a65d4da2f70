import numpy as np
import pytest

from tools.benchmarks.measure import run_dela


def test_a_commands_peak_memory_is_not_its_callers():
    ballast = np.ones(40_000_000)
    assert 0.001 < run_dela("--version")["peak_gb"] < ballast.nbytes / 1e9


def test_a_failed_command_is_not_measured():
    with pytest.raises(SystemExit, match="failed"):
        run_dela("no-such-command")
