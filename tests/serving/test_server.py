import base64
import json
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

from dela_tf import InputError, serving
from dela_tf.server import protocol
from dela_tf.server.models import open_model
from dela_tf.server.versions import Versions
from export.clients import rest_client
from tests.samples import MARKUP

pytestmark = pytest.mark.slow

PREDICT = "/v1/models/model:predict"


@contextmanager
def served(place, *flags):
    command = [sys.executable, "-m", "dela_tf", "serve", place, "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if line.startswith(("Serving", "Error")))
            process.address = re.search(r"127\.0\.0\.1:\d+", line)[0]
            yield process
        finally:
            process.kill()


def ask(server, path, body=None):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        reply = urllib.request.urlopen(f"http://{server.address}{path}", data)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, reply.read().decode() if path == "/metrics" else json.load(reply)


def publish(path, base, number):
    (base / str(number)).mkdir(parents=True)
    for suffix in ("", ".json"):
        shutil.copy(f"{path}{suffix}", base / str(number) / f"model.tflite{suffix}")


@pytest.fixture(scope="module")
def server(messages):
    with served(messages.lite, "--max-rows", "50", "--max-megabytes", "1") as process:
        yield process


def test_rows_columns_status_and_the_shipped_client(server, messages):
    texts = messages.rows["message"][:3].tolist()
    expected = messages.classifier.predict_proba(texts)
    rows = rest_client.predict([{"MESSAGE": text} for text in texts], server.address, "model")
    assert rows[0].keys() == {"scores", "predicted", "labels"}
    assert [
        list(filter(None, row["labels"])) for row in rows
    ] == messages.classifier.predict_labels(texts)
    assert ask(server, PREDICT, {"instances": texts})[1]["predictions"] == rows
    for inputs in (texts, {"message": texts}):
        outputs = ask(server, "/v1/models/model/versions/1:predict", {"inputs": inputs})[1][
            "outputs"
        ]
        np.testing.assert_allclose(outputs["scores"], expected, 0, 1e-5)
    assert ask(server, PREDICT, {"inputs": []})[1]["outputs"]["scores"] == []
    (state,) = ask(server, "/v1/models/model")[1]["model_version_status"]
    assert (state["version"], state["state"]) == ("1", "AVAILABLE")


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        (PREDICT, b"{", 400, "JSON Parse error"),
        (PREDICT, b"[" * 100_000, 400, "JSON Parse error"),
        (PREDICT, {}, 400, "Missing 'inputs' or 'instances'"),
        (PREDICT, {"inputs": ["a"], "instances": ["a"]}, 400, "only one of"),
        (PREDICT, {"instances": []}, 400, "No values"),
        (PREDICT, {"instances": [None]}, 400, "Type: Null is not of expected type: string"),
        (PREDICT, {"instances": [["a"]]}, 400, "not of expected type"),
        (PREDICT, {"inputs": "a"}, 400, "Expecting shape [-1]"),
        (PREDICT, {"instances": [{"message": "a", "b": 1}]}, 400, "does not have named input: b"),
        (PREDICT, {"instances": [{"b64": "?"}]}, 400, "Unable to base64 decode"),
        (PREDICT, {"instances": ["a"], "signature_name": "x"}, 400, "not found in signature def"),
        (PREDICT, {"instances": ["a"] * 51}, 413, "at most 50 rows"),
        (PREDICT, {"instances": ["a" * 2_000_000]}, 413, "at most 1,000,000 bytes"),
        (PREDICT, None, 400, "Malformed request"),
        ("/v1/models/other:predict", {}, 404, "Servable not found for request: Latest(other)"),
        ("/v1/models/model/versions/2", None, 404, "Could not find version 2"),
    ],
    ids=range(16),
)
def test_bad_requests_get_tf_servings_errors(server, path, body, status, message):
    found, reply = ask(server, path, body)
    assert found == status and message in reply["error"]


def test_metrics_count_requests_tags_and_far_rows(server):
    def figures():
        lines = (
            line.rsplit(" ", 1)
            for line in ask(server, "/metrics")[1].splitlines()
            if line[0] != "#"
        )
        return {name: float(value) for name, value in lines}

    before = figures()
    ask(server, PREDICT, {"instances": ["late late", "wo ist mein Paket"]})
    ask(server, PREDICT, b"{")
    gained = {name: value - before.get(name, 0) for name, value in figures().items()}
    once = (
        'tags_total{label="delay"}',
        "far_rows_total",
        'requests_total{status="400"}',
        "request_seconds_count",
    )
    assert [gained[f"dela_{name}"] for name in (*once, "rows_total")] == [1, 1, 1, 1, 2]


def test_new_versions_drop_no_request_and_it_stops_cleanly(messages, tmp_path):
    publish(messages.lite, tmp_path, 1)
    with served(tmp_path) as server, ThreadPoolExecutor(4) as pool:
        done = threading.Event()

        def client(body):
            statuses = set()
            while not (statuses and done.wait(0.005)):
                statuses.add(ask(server, PREDICT, body)[0])
            return statuses

        clients = [pool.submit(client, body) for body in [{"inputs": ["late"]}] * 3 + [b"{"]]
        (tmp_path / "9").mkdir()
        (tmp_path / "9" / "model.tflite").write_bytes(b"half")
        publish(messages.lite, tmp_path, 2)
        for _ in range(600):
            if (status := ask(server, "/v1/models/model/versions/2")[0]) == 200:
                break
            time.sleep(0.1)
        done.set()
        assert status == 200 and [each.result() for each in clients] == [{200}] * 3 + [{400}]
        server.send_signal(signal.SIGTERM)
        assert server.wait() == 0


def test_every_kind_of_model_gives_the_same_answers(messages, tmp_path):
    base = serving.export_saved_model(messages.classifier, tmp_path / "m").parent
    base = base.rename(tmp_path / "m[1]")
    first, *others = (Versions(str(place)).current for place in (messages.lite, messages.run, base))
    for name in ("serving_default", "top_k", "monitored"):
        body = json.dumps({"signature_name": name, "instances": ["late invoice", "wo ist", ""]})
        inputs = protocol.parse(body.encode(), first, 9).inputs
        expected = first.signatures[name].run(inputs)
        for signature in (model.signatures[name] for model in others):
            assert signature[:2] == first.signatures[name][:2]
            outputs = signature.run(inputs)
            np.testing.assert_allclose(outputs.pop("scores"), expected["scores"], 0, 1e-5)
            np.testing.assert_equal(outputs, {key: expected[key] for key in outputs})
    with pytest.raises(InputError):
        others[1].signatures["examples"].run({"examples": np.array([b"\xff"], object)})


def test_a_request_cannot_name_a_file_as_its_picture(every_kind, tmp_path):
    Image.new("RGB", (9, 9), "red").save(path := tmp_path / "red.png")
    signature = open_model(every_kind.lite, 1).signatures["serving_default"]
    row = {name: spec.blank() for name, spec in signature.inputs.items()}
    assert signature.run(row | {"photo": np.array([path.read_bytes()], object)})["scores"].any()
    with pytest.raises(InputError, match="is not a JPEG"):
        signature.run(row | {"photo": np.array([bytes(path)], object)})


def test_the_page_shows_tags_and_reasons_as_text(server, tab):
    tab.goto(home := f"http://{server.address}/")
    tab.wait_for_selector("textarea")
    tab.click("button")
    tab.wait_for_selector("#message:text('Fill in a field first.')")
    tab.fill("textarea", text := "please shout <script>alert(1)</script> shout </p><b>today")
    tab.click("button")
    tab.wait_for_selector("li.on mark")
    assert tab.locator("li.on > b").all_text_contents() == [MARKUP]
    assert tab.locator("li.on q").text_content() == text
    assert set(tab.locator("mark").all_text_contents()) == {"shout"}
    assert tab.locator("#tags img, #tags script, #tags q b").count() == 0
    tab.fill("textarea", " ".join([*(f"word{k}" for k in range(3000)), "invoice", "the"]))
    tab.click("button")
    tab.wait_for_selector("mark:text('invoice')")
    assert len(tab.locator("#tags").text_content()) < 500
    assert tab.faults == [] and all(address.startswith(home) for address in tab.addresses)


def test_the_page_follows_the_model_and_says_what_happened(messages, every_kind, tab, tmp_path):
    publish(messages.lite, tmp_path, 1)
    with served(tmp_path) as server:
        tab.goto(f"http://{server.address}/")
        tab.wait_for_selector("#model:text('model, version 1')")
        publish(every_kind.lite, tmp_path, 2)
        tab.wait_for_selector("#model:text('version 2')")
        columns = [text.split("\n")[0] for text in tab.locator("label").all_inner_texts()]
        assert columns == list(every_kind.table)
        assert {"", "Oslo", "NA"} < set(tab.locator("select option").all_text_contents())
        publish(messages.lite, tmp_path, 3)
        (tmp_path / "3" / "model.tflite").write_text("broken")
        (tmp_path / "3").rename(tmp_path / "4")
        tab.wait_for_selector("#problem:text('could not be loaded')")
    tab.wait_for_selector("#problem:text('The server does not answer')")


def test_the_page_sends_a_dropped_picture_as_it_is(every_kind, tab, tmp_path):
    Image.new("RGB", (640, 416), "white").save(
        path := tmp_path / "white.tiff", compression="tiff_lzw"
    )
    content = base64.b64encode(path.read_bytes()).decode()
    with served(every_kind.lite) as server:
        tab.goto(f"http://{server.address}/")
        tab.get_by_label("place").fill("0, 1, 0")
        with tab.expect_request("**/explain") as sent:
            tab.evaluate(
                """(content) => {
                    const dataTransfer = new DataTransfer();
                    const bytes = Uint8Array.from(atob(content), (c) => c.charCodeAt());
                    dataTransfer.items.add(new File([bytes], "a.tiff"));
                    const drop = new DragEvent("drop", { dataTransfer, bubbles: true });
                    document.body.dispatchEvent(drop);
                }""",
                content,
            )
        tab.wait_for_selector("li.on .why")
    assert content in sent.value.post_data and tab.faults == []
