"""Splits and encodes data that fits in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dela_tf.data import Dataset
from dela_tf.data.matrices import FEATURES, Features, stack_rows
from dela_tf.data.meanings import has_meaning, worded
from dela_tf.data.row_keys import data_digest, independent_units
from dela_tf.data.tables.columns import IMAGE, text_lengths
from dela_tf.data.tokens import tokens_of
from dela_tf.data.trainable import check_labels, labelled_rows, rows_by_label_count
from dela_tf.encoders import EncodingOptions, InputEncoder
from dela_tf.encoders.base import Use
from dela_tf.encoders.drift import usual_novelty
from dela_tf.features.novelty import Usual
from dela_tf.models.scorers import Rows
from dela_tf.run.known_rows import Role
from dela_tf.support.errors import InputError
from dela_tf.training.depth import with_chosen_depths
from dela_tf.training.split import Side, Split, notice_shared_owners, without_weightless_rows

# Unlabelled rows are added to the labelled ones up to these totals, to build the vocabulary and
# to centre the embeddings.
_ENOUGH_TEXTS, _ENOUGH_CHARACTERS, _ENOUGH_PICTURES = 2000, 1_000_000, 500


@dataclass(frozen=True, kw_only=True)
class Encoded:
    """The training rows after encoding, and the rows that are `held` out, before it.

    `trained` holds the keys of the training rows, and `table` their features before encoding.
    `Task` and `Provenance` describe the other fields.
    """

    encoder: InputEncoder
    rows: Rows
    trained: np.ndarray
    held: Side | None
    digest: str
    label_counts: np.ndarray
    new_rows: int
    is_by_model: bool = False
    table: Features | None = None
    earlier_features: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    folds: list[np.ndarray] | None = None
    units: np.ndarray | None = None
    usual: Sequence[Usual] = ()


def encode_in_memory(
    data: Dataset,
    given: Dataset | None,
    options: EncodingOptions,
    split: Split,
    earlier: InputEncoder | None,
    is_update: bool,
) -> Encoded:
    """Encode the rows. Some are held out unless validation rows are `given`.

    The rows of an update need not be able to train a model by themselves.
    """
    data, pool = without_weightless_rows(data), None
    if (options.meanings and has_meaning(data.schema)) or split.folds_below:
        data, pool = _labelled_and_pool(data, split.seed)
    if not (len(data) or options.label_texts or is_update):
        raise InputError(
            "Every label is unknown, and no label's name says what it means; label some rows, or "
            "describe the labels in --label-descriptions."
        )
    if len(data) and not is_update:
        shape, names = (len(data) + (pool is not None), data.x.shape[1]), data.label_names
        check_labels(shape, data.sparse_labels, names, worded(names, options.label_texts))
    training, held, folds = split.sides(data, given)
    data = training.rows
    if held:
        notice_shared_owners(data, held.rows)
    table = data.x if pool is None else stack_rows([data.x, pool])
    if earlier is None:
        options = with_chosen_depths(options, data, split.seed)
        encoder, blocks = InputEncoder.fit_encode(table, data.kinds, options)
        positions = np.zeros(0, int)
    else:
        encoder, positions = earlier.extended(table, options)
        blocks = encoder.blocks(table, Use.TRAINING)
    own = blocks if pool is None else blocks.take(slice(len(data)))
    rows = Rows(x=own.parts[FEATURES], y=data.sparse_labels, tokens=tokens_of(own))
    if len(data):
        rows = replace(rows, weights=data.weights)
    if pool is not None:
        rows = replace(rows, unlabelled=blocks.take(slice(len(data), None)))
    return Encoded(
        encoder=encoder,
        rows=rows,
        trained=training.remembered,
        held=held,
        digest=data_digest(data, held and held.rows),
        label_counts=rows_by_label_count(data),
        new_rows=len(data)
        - (
            int((split.known.row_roles(data) == Role.TRAINED).sum())
            if split.known and len(data)
            else 0
        ),
        is_by_model=bool(data.by_model.any()),
        table=data.x,
        earlier_features=positions,
        folds=folds,
        units=independent_units(data) if folds else None,
        usual=usual_novelty(encoder, table, blocks.parts[FEATURES], True)
        if folds is not None and table.shape[0]
        else (),
    )


def _labelled_and_pool(data: Dataset, seed: int) -> tuple[Dataset, Features | None]:
    """Return the labelled rows, and as many of the others as are worth their encoding."""
    if (labelled := labelled_rows(data)).all():
        return data, None
    kept, kinds = data.take(np.flatnonzero(labelled)), data.kinds or {}
    if not has_meaning(data.schema):
        return kept, None
    enough = _ENOUGH_PICTURES if IMAGE in kinds.values() else _ENOUGH_TEXTS
    others = np.random.default_rng(seed).permutation(np.flatnonzero(~labelled))
    pool = data.table.iloc[others[: max(0, enough - labelled.sum())]]
    sizes = text_lengths(pool, kinds)
    pool = pool[sizes.cumsum() - sizes < _ENOUGH_CHARACTERS]
    return kept, pool if len(pool) else None
