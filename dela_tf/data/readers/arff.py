"""ARFF, with the labels named in a Mulan XML file beside it or by MEKA's `-C`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from dela_tf.data.conform import as_matrix
from dela_tf.data.dataset import Dataset
from dela_tf.data.indicators import no_labels_error, read_indicators
from dela_tf.data.kinds import NUMBER
from dela_tf.data.names import clean_name, unique_names
from dela_tf.data.readers.arff_syntax import Attribute, Relation, parse
from dela_tf.data.readers.text import COMPRESSIONS, read_text, unpacked
from dela_tf.data.request import Request
from dela_tf.data.table import find_label_columns, interpret
from dela_tf.errors import InputError, listing

_MEKA = re.compile(r"(?<![^\s:])-C\s*(-?\d+)")
_MOVES_COLUMNS = re.compile(r"weka\.filters\S*\.(Remove-|Reorder)")
_PART = re.compile(r"[-_.](train|test|valid|val|dev|sparse|tra|tst)\d*$", re.IGNORECASE)


def read(request: Request) -> Dataset:
    """Read a matrix if every feature is a number, and otherwise a table."""
    relation = parse(read_text(request.path, request.options.encoding))
    attributes = relation.attributes
    names = unique_names(attribute.name for attribute in attributes)
    if not request.options.locates_labels:
        request = replace(request, options=replace(request.options, **_stated(relation, request)))
    options, position = request.options, {name: index for index, name in enumerate(names)}
    held = find_label_columns(names, request)
    if request.with_labels and not held:
        raise no_labels_error(_table(relation, range(len(names))[-100:]), len(names))
    kept = sorted(position[name] for name in position.keys() - set(held))

    per_column = (
        options.text or options.image or options.category or options.ignore or options.id_column
    )
    if per_column or options.label_list or not all(_is_number(attributes[i]) for i in kept):
        declared = {names[i]: NUMBER for i in kept if _is_number(attributes[i])}
        return interpret(_table(relation, range(len(names))), request, declared)

    x = relation.codes[:, kept]
    if len(rows := x.indices[abs(x.data) > np.finfo(np.float32).max]):
        raise InputError(f"Line {relation.lines[rows[0]]} holds an infinite value; correct it.")
    x, features = as_matrix(x if relation.sparse else x.toarray()), [names[i] for i in kept]
    if not request.with_labels:
        return Dataset(x, None, [], features, options=options)
    y = read_indicators(_table(relation, [position[name] for name in held]), options)[0]
    return Dataset(x, y, held, features, options=replace(options, labels=held, label_count=None))


def _is_number(attribute: Attribute) -> bool:
    """Whether the attribute's codes are its values."""
    return attribute.kind == "numeric" or list(attribute.levels) in (["0", "1"], ["0"])


def _table(relation: Relation, positions: Any) -> pd.DataFrame:
    codes, cells = relation.codes, {}
    for index in positions:
        attribute, span = relation.attributes[index], slice(*codes.indptr[index : index + 2])
        values = np.zeros(codes.shape[0])
        values[codes.indices[span]] = codes.data[span]
        if _is_number(attribute):
            column = pd.arrays.SparseArray(values, fill_value=0.0) if relation.sparse else values
        else:
            positions = np.nan_to_num(values, nan=-1).astype(int)
            column = pd.Categorical.from_codes(positions, list(attribute.levels))
            column = column if attribute.kind == "nominal" else column.astype(object)
        cells[clean_name(attribute.name)] = column
    return pd.DataFrame(cells, index=pd.Index(relation.lines, name="line"))


def _stated(relation: Relation, request: Request) -> dict[str, Any]:
    """The label options that the file gives. XML wins, since a relation's name can be stale."""
    names = [clean_name(attribute.name) for attribute in relation.attributes]
    if xml := _xml_beside(request.path):
        try:
            nodes = ElementTree.fromstring(b"".join(unpacked(xml, whole=True))).iterfind(
                ".//{*}label"
            )
        except ElementTree.ParseError as error:
            raise InputError(f"{xml.name} is not valid XML ({error}); correct it.") from None
        labels = {clean_name(node.get("name")) for node in nodes}
        if (absent := labels - set(names)) and request.with_labels:
            raise InputError(
                f"{xml.name} names the labels {listing(sorted(absent))}, which are not attributes; "
                "correct it, or use --labels or --label-count."
            )
        return {"labels": [name for name in names if name in labels]}
    meka = _MEKA.search(relation.name)
    if meka and _MOVES_COLUMNS.search(relation.name, meka.end()):
        raise InputError(
            f"The relation says -C {meka[1]}, but Weka has moved columns since; put the Mulan XML "
            "file beside it, or use --label-count (negative for the last columns)."
        )
    return {"label_count": int(meka[1]) or None} if meka else {}


def _xml_beside(path: Path) -> Path | None:
    """`scene.xml` for `scene.arff`, `scene-train.arff` or `scene-sparse-test.arff.gz`."""
    stem = re.sub(r"\.arff(\.\w+)?$", "", path.name, flags=re.IGNORECASE)
    while True:
        packings = (path.with_name(f"{stem}.xml{suffix}") for suffix in ("", *COMPRESSIONS))
        if (xml := next(filter(Path.is_file, packings), None)) or not _PART.search(stem):
            return xml
        stem = _PART.sub("", stem)
