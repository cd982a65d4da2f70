"""A new kind of column needs one file. This is that file, for colours such as `#ff8800`."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import dela_tf
from dela_tf import encoders
from dela_tf.data.tables.columns import ADDED_KINDS, ColumnKind
from dela_tf.encoders.base import ENCODERS, utf8
from export.clients import litert_client

DIGITS = "0123456789abcdef"


class ColourEncoder(encoders.ColumnEncoder):
    """Red, green and blue, less their training means. Those go to a file of their own."""

    kinds = (ColumnKind("colour", lambda c: c.filled.str.fullmatch("#[0-9a-f]{6}").all()),)

    def __init__(self, spec, means=0.0):
        super().__init__(spec)
        self.means, self.digits = np.float32(means), encoders.base.lookup_table(list(DIGITS))

    @classmethod
    def fit(cls, column, options):
        spec = {"columns": [column.name]}
        return cls(spec, cls(spec).encode(column.to_frame()).mean(axis=0))

    @property
    def width(self):
        return 3

    def graph(self, inputs):
        digits = tf.strings.substr(inputs[self.columns[0]][:, None], [1, 3, 5], [1, 1, 1])
        return tf.cast(self.digits.lookup(digits), tf.float32) / 4 - self.means

    def features(self, schema):
        return [encoders.Feature(f"{hue} of {self.columns[0]}") for hue in ("red", "green", "blue")]

    def sample(self, random, rows, gaps):
        return {self.columns[0]: utf8([f"#{n:06x}" for n in random.integers(2**24, size=rows)])}

    def save(self, stem):
        np.save(stem.with_suffix(".npy"), self.means)

    @classmethod
    def load(cls, spec, files):
        return cls(spec, np.load(files[".npy"]))


@pytest.fixture
def registered():
    encoders.register("colour")(ColourEncoder)
    yield
    del ADDED_KINDS["colour"]
    ENCODERS.pop("colour", None)


def test_it_trains_saves_exports_and_is_in_the_report(registered, dela, tmp_path):
    random = np.random.default_rng(0)
    codes, sizes = random.integers(2**24, size=400), random.normal(size=400)
    table = pd.DataFrame({"paint": [f"#{code:06x}" for code in codes], "size": sizes})
    data, run = tmp_path / "paints.csv", tmp_path / "run"
    table.assign(warm=codes >= 2**23, large=sizes > 0).to_csv(data, index=False)
    assert "colour" in dela("inspect", data, "--labels", "warm,large").out
    trained = dela("train", data, "--labels", "warm,large", "--out", run, "--epochs", 10, "--json")
    assert json.loads(trained.out)["validation"]["macro_auc"] > 0.97

    classifier = dela_tf.load(run)
    scores = classifier.predict_proba(table)
    assert dela("export", run, "--to", tmp_path / "base").code == 0
    served = tf.saved_model.load(str(tmp_path / "base" / "1"))
    answer = served.signatures["serving_default"](
        paint=tf.constant(utf8(table["paint"])), size=tf.constant(sizes, tf.float32)
    )
    np.testing.assert_allclose(answer["scores"], scores, atol=1e-5)
    assert dela("export", run, "--to", tmp_path / "m.tflite").code == 0
    rows = table.assign(paint=list(classifier.trained_.encoder.parts[1].encode(table)))
    lite = litert_client.predict(tmp_path / "m.tflite", rows.to_dict("records"))[0]
    np.testing.assert_allclose(lite, scores, atol=1e-5)

    assert dela("explain", run, "--data", data, "--out", tmp_path / "report.html").code == 0
    assert "red of paint" in (tmp_path / "report.html").read_text("utf-8")
    del ENCODERS["colour"]
    with pytest.raises(dela_tf.InputError, match="import the module that registers it"):
        dela_tf.load(run)
