"""model2vec's classifier, for `students`.

`python model2vec_peer.py REPOSITORY ROWS.json FOLDER` needs `model2vec[distill,train]`, which may
be in an environment of its own. The static vectors are distilled from REPOSITORY, the encoder that
our RUN has. FOLDER keeps the classifier, and gets its scores and times as `out.npz`.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from model2vec import StaticModel
from model2vec.distill import distill
from model2vec.inference import StaticModelPipeline
from model2vec.train import StaticModelForClassification

_OTHER_SCRIPTS = r"\[unused\d+\]|.*[^\x00-\u024f\u2000-\u2bff\U0001f000-\U0001faff]"


def main(repository: str, rows_path: str, folder: Path) -> None:
    """Train unless FOLDER holds a classifier, and then score and time the test texts."""
    rows, static = json.loads(Path(rows_path).read_bytes()), folder.with_name(Path(repository).name)
    if not static.exists():
        distill(repository, token_remove_pattern=_OTHER_SCRIPTS).save_pretrained(static)
    if not folder.exists():
        vectors = StaticModel.from_pretrained(static)
        classifier = StaticModelForClassification.from_static_model(model=vectors)
        classifier.fit(rows["texts"], rows["tags"]).to_pipeline().save_pretrained(str(folder))
        (folder / "labels.json").write_text(json.dumps(list(classifier.classes)))
    pipeline, texts = StaticModelPipeline.from_pretrained(str(folder)), rows["test"]
    for _ in range(2):
        started = time.perf_counter()
        for text in texts[:100]:
            pipeline.predict_proba([text])
        middle, scores = time.perf_counter(), pipeline.predict_proba(texts)
        seconds = [(middle - started) / 100, time.perf_counter() - middle]
    labels = json.loads((folder / "labels.json").read_bytes())
    np.savez(folder / "out.npz", scores=scores, labels=labels, seconds=seconds)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
