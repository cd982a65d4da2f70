"""Files over HTTP, from a server on loopback."""

import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import dela_tf
from dela_tf import InputError
from dela_tf.support import remote


class Files(SimpleHTTPRequestHandler):
    def send_head(self):
        if self.server.failures:
            return self.send_error(self.server.failures.pop())
        return super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_PAUSES", (0, 0, 0))
    (tmp_path / "a.csv").write_text("x,tags\n1,a\n2,b\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=tmp_path)) as server:
        server.failures, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "message"), [(401, "refused"), (403, "refused"), (404, "not exist"), (503, "503")]
)
def test_a_failure_is_named_and_no_secret_is(dela, site, status, message):
    site.failures = [status] * 100
    url = site.url.replace("//", "//me:hunter2@") + "/a.csv?signature=s3cr3t"
    done = dela("inspect", url, "--label-list", "tags")
    assert done.code == (1 if status == 503 else 2) and message in done.err
    assert "hunter2" not in done.err and "s3cr3t" not in done.err


def test_a_busy_server_is_asked_again(site):
    site.failures = [503] * 3
    assert len(dela_tf.read(f"{site.url}/a.csv", label_list="tags")) == 2


def test_a_change_that_keeps_the_size_is_seen(site, tmp_path):
    before = remote.listing(f"{site.url}/a.csv")
    os.utime(tmp_path / "a.csv", (0, 10**9))
    assert remote.listing(f"{site.url}/a.csv") != before


def test_a_signed_url_of_a_tflite_file(dela, site, messages, tmp_path):
    for suffix in ("", ".json"):
        (tmp_path / f"m.tflite{suffix}").symlink_to(f"{messages.lite}{suffix}")
    done = dela("predict", f"{site.url}/m.tflite?signature=1", messages.file)
    assert done.out == dela("predict", messages.lite, messages.file).out != ""


def test_hdfs_without_a_host_is_a_url():
    with pytest.raises(InputError, match="hdfs:///a.csv"):
        dela_tf.read("hdfs:///a.csv")


def test_only_silence_and_not_a_long_download_times_out():
    timeout = remote._http_options()["client_kwargs"]["timeout"]
    assert (timeout.total, timeout.sock_read) == (None, 60)
