"""The base of the solver models that read `y` as candidates, of which only some are true."""

from typing import ClassVar

import numpy as np

from dela_tf.data.matrices import Matrix
from dela_tf.errors import InputError
from dela_tf.modeling.solver import SolverModel


class CandidateModel(SolverModel):
    """A 1 in `y` may be false, and a 0 is sure."""

    masks_unknown_labels = False
    reads_candidates: ClassVar[bool] = True

    def rows_with_candidates(self, x: Matrix, y: np.ndarray) -> tuple[Matrix, np.ndarray]:
        """The rows that have a candidate, with the labels in float64."""
        kept = np.flatnonzero(y.any(axis=1))
        if len(kept) < 2:
            raise InputError(
                f"{type(self).__name__} needs two rows with a label; add some, or choose dela."
            )
        return x[kept], y[kept].astype(np.float64)
