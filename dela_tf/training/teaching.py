"""Blends a model that learnt from a teacher's labels with one that learnt from people's.

In one pile, a poor teacher's many rows would drown the few that people labelled. So each source
has scorers of its own, and only people's rows say how much each side counts.
"""

from typing import NamedTuple

import numpy as np

from dela_tf.models.mixing import UNBOUNDED, Prior, fit_with_priors
from dela_tf.models.scorers import Blend
from dela_tf.training.blending import Blended
from dela_tf.training.held_out import HeldOut

_STRENGTH = 2.0


class Combined(NamedTuple):
    """The blend of both sides, and each side's own logits for the held-out cells, (cells,).

    `trust` is the share of the blend that rests on the teacher, from 0 to 1, and `weight` is the
    factor of the student's logits.
    """

    blended: Blended
    trust: float
    weight: float
    student: np.ndarray
    people: np.ndarray


def combined(student: Blend, shares: np.ndarray, people: Blended, held: HeldOut) -> Combined:
    """Weight a teacher's `student`, whose scorers have these `shares`, against people's blend."""
    cells, labels = held.cells, people.model.num_labels
    logits = people.logits
    if len(logits) != len(cells.row):  # A network that stands alone was not weighted.
        logits = held.logits(people.model.predicted)
    terms, known = [held.logits(student.predicted), logits], np.arange(labels) < student.num_labels
    shared = known[cells.label]
    found = fit_with_priors(
        cells.take(shared),
        [term[shared] for term in terms],
        [Prior(0.5, _STRENGTH)] * 2,
        Prior(0.0, _STRENGTH, UNBOUNDED),
    )
    factors, shift = found.factors * ~found.idle, found.shift * known
    of_student, of_people = factors[0], np.where(known, factors[1], 1.0)

    def widened(values: np.ndarray) -> np.ndarray:
        return np.pad(values, [*[(0, 0)] * (values.ndim - 1), (0, labels - student.num_labels)])

    sides = [
        (student.scorers, of_student * widened(student.factors.numpy()), shares * found.shares[0]),
        (
            people.model.scorers,
            of_people * people.model.factors.numpy(),
            people.shares * found.shares[1],
        ),
    ]
    scorers, weights, parts = zip(*(side for side in sides if side[1].any()), strict=True)
    rivalry, usual_total = student.competition
    model = Blend.weighted(
        [scorer for side in scorers for scorer in side],
        np.vstack(weights),
        of_student * widened(student.bias.numpy()) + of_people * people.model.bias.numpy() + shift,
        widened(rivalry) * found.shares[0],
        usual_total,
    )
    logits = of_student * terms[0] + of_people[cells.label] * terms[1] + shift[cells.label]
    all_shares = np.concatenate(parts)
    blended = Blended(model, logits, all_shares / all_shares.sum(), people.refits)
    return Combined(blended, float(found.shares[0]), float(of_student), *terms)
