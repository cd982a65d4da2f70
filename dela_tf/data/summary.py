"""What `dela inspect` reports."""

from typing import Any

import numpy as np
import pandas as pd

from dela_tf.data import sparse as sp
from dela_tf.data.dataset import Dataset
from dela_tf.data.limits import rows_per_chunk
from dela_tf.data.stream import SAMPLE_ROWS, Stream
from dela_tf.data.tables.columns import IMAGE, NUMBER, VECTOR, is_used
from dela_tf.data.tables.privacy import safe_to_show


def summarize(data: Dataset | Stream) -> dict[str, Any]:
    """Sizes, label frequencies, and how each column of a table was understood.

    A stream is described by a sample, and `sampled_from` then gives the number of all its rows.
    """
    if isinstance(data, Stream):
        count = min(SAMPLE_ROWS, 10 * rows_per_chunk(len(data.schema.label_names)))
        whole = {"sampled_from": data.overview.rows} if count < data.overview.rows else {}
        return {**summarize(data.random_rows(count)), **whole}
    y, rows = data.sparse_labels, len(data)
    positives = y.counts()[0].astype(int)
    summary = {
        "name": data.name,
        "rows": rows,
        "features": sum(map(is_used, data.kinds.values()))
        if data.kinds
        else len(data.feature_names),
        "labels": len(data.label_names),
        "cardinality": positives.sum() / rows,
        "unknown_labels": y.unknown_count,
        "rows_without_labels": int(((y.positives.getnnz(axis=1) == 0) & ~y.unlabelled).sum()),
        "label_names": data.label_names,
        "label_frequencies": dict(zip(data.label_names, positives.tolist(), strict=True)),
    }
    if data.kinds is not None:
        return {**summary, "columns": [_column(data.x[name], data.kinds[name]) for name in data.x]}
    values = data.x.data if sp.issparse(data.x) else data.x
    matrix = {
        "sparse": sp.issparse(data.x),
        "density": np.count_nonzero(values) / max(1, rows * data.x.shape[1]),
        "missing": int(np.isnan(values).sum()),
        "binary": bool(np.isin(values[~np.isnan(values)], (0, 1)).all()),
    }
    return {**summary, "matrix": matrix}


def _column(column: pd.Series, kind: str) -> dict[str, Any]:
    if kind == VECTOR:
        column = column.map(lambda cell: " ".join(f"{value:.4g}" for value in cell[:8]))
    values = (column.map(str) if kind == IMAGE else column).to_numpy()
    filled = values[~np.isnan(values)] if kind == NUMBER else values[values != ""]
    facts: dict[str, object] = {
        "missing": len(values) - len(filled),
        "distinct": len(pd.unique(filled)),
    }
    if kind == NUMBER and len(filled):
        facts |= {"min": filled.min(), "mean": filled.mean(), "max": filled.max()}
    else:
        facts["examples"] = [safe_to_show(str(cell)[:200]) for cell in pd.unique(filled)[:3]]
    return {"name": column.name, "kind": kind, **facts}
