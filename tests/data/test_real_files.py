import numpy as np
import pytest
import scipy.sparse as sp

from dela_tf import InputError, read

pytestmark = pytest.mark.slow

TAGS = {"header": False, "label_list": "2", "ignore": "3"}
SHAPES = [
    ("Corel5k-sparse.arff", {}, 5000, 499, 374, 3.522),
    ("delicious.arff", {}, 16105, 500, 983, 19.020),
    ("tmc2007.mat", {}, 28596, 981, 22, 2.158),
    ("rcv1-s1.npz", {}, 6000, 944, 101, 2.880),
    ("emotions.arff", {}, 593, 72, 6, 1.868),
    ("emotions-train.arff", {}, 391, 72, 6, 1.813),
    ("yeast.arff", {}, 2417, 103, 14, 4.237),
    ("scene-train.arff", {}, 1211, 294, 6, 1.062),
    ("scene-test.arff", {}, 1196, 294, 6, 1.086),
    ("medical.arff", {}, 978, 1449, 45, 1.245),
    ("genbase.arff", {}, 662, 1186, 27, 1.252),
    ("flags.arff", {}, 194, 19, 7, 3.392),
    ("foodtruck.arff", {}, 407, 21, 12, 2.290),
    ("formats/rcv1subset1.arff.xz", {"label_count": -101}, 6000, 47236, 101, 2.880),
    ("formats/Music.arff", {}, 592, 71, 6, 1.870),
    ("formats/Music_missing_classes.arff", {}, 592, 71, 6, 0),
    ("formats/genbase.mat", {}, 662, 1185, 27, 1.252),
    ("formats/medical.mat", {}, 978, 1449, 45, 1.245),
    ("formats/emotions.mat", {}, 593, 72, 6, 1.868),
    ("formats/yeast_train.txt.xz", {}, 1500, 103, 14, 4.228),
    ("formats/yeast_test.txt", {}, 917, 103, 14, 4.252),
    ("formats/delicious_xc_train.txt.xz", {}, 12920, 500, 983, 19.035),
    ("formats/delicious_xc_test.txt", {}, 3185, 500, 983, 18.958),
    ("tables/goemotions_train.tsv.xz", TAGS, 43410, 1, 28, 1.177),
    ("tables/goemotions_dev.tsv", TAGS, 5426, 1, 28, 1.176),
    ("tables/tox21.csv", {"labels": "NR-*,SR-*", "ignore": "mol_id"}, 7831, 1, 12, 0.749),
    ("partial/YeastBP.mat", {}, 6139, 6139, 217, 5.537),
    ("partial/mirflickr_partial.mat", {}, 5000, 100, 7, 1.771),
]


@pytest.mark.parametrize(("name", "options", "rows", "features", "labels", "cardinality"), SHAPES)
def test_shape(real_data, name, options, rows, features, labels, cardinality):
    data = read(real_data / name, **options)
    assert (data.x.shape, data.y.shape) == ((rows, features), (rows, labels))
    assert np.nansum(data.y) / rows == pytest.approx(cardinality, abs=5e-4)
    assert sp.issparse(data.x) or features < 10_000


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("formats/solar_flare.arff", "'c-class' is not binary: line 64"),
        ("formats/genbasePartition.mat", r"partitionFiveFold \(1x5 cell\)"),
        ("formats/rcv1subset1.arff.xz", "--label-count"),
        ("tables/tox21.csv", "'NR-AR'.* look binary"),
    ],
)
def test_error(real_data, name, message):
    with pytest.raises(InputError, match=message):
        read(real_data / name)


def test_tox21_keeps_its_gaps_and_reads_smiles_as_characters(real_data):
    data = read(real_data / "tables/tox21.csv", label_count=12)
    assert np.isnan(data.y).sum() == 16026
    assert data.kinds == {"mol_id": "identifier", "smiles": "characters"}
