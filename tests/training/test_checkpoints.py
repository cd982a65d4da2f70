import errno
import json
import os
import signal

import keras
import numpy as np
import pytest

import dela_tf
from dela_tf import Classifier, InputError
from dela_tf.models.epochs.callbacks import ProgressBar
from dela_tf.training import DivergedError, StopOnSignal
from tests.samples import matrix_task, write_matrix_task

X, Y = matrix_task(rows=400)


def fit(model="dela", epochs=4, x=X, options=None, **arguments):
    return Classifier(model, epochs=epochs, options=options, random_state=0).fit(x, Y, **arguments)


class Signaller(keras.callbacks.Callback):
    """Sends this process a signal in the middle of the third epoch."""

    def __init__(self, number):
        super().__init__()
        self.number, self.steps = number, 0

    def on_train_batch_end(self, batch, logs=None):
        self.steps += 1
        if self.steps == 2 * self.params["steps"] + 1:
            os.kill(os.getpid(), self.number)


@pytest.mark.parametrize("model", ["dela", "warp"])
def test_a_run_interrupted_within_an_epoch_resumes_to_the_same_scores(tmp_path, model):
    path, before = tmp_path / "checkpoint.npz", signal.getsignal(signal.SIGINT)
    with StopOnSignal() as signals:
        early = fit(model, checkpoint=path, callbacks=[signals, Signaller(signal.SIGINT)])
    assert (signals.received, signal.getsignal(signal.SIGINT)) == (signal.SIGINT, before)
    assert len(early.history_["loss"]) == 2
    resumed, whole = fit(model, checkpoint=path, resume=True), fit(model)
    np.testing.assert_array_equal(resumed.predict_proba(X), whole.predict_proba(X))
    assert resumed.history_ == whole.history_


@pytest.mark.slow
def test_patience_is_carried_over_and_a_stopped_run_stays_stopped(tmp_path):
    path, options = tmp_path / "checkpoint.npz", {"patience": 2, "learning_rate": 0.02}
    whole = fit(epochs=60, options=options)
    last = len(whole.history_["loss"])
    assert last < 60
    for epochs in (last - 1, 60, 70):
        resumed = fit(epochs=epochs, options=options, checkpoint=path, resume=True)
    assert resumed.history_ == whole.history_
    np.testing.assert_array_equal(resumed.predict_proba(X), whole.predict_proba(X))


def test_a_checkpoint_that_does_not_fit_is_refused_and_kept(tmp_path):
    fit(epochs=1, checkpoint=(path := tmp_path / "checkpoint.npz"))
    content = path.read_bytes()
    for change, named in (({"x": X + 1}, "data"), ({"options": {"beta": 3.0}}, "beta")):
        with pytest.raises(InputError, match=f"differs in '{named}'"):
            fit(checkpoint=path, resume=True, **change)
    assert path.read_bytes() == content
    path.write_bytes(content[:-100])
    with pytest.raises(InputError, match="damaged"):
        fit(checkpoint=path, resume=True)
    np.savez(path, about=np.frombuffer(json.dumps({"format_version": 99}).encode(), "u1"))
    with pytest.raises(InputError, match="upgrade"):
        fit(checkpoint=path, resume=True)


def test_divergence_stops_the_run_within_the_epoch():
    counter = Signaller(None)
    with pytest.raises(DivergedError, match="epoch 1, most likely"):
        fit(options={"learning_rate": 1e12, "batch_size": 4}, callbacks=[counter])
    assert counter.steps < 5


def test_the_command_keeps_its_best_model_on_sigterm_and_a_full_disk(dela, tmp_path, monkeypatch):
    data, run, logs = write_matrix_task(tmp_path / "d.npz"), tmp_path / "run", tmp_path / "logs"
    command = ["train", data, "--out", run, "--epochs", 5]

    def terminate(self, epoch, logs=None):
        if epoch == 1:
            os.kill(os.getpid(), signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(ProgressBar, "on_epoch_end", terminate)
        stopped = dela(*command, "--tensorboard", logs)
    assert (stopped.code, "--resume" in stopped.err) == (143, True)
    assert list((logs / "validation").glob("events.*"))
    assert "--resume" in dela(*command).err
    files = {path.name: path.read_bytes() for path in run.iterdir()}

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        failed = dela(*command, "--resume")
    assert (failed.code, "no room" in failed.err) == (1, True)
    assert {path.name: path.read_bytes() for path in run.iterdir()} == files
    assert len(dela_tf.load(run).history_["loss"]) == 2
    assert "Resuming after epoch 2" in dela(*command, "--resume").err
    assert len(dela_tf.load(run).history_["loss"]) == 5
