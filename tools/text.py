"""Text without a pretrained encoder, against linear peers: `python -m tools.text FOLDER [CASE]...`.

It needs `DELA_DATA` and the `benchmark` extra, and resumes from FOLDER. Everything runs on one
thread. A peer gets our encoded features, and its best setting by our validation rows.
"""

import os
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import dela_tf
from dela_tf import metrics
from dela_tf.data.matrices import Matrix
from dela_tf.modeling.scoring import predict_scores
from tools import peers
from tools.measure import cached, report, use_one_thread

TEXT = Path(os.environ["DELA_DATA"], "text")
TAGS, METRICS = {"label_list": "labels"}, ("average_precision", "precision_at_1", "precision_at_5")
LINEAR = "logistic regression"
# The training file, the test file, how to read them, and the peer.
CASES: dict[str, tuple[str, str, Mapping[str, object], str]] = {
    "banking_train": ("banking_train.csv", "banking_test.csv", TAGS, LINEAR),
    "esp": ("esp_train.csv", "esp_test.csv", {"label_count": -6}, LINEAR),
    "reuters": ("reuters_train.csv.xz", "reuters_test.csv.xz", TAGS, LINEAR),
    "makupalat": ("makupalat_train.csv.xz", "makupalat_test.csv.xz", TAGS, "napkinXC"),
}


def measure(name: str) -> dict[str, dict[str, float]]:
    """Train the default and the peer on one case, and score its test file once with each."""
    training, testing, reading, peer = CASES[name]
    classifier = dela_tf.Classifier(random_state=0)
    task = classifier.prepare(dela_tf.read(TEXT / training, **reading))  # type: ignore[arg-type]
    test = dela_tf.read(TEXT / testing, like=task.schema)
    assert task.validation is not None
    (held_x, held_y), test_x = task.validation, task.encoder.transform(test.x)

    def judged(fit: Callable[[], Callable[[Matrix], np.ndarray]]) -> dict[str, float]:
        started = time.process_time()
        scorer = fit()
        seconds, found = (
            time.process_time() - started,
            metrics.evaluate_all(test.labels, scorer(test_x)),
        )
        validation = metrics.average_precision(held_y, scorer(held_x))
        return {
            **{key: found[key] for key in METRICS},
            "seconds": seconds,
            "validation": validation,
        }

    ours = judged(lambda: partial(predict_scores, classifier.fit_task(task).model_))
    fit_peer, settings = peers.PEERS[peer]
    dense = replace(task, y=np.asarray(task.y))
    settings += (12.0,) * (peer == LINEAR)  # Text wants a weaker penalty than matrices do.
    trials = [judged(partial(fit_peer, dense, setting)) for setting in settings]
    return {"dela": ours, peer: max(trials, key=lambda trial: trial["validation"])}


if __name__ == "__main__":
    (store := Path(sys.argv[1])).mkdir(exist_ok=True)
    with use_one_thread():
        found = {
            case: cached(store / f"{case}.json", measure, case) for case in sys.argv[2:] or CASES
        }
    if found.keys() == CASES.keys():
        report("text", {"cases": found})
