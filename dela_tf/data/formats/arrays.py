"""Finds features and labels among the named arrays of a `.mat` or `.npz` file."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dela_tf.data import limits
from dela_tf.data.conform import as_matrix
from dela_tf.data.dataset import Dataset
from dela_tf.data.matrices import numbered, stack_rows
from dela_tf.data.tables.cells import as_text
from dela_tf.data.tables.indicators import read_label_matrix
from dela_tf.data.tables.request import Request
from dela_tf.support.errors import InputError, listing, notify

# Each layout lists its parts as (features, labels), in lower case.
_LAYOUTS = (
    (("x", "y"), ("xt", "yt")),
    (("data", "target"),),
    (("train_data", "train_target"), ("test_data", "test_target")),
    tuple((f"x_{part}", f"y_{part}") for part in ("train", "val", "valid", "test")),
    (("features", "labels"),),
)
_CANDIDATES = "partial_labels"


def from_arrays(
    contents: Mapping[str, str], load: Callable[[str], Any], request: Request
) -> Dataset:
    """Read the first layout that fits; training and test parts are joined.

    Args:
        contents: Each variable's name and a description of it, for messages.
        load: Loads a variable by name.
        request: What was asked for.
    """
    if request.options.locates_labels and request.like is None:
        raise InputError("This format keeps its labels in an array; leave out the label options.")
    keys = {name.lower(): name for name in contents}
    if _CANDIDATES in keys and "target" not in keys:
        keys["target"] = keys.pop(_CANDIDATES)
    parts = next(filter(None, ([p for p in layout if p[0] in keys] for layout in _LAYOUTS)), [])
    if not parts or (request.with_labels and not all(labels in keys for _, labels in parts)):
        inside = ", ".join(f"{name} ({kind})" for name, kind in list(contents.items())[:12])
        raise InputError(
            f"It holds {inside or 'nothing'}, but features and labels must be plain matrices "
            "called X and Y, data and target, or train_data and train_target; save them so."
        )
    xs, ys, orientation = [], [], request.options.orientation
    for features, labels in parts:
        x = _matrix(load, keys[features])
        if labels in keys:
            x, y, orientation = _oriented(x, _matrix(load, keys[labels]), orientation)
            ys.append(y)
        xs.append(as_matrix(x))
    if any(len({part.shape[1] for part in side}) > 1 for side in (xs, ys)):
        shapes = listing(part.shape for part in xs + ys)
        raise InputError(f"Its parts differ in width ({shapes}); save them with the same columns.")
    x = stack_rows(xs)
    if not min(x.shape):
        raise InputError(f"Its features have shape {x.shape}; check that it is the right file.")

    def names(key: str, count: int) -> list[str]:
        found = [as_text(name) for name in np.ravel(load(keys[key]))] if key in keys else None
        if found is not None and not len(set(found)) == len(found) == count:
            raise InputError(f"`{key}` must hold {count} different names; correct or remove it.")
        return found or numbered(count)

    feature_names = names("feature_names", x.shape[1])
    if not request.with_labels:
        return Dataset(x, None, [], feature_names, options=request.options)
    y = read_label_matrix(stack_rows(ys), request.options)
    data = Dataset(x, y, names("label_names", y.shape[1]), feature_names, options=request.options)
    if _CANDIDATES not in keys:
        return data
    given = _matrix(load, keys[_CANDIDATES])
    if y.shape not in (given.shape, given.T.shape):
        raise InputError(
            f"`{_CANDIDATES}` is {given.shape} and the labels are {y.shape}; save them alike."
        )
    turned = given.shape != y.shape or (
        given.shape == given.T.shape and orientation != "rows-by-labels"
    )
    return replace(
        data, candidates=read_label_matrix(given.T if turned else given, request.options)
    )


def _matrix(load: Callable[[str], Any], name: str) -> Any:
    value = load(name)
    if value is not None and value.ndim == 1:
        value = value[:, None]
    if value is None or value.ndim != 2 or value.dtype.kind not in "biuf":
        raise InputError(f"`{name}` is not a plain matrix of numbers; save it as one.")
    limits.check_bytes(4 * max(value.shape))  # A sparse matrix can claim any shape.
    return value


def _oriented(x: Any, y: Any, orientation: str | None) -> tuple[Any, Any, str]:
    """Both with one row per example, and how `y` lay. `x` is taken to lie so, unless it cannot."""
    if x.shape[0] not in y.shape and x.shape[1] in y.shape:
        notify(f"The features, {x.shape}, were read as features by rows, to match the labels.")
        x = x.T
    if orientation is None and y.shape == (x.shape[0],) * 2 != (1, 1):
        raise InputError(
            f"The label matrix is square, {y.shape}; say how it lies with --orientation "
            "rows-by-labels or --orientation labels-by-rows."
        )
    if orientation is None:
        orientation = "rows-by-labels" if y.shape[0] == x.shape[0] else "labels-by-rows"
    if orientation == "labels-by-rows":
        y = y.T
    if y.shape[0] != x.shape[0]:
        raise InputError(
            f"The features, {x.shape}, and the labels, {y.shape}, have different numbers of "
            "rows; save matching matrices."
        )
    return x, y, orientation
