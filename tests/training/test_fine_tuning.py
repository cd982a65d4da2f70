from types import SimpleNamespace

import keras
import numpy as np
import pandas as pd
import pytest

import dela_tf
from dela_tf import Classifier, DataNotice, InputError
from dela_tf.embedders.presets import load_preset
from dela_tf.metrics.decisions import Decision
from dela_tf.training import fine_tuning
from tests.tiny_encoders import picture_task, write_picture_preset
from tools.benchmarks import workers
from tools.benchmarks.measure import dela_command

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("tiny_defaults")]


@pytest.fixture(autouse=True)
def processor_without_bfloat16(monkeypatch):
    """The precision "auto" then means the same on every machine."""
    monkeypatch.setattr(fine_tuning, "has_bfloat16", lambda: False)


def order_task(rows=400, seed=0):
    """The labels follow the order of words, which neither terms nor a random network see."""
    words = np.random.default_rng(seed).choice(["alpha", "beta", "gamma"], (rows, 9))
    return [" ".join(row) for row in words], (words[:, 1:3] == "alpha").astype("f")


def classifier(**options):
    options = {"fine_tune_rate": 3e-3, "fine_tune_epochs": 8, "companions": None, **options}
    return Classifier(
        encoder="default", terms=False, fine_tune=True, epochs=2, options=options, random_state=0
    )


def test_it_learns_what_the_frozen_encoder_cannot_and_the_run_keeps_it(tmp_path, text_preset):
    shared = load_preset(text_preset).network
    before, held = shared.get_weights(), order_task(100, seed=1)
    fitted = classifier(direct_path=True).fit(*order_task(), validation_data=held)
    outcome = fitted.trained_.record["fine_tuning"]
    assert outcome["kept"]
    assert outcome["tuned"] > max(0.97, outcome["frozen"])
    assert fitted.model_.network.front_ends is None
    fitted.save(tmp_path)
    assert dela_tf.load(tmp_path).score(*held) == pytest.approx(outcome["tuned"], abs=1e-6)
    for weight, earlier in zip(shared.get_weights(), before, strict=True):
        np.testing.assert_array_equal(weight, earlier)


@pytest.mark.parametrize(
    ("has_bfloat16", "precision", "rounding"),
    [(False, "float32", 1e-4), (True, "mixed_bfloat16", 2**-7)],  # That is bfloat16's epsilon.
)
def test_it_starts_from_the_frozen_solution_and_keeps_that_if_it_is_better(
    has_bfloat16, precision, rounding, monkeypatch
):
    monkeypatch.setattr(fine_tuning, "has_bfloat16", lambda: has_bfloat16)
    (x, y), honest = order_task(), fine_tuning.trained_network
    y[:, 0] = 1 - y[:, 1]  # The commoner label is then worth ranking first.
    (x, y), held = (x[:200], y[:200]), (x[200:], y[200:])
    frozen = classifier().set_params(fine_tune=False).fit(x, y, validation_data=held)

    def spoil(task, plan, create, fitting):
        start = create()
        assert plan.settings.fine_tune_precision == precision
        scores = start.predict_on_batch(task.validation[0][:20])
        features = frozen.trained_.encoder.transform(pd.DataFrame({"text": held[0][:20]}))
        np.testing.assert_allclose(scores, frozen.model_.network(features), atol=rounding)
        start.rescale_logits(-50.0, 0.0)
        return honest(task, plan, lambda: start, fitting)

    monkeypatch.setattr(fine_tuning, "trained_network", spoil)
    with pytest.warns(DataNotice, match="frozen encoders are kept"):
        kept = classifier(fine_tune_epochs=1, fine_tune_rate=1e-9).fit(x, y, validation_data=held)
    np.testing.assert_array_equal(kept.predict_proba(x), frozen.predict_proba(x))


def test_the_gradient_of_the_pooling_reaches_the_encoder(monkeypatch):
    honest, moved = fine_tuning.trained_network, []

    def through_the_pooling_alone(task, plan, create, fitting):
        start = create()
        (front,) = start.front_ends.values()
        front.scale = 0.0  # The network then reads nothing of the encoder.
        before = front.get_weights()
        found = honest(task, plan, lambda: start, fitting)
        for layer in (front.pooling, front.network):
            old = [
                b
                for w, b in zip(front.weights, before, strict=True)
                if any(w is own for own in layer.weights)
            ]
            moved.append(
                max(abs(a - b).max() for a, b in zip(layer.get_weights(), old, strict=True))
            )
        return found

    monkeypatch.setattr(fine_tuning, "trained_network", through_the_pooling_alone)
    fitted = classifier(companions=["pooling"], fine_tune_epochs=1).fit(*order_task())
    assert min(moved) > 1e-3
    assert fitted.model_.reads_tokens


def test_a_run_that_died_while_fine_tuning_resumes_to_the_same_scores(tmp_path):
    (x, y), path, epochs = order_task(), tmp_path / "checkpoint.npz", []

    def die(epoch, logs):
        if (epochs.append(epoch) or len(epochs)) == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        killer = keras.callbacks.LambdaCallback(on_epoch_begin=die)
        classifier(fine_tune_epochs=3).fit(x, y, checkpoint=path, callbacks=[killer])
    with pytest.warns(DataNotice) as notices:
        resumed = classifier(fine_tune_epochs=3).fit(x, y, checkpoint=path, resume=True)
    assert [str(n.message)[-2] for n in notices if "Resuming" in str(n.message)] == ["2", "1"]
    whole = classifier(fine_tune_epochs=3).fit(x, y)
    np.testing.assert_allclose(resumed.predict_proba(x), whole.predict_proba(x), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "transformer", "precision"),
    [("dela", True, "auto"), ("bp-mll", False, "mixed_bfloat16")],
)
def test_pictures_are_fine_tuned_and_saved_in_float32(
    model, transformer, precision, tmp_path, monkeypatch
):
    monkeypatch.setattr(fine_tuning, "_score", lambda *_: 1.0)
    monkeypatch.setattr(fine_tuning, "_is_clear_gain", lambda *_: True)
    preset = write_picture_preset(
        tmp_path / "dinov2" if transformer else tmp_path / "cnn", transformer
    )
    options = {"fine_tune_epochs": 1, "fine_tune_rate": 1e-3, "fine_tune_precision": precision}
    fitted = Classifier(
        model, encoder=preset, fine_tune=True, epochs=3, options=options, random_state=0
    )
    arrays, tags = picture_task(60)
    (part,) = fitted.fit(arrays, tags).trained_.encoder.parts
    assert part.network.fingerprint != load_preset(preset).network.fingerprint
    assert {layer.compute_dtype for layer in part.network.backbone.layers} == {"float32"}
    fitted.save(tmp_path / "run")
    loaded = dela_tf.load(tmp_path / "run")
    assert loaded.trained_.encoder.parts[0].network.fingerprint == part.network.fingerprint
    np.testing.assert_array_equal(loaded.predict_proba(arrays), fitted.predict_proba(arrays))


def test_two_workers_fine_tune_together(tmp_path, text_preset):
    x, y = order_task(200)
    rows = [f"{text},{first:.0f},{second:.0f}" for text, (first, second) in zip(x, y, strict=True)]
    (data := tmp_path / "rows.csv").write_text("\n".join(["note,a,b", *rows]))
    flags = [
        "--labels",
        "a,b",
        "--encoder",
        text_preset,
        "--no-terms",
        "--fine-tune",
        "--distribute",
    ]
    flags += ["--epochs", 1, "--set", "fine_tune_rate=3e-3", "--set", "fine_tune_epochs=12"]
    workers.outputs(
        [dela_command("train", data, "--out", tmp_path / f"run{i}", *flags) for i in (0, 1)]
    )
    outcome = dela_tf.load(tmp_path / "run0").trained_.record["fine_tuning"]
    assert outcome["history"]["loss"][-1] < 0.7 * outcome["history"]["loss"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": False}, "no pretrained encoder"),
        ({"model": "linear", "encoder": "default"}, "solver"),
    ],
)
def test_what_cannot_be_fine_tuned_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Classifier(fine_tune=True, **options).fit(*order_task(60))


@pytest.mark.parametrize(("mended", "is_kept"), [(1, False), (30, True)])
def test_only_a_clear_gain_replaces_the_frozen_encoder(mended, is_kept, monkeypatch):
    y = np.eye(2, dtype="f")[np.arange(80) % 2]
    frozen, tuned = (np.where(np.arange(80)[:, None] < n, 1 - y, y) for n in (40, 40 - mended))
    monkeypatch.setattr(fine_tuning, "scored_chunks", lambda scores, *_: [(y, scores)])
    parts = {
        "decision": Decision(np.full(2, 0.5)),
        "schema": SimpleNamespace(label_names=["a", "b"]),
    }
    runs = [SimpleNamespace(model=scores, **parts) for scores in (frozen, tuned)]
    plan = Classifier().plan(Classifier().prepare(y, y))
    assert fine_tuning._is_clear_gain(runs, [(), ()], plan) == is_kept
