import functools
import hashlib
import http.server
import threading

import pytest

from dela_tf import InputError, datasets

ARFF = b"@relation 'r: -C 1'\n@attribute y {0,1}\n@attribute x numeric\n@data\n1,5\n0,6\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A catalogue of one data set on a local server. Yields the served file and the cache."""
    (tmp_path / "site").mkdir()
    (file := tmp_path / "site" / "toy.arff").write_bytes(ARFF)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=file.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        entry = datasets.Entry(address, {"toy.arff": hashlib.sha256(ARFF).hexdigest()})
        monkeypatch.setattr(datasets, "CATALOGUE", {"toy": entry})
        monkeypatch.setenv("DELA_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("DELA_DATA", "DELA_MIRROR"):
            monkeypatch.delenv(name, raising=False)
        yield file, tmp_path / "cache"
        server.shutdown()


def test_it_downloads_once_and_mends_a_damaged_cache(served):
    file, cache = served
    assert datasets.load("toy").x.tolist() == [[5], [6]]
    (cache / "toy.arff").write_bytes(ARFF[:-4])
    assert len(datasets.load("toy")) == 2
    file.unlink()
    assert len(datasets.load("Toy")) == 2


@pytest.mark.parametrize(("content", "message"), [(ARFF[:-4], "wrong checksum"), (None, "404")])
def test_a_failed_download_leaves_nothing(served, content, message):
    file, cache = served
    file.write_bytes(content) if content else file.unlink()
    with pytest.raises(InputError, match=f"{message}.*DELA_DATA"):
        datasets.load("toy")
    assert list(cache.iterdir()) == []


def test_dela_data_comes_first(served, write, monkeypatch):
    monkeypatch.setenv("DELA_DATA", str(write("toy.arff", ARFF + b"1,7\n").parent))
    assert len(datasets.load("toy")) == 3
    assert not served[1].exists()


def test_a_name_serves_as_data(served, dela):
    assert "2 rows, 1 features, 1 labels" in dela("inspect", "toy").out


def test_the_catalogues_checksums_are_those_of_the_real_files(real_data):
    for entry in datasets.CATALOGUE.values():
        for name, checksum in entry.files.items():
            assert hashlib.sha256((real_data / name).read_bytes()).hexdigest() == checksum
    assert datasets.load("scene").x.shape == (2407, 294)
