import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import dela_tf
from dela_tf import Classifier, serving
from tests.samples import matrix_task, table_task
from tests.tiny_encoders import picture_task


@pytest.fixture(scope="session")
def text_classifier():
    table, tags = table_task()
    table = table[["note"]].assign(Code=[note.replace(" ", "")[::2] for note in table["note"]])
    return Classifier(epochs=3, text=["note", "Code"], top_k=2, random_state=0).fit(table, tags)


@pytest.fixture(scope="session")
def cases(matrix_classifier, table_classifier, text_classifier):
    """By kind: a classifier, and 257 new rows with missing and unseen values."""
    x, (table, _) = matrix_task(rows=257, seed=1)[0], table_task(rows=257, seed=1)
    x[::5, 3], x[::2, 7] = np.nan, 0
    table.loc[::4, "city"], table.loc[::9, "note"], table.loc[::3, "member"] = "Lima", "", "YES"
    table.loc[1, "note"] = "''Alpha'\t' ' IT’S, ЁЖИК\xa0unheard 猫😂"
    texts = table[["note"]].assign(Code=table["note"].str[::2])
    return {
        "matrix": (matrix_classifier, x),
        "table": (table_classifier, table),
        "text": (text_classifier, texts),
    }


@pytest.fixture(scope="session")
def exported(cases, tmp_path_factory):
    """By kind: a version folder, moved away from where it was written, with its RUN deleted."""
    made = {}

    def export(kind):
        if kind not in made:
            first, second = tmp_path_factory.mktemp("first"), tmp_path_factory.mktemp("second")
            cases[kind][0].save(first / "run")
            version = serving.export_saved_model(
                dela_tf.load(first / "run"), first / "base", top_k=3
            )
            made[kind] = version.rename(second / version.name)
            shutil.rmtree(first)
        return made[kind]

    return export


@pytest.fixture(scope="session")
def every_kind(text_preset, picture_preset, tmp_path_factory):
    """A classifier with a column of every kind, and its TFLite file."""
    random, (table, tags), (pictures, colours) = (
        np.random.default_rng(0),
        table_task(120),
        picture_task(),
    )
    table = table[["Age (years)", "city", "note"]].assign(
        code=table["note"].str[::2],
        day=pd.to_datetime(random.integers(16e8, 17e8, 120), unit="s").astype(str),
        items=["|".join(random.choice(["a", "b c", "é", "d,e"], 2)) for _ in tags],
        place=list(random.normal(size=(120, 3))),
        photo=np.fromiter(pictures, object, 120),
    )
    classifier = Classifier(
        text=["note", "code"],
        date=["day"],
        category_list=["items"],
        vector=["place"],
        encoder=[f"note={text_preset}", picture_preset],
        epochs=3,
        validation_fraction=0.2,
        random_state=0,
    ).fit(table, [a + b for a, b in zip(tags, colours, strict=True)])
    path = serving.export_tflite(classifier, tmp_path_factory.mktemp("kinds"))["path"]
    return SimpleNamespace(classifier=classifier, lite=path, table=table)
