"""Updates learn what is new, and never cost the RUN that they start from."""

import os
import signal

import numpy as np
import pandas as pd
import pytest

import dela_tf
from dela_tf import Classifier, metrics, models
from dela_tf.data import read_together
from dela_tf.models.scorers import NetworkScorer
from dela_tf.models.scorers.network import warm_model
from dela_tf.models.scoring import predict_scores
from dela_tf.training import StopOnSignal
from tests.samples import CUES, tickets


def with_plans(table, plans):
    return table.assign(plan=np.resize(plans, len(table)), parts=np.resize(plans, len(table)))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, more = tmp_path_factory.mktemp("tickets"), {**CUES, "refund": "reimburse"}
    with_plans(tickets(600), ["free", "plus", "team"]).to_csv(folder / "old.csv", index=False)
    for name, rows, seed in (("new", 300, 1), ("test", 1000, 2)):
        table = with_plans(tickets(rows, seed, more), ["gold", "gold", "free", "team"])
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder / "old.csv", folder / "new.csv", folder / "test.csv"


def test_a_new_tag_with_new_words_is_learnt_as_well_as_from_the_start(files):
    reading = {"label_list": "tags", "category_list": "parts"}
    first = Classifier(random_state=0).fit(dela_tf.read(files[0], **reading))
    both = read_together(files[:2], like=first.schema_)
    updated = Classifier(random_state=0).fit(both, start_from=first)
    anew = Classifier(random_state=0).fit(both)
    assert updated.label_names_ == [*first.label_names_, "refund"]
    test = dela_tf.read(files[2], like=updated.schema_)
    auc = [metrics.label_auc(test.y, model.predict_proba(test))[-1] for model in (updated, anew)]
    assert auc[0] > max(0.85, auc[1] - 0.03)
    names = {feature.name for feature in updated.trained_.encoder.features(updated.schema_)}
    assert {"plan = gold", "parts has gold", "message: “reimburse”"} <= names


@pytest.mark.parametrize("name", ["dela", "bce", "c2ae", "mpvae"])
def test_the_earlier_weights_follow_their_features(files, name):
    old = dela_tf.read(files[0], label_list="tags")
    classifier = Classifier(name, random_state=0)
    before = classifier.prepare(old)
    first = classifier.plan(before).prepared_model(before)
    blend, record = (
        models.Blend([NetworkScorer.of(first)]),
        {"model": name, "rows": {"training": 0}},
    )
    earlier = dela_tf.run.run.Run(old.schema, before.encoder, blend, None, record)
    new = pd.read_csv(files[1]).assign(tags="login|delay")
    new.to_csv(path := files[1].with_name(f"{name}.csv"), index=False)
    task = classifier.prepare(read_together([files[0], path], like=old.schema), earlier=earlier)
    assert task.encoder.width > before.encoder.width
    warm = warm_model(first, classifier.plan(task), task.earlier_features, task.rows)
    assert isinstance(warm, models.get(name))
    scores = predict_scores(first, before.encoder.transform(old.x[:50]))
    moved = task.encoder.transform(old.x[:50]).multiply(task.earlier_features >= 0).tocsr()
    np.testing.assert_allclose(predict_scores(warm, moved), scores, atol=5e-3)


@pytest.mark.parametrize("at_epoch", [0, 1])
def test_an_interrupted_update_leaves_its_run_whole_and_resumes(
    files, tmp_path, dela, monkeypatch, at_epoch
):
    run = tmp_path / "run"
    dela("train", files[0], "--label-list", "tags", "--epochs", 2, "--out", run)
    before = (run / "run.json").read_bytes()
    update = ("train", *files[:2], "--from", run, "--out", run, "--epochs", 3)

    def interrupt(self, epoch, logs=None):
        if epoch == at_epoch:
            os.kill(os.getpid(), signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(StopOnSignal, "on_epoch_begin", interrupt, raising=False)
        stopped = dela(*update, "--overwrite")
    assert stopped.code == 143 and "as it was before" in stopped.err
    assert (run / "run.json").read_bytes() == before and "refund" not in dela_tf.load(run).classes_
    resumed = dela(*update, "--resume")
    assert resumed.code == 0 and ("Resuming after epoch 1" in resumed.err) == bool(at_epoch)
    assert "refund" in dela_tf.load(run).classes_ and not list(run.glob("checkpoint*"))


@pytest.mark.slow
@pytest.mark.parametrize("rows", [280, 400])
def test_small_updates_keep_what_the_model_knew(rows):
    """Each has one of the old rows among its own, and too few to learn 12 tags from."""
    cues = {f"tag{k}": f"cue{'abcdefghijkl'[k]}" for k in range(12)}
    old, test = tickets(rows, cues=cues, share=0.1), tickets(1500, 9, cues, 0.1)
    model = Classifier(random_state=0).fit(old[["message"]], old["tags"])
    before, scorers = model.score(test, test["tags"]), list(model.shares_)
    for seed in (1, 2, 3):
        new = pd.concat([tickets(19, seed, cues, 0.1), old[:1]])
        model = Classifier(random_state=0).fit(new[["message"]], new["tags"], start_from=model)
        assert model.score(test, test["tags"]) > before - 0.01 and list(model.shares_) == scorers


def test_another_encoder_needs_the_earlier_files(files, text_preset):
    first = Classifier("linear").fit(dela_tf.read(files[0], label_list="tags"))
    new = dela_tf.read(files[2], like=first.schema_).take(slice(30))
    with pytest.raises(dela_tf.InputError, match=r"'old\.csv'"):
        Classifier(encoder=text_preset).fit(new, start_from=first)


def test_an_update_without_labels_keeps_the_promise(files):
    first = Classifier(min_precision=0.6, epochs=2, random_state=0)
    first.fit(dela_tf.read(files[0], label_list="tags"))
    rows = pd.read_csv(files[2]).drop(columns="tags")
    updated = Classifier(label_descriptions={"refund": "invoice again"}).fit(rows, start_from=first)
    assert updated.label_names_[-1] == "refund" and updated.guarantee_["min_precision"] == 0.6
    np.testing.assert_array_equal(updated.predict(rows)[:, :-1], first.predict(rows))
