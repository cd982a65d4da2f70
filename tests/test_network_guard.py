"""The guard is tried with audit events alone, so no socket is opened here."""

import subprocess
import sys

import pytest

ELSEWHERE = "192.0.2.1"  # Reserved for documentation.


@pytest.fixture
def attempts(network_attempts, tmp_path, monkeypatch):
    monkeypatch.setenv("DELA_TEST_ATTEMPTS", str(path := tmp_path / "attempts"))
    return path


@pytest.mark.parametrize(
    "event",
    [
        ("socket.connect", None, (ELSEWHERE, 80)),
        ("socket.sendto", None, ("2001:db8::1", 53, 0, 0)),
        ("socket.getaddrinfo", "example.invalid", 443),
        ("socket.getaddrinfo", "huggingface.co", 443),
    ],
)
def test_another_host_is_refused_and_recorded(attempts, event):
    with pytest.raises(PermissionError, match="stay on loopback"):
        sys.audit(*event)
    assert attempts.read_text().startswith(event[0])


def test_loopback_is_let_through(attempts):
    for address in (("127.0.0.1", 80), ("::1", 80), "/tmp/a.sock"):
        sys.audit("socket.connect", None, address)
    assert not attempts.exists()


@pytest.mark.downloads
def test_a_marked_test_may_reach_the_hub_and_nothing_else(attempts):
    sys.audit("socket.getaddrinfo", "huggingface.co", 443)
    with pytest.raises(PermissionError):
        sys.audit("socket.getaddrinfo", "not-huggingface.co", 443)


def test_a_child_process_is_guarded_too(attempts):
    program = f"import sys; sys.audit('socket.connect', None, ('{ELSEWHERE}', 80))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 1
    assert attempts.read_text() == f"socket.connect {ELSEWHERE}\n"
