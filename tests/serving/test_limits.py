"""Long texts, large pictures and idle clients. `tools/benchmarks/server_limits.py` times them."""

import asyncio
import gzip
import io
import json
import socket
import threading
import urllib.request

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

import dela_tf
from dela_tf import Classifier, InputError, lite, serving
from dela_tf.data.tables.pictures import Picture
from dela_tf.features import pixels
from dela_tf.server.workload import Lanes
from dela_tf.support import cancellation
from tests.samples import CUES, tickets
from tests.serving.test_server import PREDICT, ask, served


@pytest.mark.slow
def test_a_long_text_in_pieces_scores_as_it_does_whole(text_preset, tmp_path, monkeypatch):
    table = tickets(120)
    fitted = Classifier(encoder=text_preset, label_descriptions=CUES, random_state=0)
    fitted.fit(table[["message"]], table["tags"])
    model = lite.load(serving.export_tflite(fitted, tmp_path)["path"])
    texts = ["late", " ".join(table["message"]), " ".join(table["message"][:9])]
    np.testing.assert_allclose(model.predict_proba(texts), fitted.predict_proba(texts), atol=1e-3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_in_strips_is_the_whole_picture(orientation, monkeypatch):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(50, 70, 3), dtype="u1"))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    image.save(content := io.BytesIO(), "PNG", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(content)).resize((12, 8), Image.Resampling.BICUBIC)
    monkeypatch.setattr(pixels, "_PIXELS_A_STRIP", 500)
    found = pixels.fitted_pixels(Picture(content.getvalue()), (8, 12), True)
    np.testing.assert_array_equal(found, np.asarray(upright))


def test_long_work_ends_when_its_client_goes_and_starves_no_short_work():
    started, stopped = threading.Event(), threading.Event()

    def endless():
        started.set()
        try:
            while True:
                cancellation.checkpoint()
        finally:
            stopped.set()

    async def scene():
        lanes, gone = Lanes(), asyncio.Event()
        long = [asyncio.ensure_future(lanes.run(endless, True, gone.wait)) for _ in range(6)]
        await asyncio.to_thread(started.wait)
        assert await lanes.run(lambda: "short", False, gone.wait) == "short"
        gone.set()
        return await asyncio.gather(*long, return_exceptions=True)

    assert {type(end) for end in asyncio.run(scene())} == {cancellation.CancelledError}
    assert stopped.wait(30)


@pytest.mark.slow
def test_idle_connections_gzip_and_top_k(messages, tmp_path):
    serving.export_saved_model(messages.classifier, tmp_path, top_k=2)
    with served(tmp_path) as server:
        host, port = server.address.split(":")
        idle = [socket.create_connection((host, port), 60) for _ in range(950)]
        body = {"instances": ["late", "invoice"], "signature_name": "top_k"}
        packed = gzip.compress(json.dumps(body).encode())
        url, headers = f"http://{server.address}{PREDICT}", {"Content-Encoding": "gzip"}
        with urllib.request.urlopen(urllib.request.Request(url, packed, headers)) as reply:
            assert [row["labels"][0] for row in json.load(reply)["predictions"]] == [
                "delay",
                "billing",
            ]
        assert "\ndela_rows_total 2.0" in ask(server, "/metrics")[1]
        assert idle[0].recv(1) == b""  # The server has closed the oldest.
        for each in idle:
            each.close()


def test_a_quantised_file_makes_its_own_promise(tmp_path):
    table, new = tickets(900), tickets(900, seed=1)
    fitted = Classifier("linear", min_precision=0.8, random_state=0)
    fitted.fit(table[["message"]], table["tags"])
    with pytest.raises(InputError, match="--data"):
        serving.export_tflite(fitted, tmp_path, quantize="dynamic")
    new.to_csv(path := tmp_path / "new.csv", index=False)
    rows = dela_tf.read(path, label_list="tags")
    model = lite.load(serving.export_tflite(fitted, tmp_path, quantize="int8", data=rows)["path"])
    sidecar = json.loads((tmp_path / "model.tflite.json").read_text())
    assert '"rows": 900' in json.dumps(sidecar)
    assert rows.labels[model.predict(new["message"].tolist()).astype(bool)].mean() > 0.8
