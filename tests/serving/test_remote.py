"""Object storage, against moto's S3 server on loopback."""

import json
import threading
import urllib.request
from collections import Counter

import fsspec
import numpy as np
import pandas as pd
import pytest
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

import dela_tf
from dela_tf import lite
from dela_tf.support import files
from tests.tiny_encoders import write_picture_task

pytestmark = pytest.mark.slow


class Cut:
    """Stands before the server, and drops the connections of `methods` half way."""

    methods = ()

    def __init__(self):
        self.app = DomainDispatcherApplication(create_backend_app)

    def __call__(self, environ, start):
        if environ["REQUEST_METHOD"] not in self.methods or "list-type" in environ["QUERY_STRING"]:
            return self.app(environ, start)
        own = environ["werkzeug.socket"]
        if environ["REQUEST_METHOD"] == "GET":
            own.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\nid,message\nr0,late\n")
        own.shutdown(2)
        raise ConnectionResetError


@pytest.fixture(scope="module")
def s3(messages):
    server = make_server("127.0.0.1", 0, Cut(), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        settings = {"ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b", "MAX_ATTEMPTS": "1"}
        settings |= {
            "ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
            "EC2_METADATA_DISABLED": "true",
        }
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setattr("s3fs.S3FileSystem.retries", 1)
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        store = fsspec.filesystem("s3")
        store.mkdir("bucket")
        store.put(str(messages.run.parent), "bucket/m", recursive=True)
        store.server = server
        yield store
    server.shutdown()


def test_training_from_a_bucket_and_predicting_into_it(s3, messages, dela, tmp_path):
    assert (
        dela(
            "train", "s3://bucket/m/train.csv", "--label-list", "tags", "--out", tmp_path / "run"
        ).code
        == 0
    )
    expected = dela("predict", messages.run, messages.file).out
    for model in (tmp_path / "run", "s3://bucket/m/run", "s3://bucket/m/model.tflite"):
        assert (
            dela("predict", model, "s3://bucket/m/rows.csv", "--out", "s3://bucket/o.csv").code == 0
        )
        assert s3.cat("bucket/o.csv").decode() == expected
    rows, copies = dela_tf.read("s3://bucket/m/rows.csv", label_list="tags"), len(files.COPIES)
    found = (
        load("s3://bucket/m/" + name).predict_proba(rows)
        for load, name in ((dela_tf.load, "run"), (lite.load, "model.tflite"))
    )
    np.testing.assert_allclose(*found, 0, 1e-5)
    assert len(files.COPIES) == copies


def test_shards_in_a_bucket(s3, messages, dela):
    for name in "ab":
        s3.put(str(messages.file), f"bucket/shards/{name}.csv")
    command = (
        "predict",
        messages.lite,
        "s3://bucket/shards",
        "--out",
        "s3://bucket/tagged",
        "--json",
    )
    assert [json.loads(dela(*command).out)["skipped"] for _ in range(2)] == [0, 2]
    assert (
        s3.cat("bucket/tagged/b.csv").decode() == dela("predict", messages.lite, messages.file).out
    )


def test_pictures_beside_a_table_under_a_root_and_by_url(s3, tmp_path):
    path = write_picture_task(tmp_path, rows=8)
    s3.put(str(tmp_path), "bucket/p", recursive=True)
    (table := pd.read_csv(path)).assign(photo="s3://bucket/p/" + table["photo"]).to_csv(
        urls := tmp_path / "urls.csv", index=False
    )
    cases = ((path, None), ("s3://bucket/p/table.csv", None), (path, "s3://bucket/p"), (urls, None))
    found = (
        dela_tf.read(place, label_list="tags", image_root=root, image=["photo"] * (place == urls))
        for place, root in cases
    )
    assert list(Counter(tuple(p.key for p in data.x["photo"]) for data in found).values()) == [4]
    s3.rm("bucket/p/photos/1.png")
    with pytest.raises(dela_tf.InputError, match="s3://bucket/p/photos/1.png does not exist"):
        dela_tf.read(urls, label_list="tags", image="photo")


def test_a_run_is_never_written_to_a_url(s3, messages, dela):
    for command in (
        ("train", messages.file, "--label-list", "tags", "--out", "s3://bucket/new"),
        ("calibrate", "s3://bucket/m/run", "--threshold", "0.3", "--out", "s3://bucket/m/run"),
    ):
        refused = dela(*command)
        assert refused.code == 2 and "is a URL" in refused.err


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [
        ("missing", 2, "s3://bucket/none.csv does not exist"),
        ("credentials", 2, "check the credentials"),
        ("GET", 1, "transfer of s3://bucket/m/rows.csv failed"),
        ("PUT", 1, "transfer of s3://bucket/failed.csv failed"),
    ],
)
def test_a_fault_is_named_and_leaves_no_output(s3, messages, dela, fault, code, message):
    def check_credentials_after(requests):
        address = f"http://127.0.0.1:{s3.server.port}/moto-api/reset-auth"
        urllib.request.urlopen(
            urllib.request.Request(address, requests, {"Content-Type": "text/plain"})
        ).close()

    data = "s3://bucket/none.csv" if fault == "missing" else "s3://bucket/m/rows.csv"
    s3.server.app.methods = (fault,)
    check_credentials_after(b"0" if fault == "credentials" else b"inf")
    try:
        done = dela("predict", messages.lite, data, "--out", "s3://bucket/failed.csv")
    finally:
        s3.server.app.methods = ()
        check_credentials_after(b"inf")
    assert done.code == code and message in done.err and len(done.err.splitlines()) == 1
    assert not [name for name in s3.ls("bucket", refresh=True) if "failed" in name]


def test_a_prefix_with_an_empty_marker_is_a_folder(s3, messages, dela, tmp_path):
    s3.call_s3("put_object", Bucket="bucket", Key="marked/", Body=b"")
    s3.put(str(messages.file), "bucket/marked/a.csv")
    assert dela("predict", messages.lite, "s3://bucket/marked", "--out", tmp_path / "o").code == 0
    assert len(pd.read_csv(tmp_path / "o" / "a.csv")) == 90


def test_picture_ids_without_an_extension(s3, tmp_path):
    table = pd.read_csv(path := write_picture_task(tmp_path, rows=6))
    table.assign(photo=table["photo"].str[:-4]).to_csv(path, index=False)
    s3.put(str(tmp_path), "bucket/ids", recursive=True)
    data = dela_tf.read("s3://bucket/ids/table.csv", label_list="tags", image="photo")
    for picture, name in zip(data.table["photo"], table["photo"], strict=True):
        assert picture.key == files.checksum(tmp_path / name)
