"""A multi-label task composed from scikit-learn's handwritten digits, which need no download."""

import numpy as np
from sklearn.datasets import load_digits

from dela_tf.data.dataset import Dataset
from dela_tf.data.matrices import numbered

DIGIT_NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
PICTURE_SHAPE = (16, 16)
_TEST_SHARE = 0.2


def digit_pictures(train_rows: int, test_rows: int, seed: int = 0) -> tuple[Dataset, Dataset]:
    """Pictures of one to four digits, labelled by which digits appear.

    Each row is a flattened `PICTURE_SHAPE` picture with values in [0, 1]. No handwritten digit is
    used in both parts.
    """
    digits, random = load_digits(), np.random.default_rng(seed)
    order = random.permutation(len(digits.target))
    cut = int(len(order) * _TEST_SHARE)

    def compose(pool: np.ndarray, rows: int) -> Dataset:
        drawn = random.choice(pool, (rows, 4))
        shown = random.permuted(np.arange(4) < random.integers(1, 5, (rows, 1)), axis=1)
        tiles = digits.images[drawn] * shown[:, :, None, None] / 16
        x = tiles.reshape(rows, 2, 2, 8, 8).transpose(0, 1, 3, 2, 4).reshape(rows, -1)
        y = (np.eye(10)[digits.target[drawn]] * shown[:, :, None]).max(axis=1)
        return Dataset(
            x.astype("f"), y.astype("f"), DIGIT_NAMES, numbered(x.shape[1]), name="digits"
        )

    return compose(order[cut:], train_rows), compose(order[:cut], test_rows)
