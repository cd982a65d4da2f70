"""SetFit's result and time on a text file.

Run `python tools/benchmarks/setfit_peer.py TRAIN TEST OUT.npz LABELS`.

It needs the package `setfit`, and so PyTorch, which may be in an environment of its own: this
script does not import `dela_tf`. It trains on 20 pairs of each kind for each row, as SetFit's paper
does. As its authors advise for labels without rows, each label in LABELS adds a row made of its
name and description. Its head has the penalty that the other peer has, since the default underfits.
"""

import sys
import tempfile
import time

import numpy as np
import pandas as pd
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments
from sklearn.preprocessing import MultiLabelBinarizer

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def main(train_path: str, test_path: str, out: str, labels_path: str) -> None:
    """Write the test `scores` (rows, labels), their `labels`, and the `seconds` of training."""
    train, test = (pd.read_csv(path, keep_default_na=False) for path in (train_path, test_path))
    described = pd.read_csv(labels_path).to_numpy()
    made = [(f"{name.replace('_', ' ')}: {text}", name) for name, text in described]
    train = pd.concat([train, pd.DataFrame(made, columns=["text", "labels"])])
    binarizer = MultiLabelBinarizer()
    y = binarizer.fit_transform([] if tags == "[]" else tags.split("|") for tags in train["labels"])
    rows = Dataset.from_dict({"text": train["text"].tolist(), "label": y.tolist()})
    model = SetFitModel.from_pretrained(
        ENCODER, multi_target_strategy="one-vs-rest", head_params={"C": 10, "max_iter": 300}
    )
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(
            output_dir=scratch, save_strategy="no", report_to="none", num_iterations=20
        )
        Trainer(model=model, args=arguments, train_dataset=rows).train()
    seconds = time.perf_counter() - started
    scores = model.predict_proba(test["text"].tolist(), as_numpy=True)
    np.savez(out, scores=scores, labels=binarizer.classes_.astype(str), seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
