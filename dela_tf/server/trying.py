"""What the server's page shows: the fields of a model, and one row's tags with their reasons."""

import io
from functools import partial

import numpy as np
import pandas as pd

from dela_tf.data.tables.columns import CATEGORY, IMAGE, NUMBER, VECTOR, WORDS
from dela_tf.data.tables.pictures import Picture
from dela_tf.lite.signatures import DEFAULT
from dela_tf.reasons.explainer import Explainer
from dela_tf.reasons.markup import reasons_html
from dela_tf.server import workload
from dela_tf.server.models import STRING, Arrays, Model

_RUNNERS_UP, _MOST_EXPLAINED = 3, 20
_FIELDS = {WORDS: "text", IMAGE: "picture", NUMBER: "number", VECTOR: "numbers"}


def _kinds(model: Model) -> dict[str, str]:
    """Return each input's kind of column, in the order of the training data."""
    about, specs = model.about, model.signatures[DEFAULT].inputs
    texts, order = about.get("texts", specs if len(specs) == 1 else ()), about.get("columns", [])
    place = {column: k for k, column in enumerate(order)}
    strings = dict.fromkeys(texts, WORDS) | dict.fromkeys(about.get("pictures", ()), IMAGE)
    return {
        name: strings.get(name, CATEGORY)
        if specs[name].dtype == STRING
        else (VECTOR if specs[name].shape[1:] else NUMBER)
        for name in sorted(about["inputs"], key=lambda name: place.get(_column(model, name), 0))
    }


def _column(model: Model, name: str) -> str:
    return str(model.about["inputs"][name]["column"])


def fields(model: Model) -> list[dict[str, object]]:
    """Describe the form. A category lists the values that the model knows."""
    return [
        {
            "name": name,
            "column": _column(model, name),
            "kind": _FIELDS.get(kind, "string"),
            "choices": model.about.get("choices", {}).get(_column(model, name)),
        }
        for name, kind in _kinds(model).items()
    ]


def tags(model: Model, inputs: Arrays) -> list[dict[str, object]]:
    """Return one row's applied tags with their reasons as HTML, and then the next best."""
    outputs, kinds = model.signatures[DEFAULT].run(inputs), _kinds(model)
    scores, chosen = outputs["scores"][0], outputs["predicted"][0].astype(bool)
    order = np.lexsort((-scores, ~chosen))[: chosen.sum() + _RUNNERS_UP].tolist()
    row = {_column(model, name): _cell(inputs[name][0], kind) for name, kind in kinds.items()}
    blank = {WORDS: "", CATEGORY: "", IMAGE: Picture(None), NUMBER: np.nan}
    explainer = Explainer(
        partial(_scores, model),
        len(scores),
        columns := {_column(model, name): kind for name, kind in kinds.items()},
        {c: blank[kind] if kind in blank else np.zeros_like(row[c]) for c, kind in columns.items()},
        model.patch_effects,
    )
    explained = order[: min(chosen.sum(), _MOST_EXPLAINED)]
    reasons = dict(
        zip(explained, *explainer.reasons(pd.DataFrame([row]), [explained]), strict=True)
    )
    return [
        {
            "label": model.about["labels"][k],
            "score": float(scores[k]),
            "applied": bool(chosen[k]),
            "why": reasons_html(reasons[k], row) if k in reasons else "",
        }
        for k in order
    ]


def _cell(value: object, kind: str) -> object:
    if not isinstance(value, bytes):
        return float(str(value)) if kind == NUMBER else value  # Keeps float32's short form.
    return Picture(value or None) if kind == IMAGE else value.decode(errors="replace")


def _bytes(cell: str | Picture) -> bytes:
    if not isinstance(cell, Picture):
        return cell.encode()
    if isinstance(cell.source, bytes | None):
        return cell.source or b""
    cell.image().save(content := io.BytesIO(), "PNG", compress_level=1)
    return content.getvalue()


def _scores(model: Model, table: pd.DataFrame) -> np.ndarray:
    signature, inputs = model.signatures[DEFAULT], {}
    for name, spec in signature.inputs.items():
        cells = table[_column(model, name)].tolist()
        if spec.dtype == STRING:
            inputs[name] = np.array(list(map(_bytes, cells)), object)
        else:  # Only a float can be missing.
            inputs[name] = np.array(
                cells if "float" in spec.dtype else np.nan_to_num(cells), spec.dtype
            )
    return workload.in_steps(signature, inputs, workload.row_costs(inputs, model))["scores"]
