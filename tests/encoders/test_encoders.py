from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import MinMaxScaler, normalize

from dela_tf.data.matrices import dense_array
from dela_tf.encoders import EncodingOptions, InputEncoder
from tests.samples import matrix_task


def fit_encode(x, kinds, options):
    encoder, blocks = InputEncoder.fit_encode(x, kinds, options)
    return encoder, blocks.parts["features"]


def encode(x, kinds=None, new=None, **options):
    encoder, encoded = fit_encode(x, kinds, EncodingOptions(**options))
    np.testing.assert_array_equal(dense_array(encoder.transform(x)), dense_array(encoded))
    return dense_array(encoded if new is None else encoder.transform(new)), encoder.parts[0].spec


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
    encoder, encoded = fit_encode(x.tocsr(), None, EncodingOptions(max_features=0.02))
    assert sp.issparse(encoded)
    assert encoded.shape == (300, 100)
    assert 4321 in encoder.parts[0].spec["keep"]


def test_categories_keep_odd_values_and_ignore_unseen_ones():
    table = pd.DataFrame({"c": ["NA", "NA", "[UNK]", "", "a\nb"], "d": ["No"] * 4 + ["Yes"]})
    new = pd.DataFrame({"c": ["[UNK]", "never", "a\nb"], "d": ["YES", "maybe", "no"]})
    encoded, spec = encode(pd.concat([table] * 2), {"c": "category", "d": "category"}, new)
    assert spec["vocabularies"] == [["NA", "[UNK]", "", "a\nb"], ["yes"]]
    np.testing.assert_array_equal(encoded, [[0, 1, 0, 0, 1], [0, 0, 0, 0, 0], [0, 0, 0, 1, 0]])


def test_text_agrees_with_scikit_learn():
    texts = ["the cat sat", "The cat ate the fishes", "", "Ёжик ate", "sat sat sat"]
    encoded, spec = encode(pd.DataFrame({"t": texts}), {"t": "text"})
    vocabulary = spec["vocabulary"]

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
    assert terms <= set(spec["vocabulary"])


@pytest.mark.parametrize("scaling", ["auto", "unit", "none"])
def test_sparse_numbers_are_scaled_as_the_graph_scales_them_and_never_made_dense(
    scaling, monkeypatch
):
    x = sp.random(200, 400, density=0.02, format="csr", dtype="f", random_state=0)
    x.data[::50] = np.nan
    table = pd.DataFrame(x.toarray()).astype(pd.SparseDtype("f", 0)).rename(columns=str)
    for rows, kinds in ((x, None), (table, dict.fromkeys(table, "number"))):
        with monkeypatch.context() as patch:
            patch.setattr("dela_tf.encoders.numbers.dense_array", None)
            encoder, encoded = fit_encode(rows, kinds, EncodingOptions(scaling))
        np.testing.assert_array_equal(encoded.toarray(), encoder(encoder.inputs(rows))["features"])
