"""What a user gets without any flag."""

import numpy as np
import pandas as pd
import pytest

import dela_tf
from dela_tf import Classifier, DataNotice, InputError
from dela_tf.embedders import catalogue
from dela_tf.embedders.defaults import text_encoder_for
from dela_tf.encoders.text_embedding import TextEmbeddingEncoder
from tests.samples import CUES, tickets

ENGLISH = "My card has not arrived yet, and I would like to know where it is."


@pytest.mark.parametrize(
    ("texts", "is_english"),
    [
        ([ENGLISH, "ok", "thanks", "wifi down"], True),
        (["Моя карта до сих пор не пришла, и я хочу знать, где она."], False),
        ([ENGLISH, "Mi tarjeta todavía no ha llegado y quiero saber dónde está."], False),
        (["danke schön", "wo ist es", "nicht gut", "bitte helfen"], False),
    ],
)
def test_the_encoder_reads_the_texts_language(texts, is_english):
    expected = catalogue.DEFAULTS["text"] if is_english else catalogue.MULTILINGUAL
    assert text_encoder_for(texts) == expected


@pytest.mark.parametrize(
    ("rows", "options", "has_encoder"),
    [
        (50, {}, True),
        (50, {"encoder": False}, False),
        (600, {}, False),
        (600, {"label_descriptions": CUES}, True),
    ],
)
def test_few_rows_or_descriptions_bring_an_encoder(tiny_defaults, rows, options, has_encoder):
    task = Classifier(**options).prepare((table := tickets(rows))[["message"]], table["tags"])
    assert any(isinstance(p, TextEmbeddingEncoder) for p in task.encoder.parts) == has_encoder


def test_the_number_of_tags_from_names_follows_the_rows(write):
    cues, counts = {f"tag {word}": word for word in ("invoice", "broken", "late", "password")}, []
    cues |= {f"tag {word}": word for word in ("refund", "colour", "address", "voucher")}
    for tags_a_row in (1, 3):
        random = np.random.default_rng(0)
        texts = [" ".join(random.choice([*cues.values()], tags_a_row, False)) for _ in range(200)]
        table = pd.DataFrame({"text": [f"please help with {text} today" for text in texts]})
        path = write("a.csv", table.to_csv(index=False))
        data = dela_tf.read(path, label_descriptions=cues, text="text")
        counts.append(Classifier(encoder=False).fit(data).predict(data).sum(axis=1).mean())
    np.testing.assert_allclose(counts, [1, 3], rtol=0.35)


def test_three_rows_teach_tags_whose_names_occur_nowhere():
    texts = ["the invoice is wrong again", "my parcel is late today", "forgot the password now"]
    fitted = Classifier(text=["text"]).fit(pd.DataFrame({"text": texts}), [["a"], ["b"], ["c"]])
    scores = fitted.predict_proba(["wrong invoice", "late parcel", "new password"])
    assert scores.argmax(axis=1).tolist() == [0, 1, 2]


def test_a_constant_model_is_refused():
    with pytest.raises(InputError, match="same tags|same value|constant"):
        Classifier("linear").fit(np.ones((12, 3), "f"), np.eye(3)[np.arange(12) % 3])


def test_training_from_names_says_nothing_of_unknown_cells(dela, write, tmp_path):
    rows = write("a.csv", tickets(60)[["message"]].to_csv(index=False))
    tags = write("t.csv", "label,description\n" + "".join(f"{t},{c}\n" for t, c in CUES.items()))
    done = dela(
        "train", rows, "--label-descriptions", tags, "--no-encoder", "--out", tmp_path / "r"
    )
    assert done.code == 0 and "unknown" not in done.out + done.err


def test_a_cross_validated_model_notices_drift():
    fitted = Classifier(random_state=0).fit((table := tickets(80))[["message"]], table["tags"])
    assert fitted.model_.network is None
    with pytest.warns(DataNotice, match="far from|unlike"):
        fitted.predict([f"wo ist mein Paket Nummer {k} geblieben" for k in range(30)])
