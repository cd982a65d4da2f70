import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import dela_tf
from dela_tf import Classifier, Stream
from dela_tf.data import stream
from dela_tf.encoders import terms
from dela_tf.models.scorers import sparse_linear
from dela_tf.training import plan, recipes, split


@pytest.fixture
def titles(tmp_path, monkeypatch):
    """Each of 200 rare words occurs in three rows, and the rows count as very many."""
    for module in (recipes, plan, sparse_linear):
        monkeypatch.setattr(module, "MOST_ROWS_TWICE", 100)
    monkeypatch.setattr(terms, "_CHARACTERS_A_BATCH", 2000)
    table = {
        "title": [f"a book on w{row // 3} by p{row}" for row in range(600)],
        "tags": [f"t{row % 20}" for row in range(600)],
    }
    pd.DataFrame(table).to_csv(path := tmp_path / "titles.csv", index=False)
    return path


@pytest.mark.parametrize("reader", [Stream, dela_tf.read])
def test_terms_are_counted_on_all_training_rows_and_no_others(titles, monkeypatch, reader):
    monkeypatch.setattr(stream, "SAMPLE_ROWS", 120)
    classifier = Classifier(options={"shortlist": 4}, random_state=0)
    task = classifier.prepare(reader(titles, label_list="tags"))
    (spec,) = (part.spec for part in task.encoder.parts)
    assert sum(f"w{n}" in spec["vocabulary"] for n in range(200)) > 180
    assert spec["subwords"] == []
    rows_with = task.x[:].getnnz(axis=0)
    words = [" " not in term for term in spec["vocabulary"]]
    np.testing.assert_allclose(
        np.array(spec["idf"])[words],
        np.log((1 + len(task.y)) / (1 + rows_with[words])) + 1,
        atol=1e-5,
    )


def test_counts_are_of_rows_and_the_rarest_terms_are_forgotten(monkeypatch):
    monkeypatch.setattr(terms, "_MOST_REMEMBERED", 2)
    counts = terms.TermCounts()
    counts.add(tf.constant(["a", "a", "b", "c", "b"]), tf.constant([0, 0, 0, 1, 1]), 2)
    counts.add(tf.constant(["c", "b", "a"]), tf.constant([0, 0, 0]), 1)
    found, rows_with = counts.commonest(5)
    assert dict(zip(found.numpy(), rows_with, strict=True)) == {b"b": 3, b"a": 2, b"c": 1}


def test_data_in_memory_with_very_many_label_cells_holds_out_few_rows(titles, monkeypatch):
    monkeypatch.setattr(split, "MAX_LABEL_CELLS", 1000)
    monkeypatch.setattr(split.Split, "most_held_rows", lambda self, labels: 25)
    sides = split.Split(0.1).hold_out(dela_tf.read(titles, label_list="tags"))
    training, held = (side.rows for side in sides)
    assert (len(training), len(held)) == (575, 25)


def test_rare_words_and_phrases_oust_pairs_that_add_little_to_their_words():
    texts = ["of cats"] * 300 + ["of"] * 300 + ["black hole", "black", "hole", "quasar"] * 3
    counts = terms.TermCounts()
    counts.add(*terms.terms_of(tf.constant(texts), "words", 2, 99), len(texts))
    assert b"of cats" in counts.commonest(6)[0].numpy()
    found, rows_with = counts.most_telling(6)
    assert dict(zip(found.numpy(), rows_with, strict=True)) == {
        b"of": 600,
        b"cats": 300,
        b"black": 6,
        b"hole": 6,
        b"black hole": 3,
        b"quasar": 3,
    }
    assert not len(terms.TermCounts().most_telling(6)[1])
