"""Chooses the rows to label next, by diverse mini-batch active learning (Zhdanov, 2019)."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.random_projection import SparseRandomProjection

from dela_tf.data import Dataset, Stream
from dela_tf.data.conform import conform
from dela_tf.data.dataset import Schema, join
from dela_tf.data.matrices import Matrix
from dela_tf.data.row_keys import input_hashes
from dela_tf.data.stream import chunks_of
from dela_tf.data.tables.columns import is_used
from dela_tf.data.tables.pictures import skipped_rows
from dela_tf.data.writers import label_joiner
from dela_tf.run.run import Fitted, Run, run_of
from dela_tf.support import checks
from dela_tf.support.errors import InputError, notify, require
from dela_tf.support.files import to_json

MOST_SUGGESTIONS = 5000
_POOL, _DIMENSIONS = 5, 256


def suggest(
    classifier: Run | Fitted, data: Dataset | Stream, *, top: int = 100, seed: int = 0
) -> pd.DataFrame:
    """Return `top` rows that the model is unsure of and that differ, the least sure first.

    Labels in `data` play no part. Duplicates, and the model's own rows, are passed over. The
    columns are `row` (from 1), the identifier if there is one, the inputs, the
    `predicted` labels, and the `uncertainty`: the scores' entropy in bits.
    """
    run = run_of(classifier)
    require(checks.count("top", top) <= MOST_SUGGESTIONS, "top", f"at most {MOST_SUGGESTIONS}", top)
    pool, facts = _least_sure(
        run, data if isinstance(data, Stream) else conform(data, run.schema), _POOL * top
    )
    if facts.empty:
        raise InputError("The model was trained on every one of these rows; name unlabelled ones.")
    if len(facts) < top:
        notify(f"Only {len(facts):,} of the rows are new and different.")
    chosen = _spread(run.encoder.transform(pool.x), facts["uncertainty"].to_numpy(), top, seed)
    pool, facts = pool.take(chosen), facts.iloc[chosen]
    own = {} if pool.ids is None else {str(pool.ids.name): pool.ids.tolist()}
    for name, kind in (run.schema.kinds or {}).items():
        if is_used(kind):
            own[name] = pool.table[name].map(_written).tolist()
    predicted = [
        labels
        for chunk in chunks_of(pool, run.schema)
        for labels in run.decision.names(run.scores(chunk.x), run.schema.label_names)
    ]
    ours = {"predicted": predicted, "uncertainty": facts["uncertainty"].round(4).tolist()}
    own = {
        f"input_{name}" if name in ("row", *ours) else name: cells for name, cells in own.items()
    }
    return pd.DataFrame({"row": facts["row"].tolist(), **own, **ours})


def _written(cell: object) -> str:
    if isinstance(cell, np.ndarray):
        return to_json(cell, indent=None)
    return "" if pd.isna(cell) else str(cell)


def with_tags_to_correct(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Add the `predicted` labels to suggestions, in the columns that the training file had."""
    if schema.options.labels:
        tags = table["predicted"]
        return table.assign(**{n: [int(n in row) for row in tags] for n in schema.label_names})
    join, separator = label_joiner(schema.label_names), schema.options.tag_separator
    as_it_was = separator in (None, "|")  # A JSON list reads alike under any separator.
    cells = [join(row) if row and as_it_was else to_json(row, None) for row in table["predicted"]]
    name = schema.options.label_list or ("tags" if "labels" in table else "labels")
    return table.assign(**{name: cells})


def _least_sure(run: Run, data: Dataset | Stream, count: int) -> tuple[Dataset, pd.DataFrame]:
    """Return the `count` least certain of the new rows, and each one's number and uncertainty."""
    pool: list[Dataset] = []
    facts: list[pd.DataFrame] = []
    first = 1
    for chunk, scores in run.scored(data):
        bits = (entr(scores) + entr(1 - scores)).sum(axis=1, dtype=np.float64) / np.log(2)
        is_new = ~run.known_rows.among(chunk) if run.known_rows else np.ones(len(chunk), bool)
        is_new[skipped_rows(chunk.x, chunk.kinds)] = False
        table = pd.DataFrame(
            {"row": first + np.arange(len(chunk)), "uncertainty": bits, "hash": input_hashes(chunk)}
        )
        both = pd.concat([*facts, table[is_new]], ignore_index=True)
        best = both.drop_duplicates("hash").nlargest(count, "uncertainty")
        pool, facts = (
            [join([*pool, chunk.take(np.flatnonzero(is_new))]).take(best.index.to_numpy())],
            [best],
        )
        first += len(chunk)
    if not pool:
        raise InputError("There are no rows to choose from.")
    return pool[0], facts[0]


def _spread(x: Matrix, uncertainty: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return the sorted positions of `count` rows, each the most central of one cluster."""
    if len(uncertainty) <= count:
        return np.arange(len(uncertainty))
    x = x.reshape(x.shape[0], -1)
    if x.shape[1] > _DIMENSIONS:
        x = SparseRandomProjection(
            _DIMENSIONS, density=1 / 8, dense_output=True, random_state=seed
        ).fit_transform(x)
    x = normalize(x)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Equal rows.
        means = KMeans(count, n_init=1, random_state=seed).fit(x, sample_weight=uncertainty + 1e-9)
    distances = np.concatenate(
        [means.transform(x[i : i + 1000]).min(axis=1) for i in range(0, x.shape[0], 1000)]
    )
    central = pd.Series(distances).groupby(means.labels_).idxmin().to_numpy()
    return np.sort(pd.unique(np.concatenate([central, np.arange(len(uncertainty))]))[:count])
