import keras
import keras_tuner
import numpy as np
import pytest
import tensorflow as tf

import dela_tf
from dela_tf import metrics
from dela_tf.experiments import HyperModel
from tests.samples import matrix_task, write_table_task

pytestmark = pytest.mark.slow

X, Y = matrix_task(rows=200)
HELD = matrix_task(rows=60, seed=1)
TUNERS = [keras_tuner.RandomSearch, keras_tuner.BayesianOptimization, keras_tuner.GridSearch]


@pytest.mark.parametrize(
    ("name", "tuner_class"), list(zip(["dela", "dela-sn", "lift"], TUNERS, strict=True))
)
def test_stock_tuners(name, tuner_class, tmp_path):
    hypermodel = HyperModel(name, X, Y, objective="ranking_loss")
    tuner = tuner_class(hypermodel, hypermodel.objective, max_trials=2, seed=1, directory=tmp_path)
    tuner.search(X, Y, validation_data=HELD, epochs=2, verbose=0)
    best, other = tuner.oracle.get_best_trials(2)
    assert best.score <= other.score
    assert best.hyperparameters.values != other.hyperparameters.values
    (model,) = tuner.get_best_models()
    assert metrics.ranking_loss(HELD[1], model(HELD[0])) == pytest.approx(best.score)
    if tuner_class is keras_tuner.RandomSearch:
        assert "average_precision" in model.evaluate(*HELD, verbose=0, return_dict=True)


def test_the_spaces():
    narrow, wide = keras_tuner.HyperParameters(), keras_tuner.HyperParameters()
    HyperModel("dela", X, Y).build(narrow)
    HyperModel("dela", X, Y, wide=True, options={"l2": 0}).build(wide)
    beta, rate = narrow.space
    assert (beta.name, beta.min_value, beta.max_value, beta.sampling) == ("beta", 1e-5, 10, "log")
    assert rate.name == "learning_rate"
    assert wide.values.keys() - narrow.values.keys() == {
        "halve_every",
        "dropout",
        "input_dropout",
        "latent_dim",
    }


def test_hyperband_carries_weights_into_promoted_trials(tmp_path):
    starts = []

    class Watched(HyperModel):
        def fit(self, hp, model, *data, **options):
            starts.append(
                (
                    options["initial_epoch"],
                    int(model.optimizer.iterations),
                    model(X).numpy().std(0).mean(),
                )
            )
            history = super().fit(hp, model, *data, **options)
            assert history.epoch == list(range(options["initial_epoch"], options["epochs"]))
            return history

    hypermodel = Watched("dela-nn", X, Y, options={"seed": 0})
    tuner = keras_tuner.Hyperband(
        hypermodel, hypermodel.objective, max_epochs=2, factor=2, seed=1, directory=tmp_path
    )
    tuner.search(X, Y, validation_data=HELD, verbose=0)
    promoted = [start for start in starts if start[0]]
    assert promoted
    assert {trial.status for trial in tuner.oracle.trials.values()} == {"COMPLETED"}
    for _, steps, spread in promoted:
        assert steps > 0
        assert not np.isclose(spread, starts[0][2])


def test_a_stock_tuner_searches_on_text_and_its_embedding(tmp_path, text_preset):
    data = dela_tf.read(write_table_task(tmp_path / "t.csv", rows=250), label_list="tags")
    hypermodel = HyperModel.of(
        dela_tf.Classifier(encoder=str(text_preset), epochs=2, random_state=0), data
    )
    tuner = keras_tuner.RandomSearch(
        hypermodel, hypermodel.objective, max_trials=2, directory=tmp_path, seed=1
    )
    tuner.search(verbose=0)
    best = tuner.get_best_hyperparameters()[0]
    fitted = hypermodel.classifier_for(best).fit(data)
    assert fitted.trained_.record["settings"]["beta"] == best["beta"]
    score = tuner.oracle.get_best_trials()[0].score
    assert fitted.validation_metrics_["average_precision"] == pytest.approx(score, abs=1e-3)


@pytest.mark.parametrize("objective", ["average_precision", "loss"])
def test_a_stock_tuner_runs_on_tf_data_and_stops_by_val_loss(tmp_path, objective):
    batches = tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(200, seed=0).batch(50).repeat()
    held, logged = tf.data.Dataset.from_tensor_slices(HELD).batch(32), []
    hypermodel = HyperModel("dela", batches.take(4), objective=objective)
    tuner = keras_tuner.RandomSearch(
        hypermodel, hypermodel.objective, max_trials=1, directory=tmp_path
    )
    callbacks = [
        keras.callbacks.EarlyStopping("val_loss", min_delta=100, patience=2),
        keras.callbacks.LambdaCallback(
            on_epoch_end=lambda _, logs: logged.append(logs["val_loss"])
        ),
    ]
    tuner.search(
        batches, validation_data=held, epochs=20, steps_per_epoch=4, callbacks=callbacks, verbose=0
    )
    (trial,) = tuner.oracle.trials.values()
    assert trial.status == "COMPLETED" and len(logged) == 3 and logged[2] < logged[0]
    assert objective != "loss" or trial.score == pytest.approx(min(logged))


def test_a_search_takes_a_validation_split_and_row_weights():
    hypermodel, hp = HyperModel("bce", X, Y, options={"seed": 0}), keras_tuner.HyperParameters()
    plain, weighted = (
        hypermodel.fit(
            hp, hypermodel.build(hp), X, Y, validation_split=0.2, epochs=1, sample_weight=weights
        ).history
        for weights in (None, np.full(200, 2.0))
    )
    assert weighted["val_loss"][0] == pytest.approx(2 * plain["val_loss"][0], rel=0.1)
