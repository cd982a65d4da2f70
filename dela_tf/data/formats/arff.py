"""ARFF files, dense or sparse, with their labels as Mulan, MEKA or KEEL names them."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from dela_tf.data import limits
from dela_tf.data import sparse as sp
from dela_tf.data.conform import as_matrix
from dela_tf.data.dataset import Dataset
from dela_tf.data.formats.text import COMPRESSIONS, read_text, unpacked
from dela_tf.data.tables.columns import NUMBER, RawTable
from dela_tf.data.tables.indicators import is_binary, no_labels_error, read_indicators
from dela_tf.data.tables.names import clean_name, unique_names
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.table import find_label_columns, to_dataset
from dela_tf.support.errors import InputError, listing, quote

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = re.compile(rf"""\s*({_QUOTED}|[^,'"\s][^,]*?|)\s*(,|$)""")
_INDEXED_VALUE = re.compile(rf"""\s*(\d+\s+(?:{_QUOTED})|[^,]*?)\s*(,|$)""")
_COMMENT = re.compile(rf"((?<![^\s,{{])(?:{_QUOTED}))|(?<![^\s}}])%.*")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}

_MEKA = re.compile(r"(?<![^\s:])-C\s*(-?\d+)")
_MOVES_COLUMNS = re.compile(r"weka\.filters\S*\.(Remove-|Reorder)")
_PART = re.compile(r"[-_.](train|test|valid|val|dev|sparse|tra|tst)\d*$", re.IGNORECASE)


@dataclass
class Attribute:
    """A declared column. Nominal, string and date values are stored as positions in `levels`."""

    name: str
    kind: str  # "numeric", "nominal", "string" or "date"
    levels: dict[str, int] = field(default_factory=dict)

    def code(self, token: str) -> float:
        """The number that stands for one raw value; NaN for `?`."""
        if token in ("?", "<null>"):
            return np.nan
        value = unquote(token)
        if self.kind == "numeric":
            try:
                return float(value)
            except ValueError:
                raise InputError(
                    f"{quote(value)} is not a number, as {self.name!r} needs"
                ) from None
        if self.kind != "nominal":
            return self.levels.setdefault(value, len(self.levels))
        # Some writers spell the level 1 as 1.0.
        position = self.levels.get(value, self.levels.get(re.sub(r"\.0+$", "", value)))
        if position is None:
            declared = listing(self.levels)
            raise InputError(f"{quote(value)} is not a value of {self.name!r} ({declared})")
        return position


@dataclass
class Relation:
    """A parsed file. `codes` is (rows, attributes), and `lines` holds each row's line number."""

    name: str
    attributes: list[Attribute]
    codes: "sp.csc_matrix"
    lines: list[int]
    sparse: bool
    roles: dict[str, list[str]]  # KEEL's "input" and "output" attributes.


def unquote(token: str) -> str:
    """A token's value."""
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _split(text: str, pattern: re.Pattern[str] = _VALUE) -> list[str]:
    """Split at the commas outside quotes."""
    if "'" not in text and '"' not in text:
        return [token.strip() for token in text.split(",")]
    tokens, position = [], 0
    while match := pattern.match(text, position):
        tokens.append(match[1])
        if not match[2]:
            return tokens
        position = match.end()
    raise InputError("a quote is stray or not closed")


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if "%" in line:
            line = _COMMENT.sub(lambda match: match[1] or "", line)
        if line := line.strip():
            yield number, line


def parse(text: str) -> Relation:
    """Parse a whole file. An error names its line."""
    name, lines, number = "", _lines(text), 0
    attributes: list[Attribute] = []
    roles: dict[str, list[str]] = {}
    columns, values, ends, numbers, sparse = array("i"), array("d"), [0], [], False
    try:
        for number, line in lines:  # noqa: B007  (the handler reports it)
            keyword = line.split()[0].lower()
            if keyword == "@data":
                break
            if keyword == "@relation":
                name = unquote(line[len(keyword) :].strip())
            elif (role := keyword[1:].removesuffix("s")) in ("input", "output"):
                roles[role] = [clean_name(unquote(n)) for n in _split(line[len(keyword) :])]
            else:
                attributes.append(_attribute(line))
                limits.check_shape(features=len(attributes))
        for number, line in lines:
            sparse |= line.startswith("{")
            for column, token in _row(line, len(attributes)):
                if code := attributes[column].code(token):
                    columns.append(column)
                    values.append(code)
            ends.append(len(columns))
            numbers.append(number)
    except InputError as error:
        raise InputError(f"Line {number}: {str(error).rstrip('.')}; correct that line.") from None
    if not numbers:
        raise InputError("It has no rows after an @data line; it may be cut short.")
    shape = (len(numbers), len(attributes))
    codes = sp.csr_matrix((np.array(values), np.array(columns), ends), shape=shape)
    return Relation(name, attributes, codes.tocsc(), numbers, sparse, roles)


def _attribute(line: str) -> Attribute:
    match = _ATTRIBUTE.fullmatch(line)
    if not match:
        raise InputError(f"{quote(line)} is not @relation, @attribute NAME TYPE or @data")
    name, declared = unquote(match[1]), match[2]
    if declared.startswith("{") and declared.endswith("}"):
        levels = dict.fromkeys(map(unquote, _split(declared[1:-1])))
        return Attribute(name, "nominal", {level: index for index, level in enumerate(levels)})
    kind = re.split(r"[\s\[(]", declared.lower())[0]
    if kind in ("numeric", "real", "integer"):
        return Attribute(name, "numeric")
    if kind in ("string", "date"):
        return Attribute(name, kind, {"": 0})  # What a sparse row means by leaving it out.
    raise InputError(f"the type {quote(declared)} is not numeric, string, date or {{a,b}}")


def _row(line: str, width: int) -> list[tuple[int, str]]:
    """The (attribute, raw value) pairs of one row."""
    if re.search(r",\s*\{[\d.\s]+\}$", line):
        raise InputError("row weights are not supported")
    if not line.startswith("{"):
        tokens = _split(line) if "," in line or width == 1 else re.findall(rf"{_QUOTED}|\S+", line)
        if len(tokens) == width + 1 and not tokens[-1]:
            tokens.pop()
        if len(tokens) != width:
            raise InputError(f"there are {len(tokens)} values for {width} attributes")
        return list(enumerate(tokens))
    if not line.endswith("}"):
        raise InputError("the row has no closing }")
    pairs = []
    for entry in filter(None, _split(line[1:-1], _INDEXED_VALUE)):
        index, *value = entry.split(None, 1)
        if not (value and index.isdecimal() and len(index) < 12 and int(index) < width):
            raise InputError(f"{quote(entry)} is not an index from 0 to {width - 1} and a value")
        pairs.append((int(index), value[0]))
    if len(dict(pairs)) < len(pairs):
        raise InputError("an index is given twice")
    return pairs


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
        return to_dataset(RawTable(_table(relation, range(len(names))), declared), request)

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
    if outputs := relation.roles.get("output"):
        used = {*relation.roles.get("input", names), *outputs}
        ignore = [*request.options.ignore, *(name for name in names if name not in used)]
        levels = [a.levels for a in relation.attributes if clean_name(a.name) == outputs[0]]
        if len(outputs) == 1 and levels and not is_binary(pd.Series(list(levels[0]) or ["1"])):
            return {"label_list": outputs[0], "ignore": ignore}
        return {"labels": outputs, "ignore": ignore}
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
