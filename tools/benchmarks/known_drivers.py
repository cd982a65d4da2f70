"""Does the report find the features that labels depend on?.

Run `python -m tools.benchmarks.known_drivers`.
"""

import numpy as np

from dela_tf import Classifier
from dela_tf.data import Dataset
from dela_tf.data.matrices import numbered
from dela_tf.reports.attribution import label_drivers
from tools.benchmarks.measure import report

FEATURES, LABELS, CAUSES = 100, 10, 5


def recovered(seed: int, rows: int = 3000) -> dict[str, float]:
    """The share of each label's five features among its top five, with data and without.

    A label is a noisy threshold on four signed features and the square of a fifth.
    """
    random, names = np.random.default_rng(seed), [f"x{index}" for index in range(FEATURES)]
    x = random.standard_normal((rows, FEATURES), np.float32)
    causes = np.array([random.choice(FEATURES, CAUSES, replace=False) for _ in range(LABELS)])
    terms = x[:, causes]
    terms[..., -1] = terms[..., -1] ** 2 - 1
    weights = random.uniform(0.5, 1.5, causes.shape) * random.choice([-1, 1], causes.shape)
    y = (terms * weights).sum(axis=-1) + 0.3 * random.standard_normal((rows, LABELS)) > 1
    data = Dataset(x, y.astype("f"), numbered(LABELS), names)
    classifier = Classifier(random_state=seed).fit(data)

    def share(given: Dataset | None) -> float:
        tops = zip(label_drivers(classifier, given).values(), causes, strict=True)
        return float(np.mean([[names[i] in dict(top) for i in own] for top, own in tops]))

    return {"with_data": share(data), "without_data": share(None)}


if __name__ == "__main__":
    report("known_drivers", {"seeds": [recovered(seed) for seed in range(3)]})
