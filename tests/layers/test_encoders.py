from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import MinMaxScaler, normalize

from dela_tf.layers.encoders import InputEncoder
from dela_tf.layers.tensors import dense_array
from tests.samples import matrix_task


def encode(x, kinds=None, new=None, **options):
    encoder = InputEncoder.fit(x, kinds, **options)
    return dense_array(encoder.transform(x if new is None else new)), encoder.spec


def test_unit_scaling_is_min_max_and_leaves_binary_columns_alone():
    x = np.column_stack([matrix_task()[0], np.ones(600), np.arange(600) % 2]).astype("f")
    encoded, _ = encode(x, scaling="unit")
    np.testing.assert_allclose(encoded[:, :-2], MinMaxScaler().fit_transform(x[:, :-2]), atol=1e-6)
    np.testing.assert_array_equal(encoded[:, -2:], x[:, -2:])


def test_missing_numbers_get_the_training_mean_and_a_flag():
    table = pd.DataFrame({"a": [1.0, 3.0, np.nan], "b": [5.0, 5.0, 5.0]})
    encoded, _ = encode(table, {"a": "number", "b": "number"})
    np.testing.assert_allclose(encoded, [[-1, 0, 0], [1, 0, 0], [0, 0, 1]])


def test_wide_data_keeps_its_most_frequent_features_and_stays_sparse():
    x = sp.random(300, 5000, density=0.002, format="lil", dtype="f", random_state=0)
    x[:100, 4321] = 1
    encoder = InputEncoder.fit(x.tocsr(), None, max_features=0.02)
    encoded = encoder.transform(x.tocsr())
    assert sp.issparse(encoded)
    assert encoded.shape == (300, 100)
    assert 4321 in encoder.spec["numbers"]["keep"]


def test_categories_keep_odd_values_and_ignore_unseen_ones():
    table = pd.DataFrame({"c": ["NA", "NA", "[UNK]", "", "a\nb"], "d": ["No"] * 4 + ["Yes"]})
    new = pd.DataFrame({"c": ["[UNK]", "never", "a\nb"], "d": ["YES", "maybe", "no"]})
    encoded, spec = encode(table, {"c": "category", "d": "category"}, new)
    assert spec["categories"]["vocabularies"] == [["NA", "[UNK]", "", "a\nb"], ["yes"]]
    np.testing.assert_array_equal(encoded, [[0, 1, 0, 0, 1], [0, 0, 0, 0, 0], [0, 0, 0, 1, 0]])


def test_text_agrees_with_scikit_learn():
    texts = ["the cat sat", "The cat ate the fishes", "", "Ёжик ate", "sat sat sat"]
    encoded, spec = encode(pd.DataFrame({"t": texts}), {"t": "text"})
    vocabulary = spec["texts"][0]["vocabulary"]

    def terms(text):
        words = text.lower().split()
        return [
            *words,
            *map(" ".join, pairwise(words)),
            *(w[:4] + "~" for w in words if len(w) > 3),
        ]

    reference = TfidfVectorizer(analyzer=terms, sublinear_tf=True, norm=None).fit(texts)
    assert set(vocabulary) == set(reference.vocabulary_)
    weights = reference.transform(texts).toarray()[
        :, [reference.vocabulary_[t] for t in vocabulary]
    ]
    expected = 3 * normalize(weights * [0.5 if " " in term else 1 for term in vocabulary])
    np.testing.assert_allclose(encoded, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "text", "terms"),
    [
        ("text", "猫が好き ok", {"猫", "猫 が", "好 き", "ok"}),
        ("text", "हिन्दी भाषा", {"हिन्दी", "हिन्दी भाषा"}),
        ("text", "'Don’t!' 😂", {"don't", "!", "😂"}),
        ("characters", "Cc(=O)", {"C", "c", "C c ( ="}),
    ],
)
def test_any_script_is_split_into_terms(kind, text, terms):
    _, spec = encode(pd.DataFrame({"t": [text]}), {"t": kind})
    assert terms <= set(spec["texts"][0]["vocabulary"])
