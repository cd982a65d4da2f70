"""Parses ARFF, dense and sparse, with one tokeniser for the header and the rows."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from dela_tf.data import limits
from dela_tf.errors import InputError, listing, quote

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = re.compile(rf"""\s*({_QUOTED}|[^,'"\s][^,]*?|)\s*(,|$)""")
_INDEXED_VALUE = re.compile(rf"""\s*(\d+\s+(?:{_QUOTED})|[^,]*?)\s*(,|$)""")
_COMMENT = re.compile(rf"((?<![^\s,{{])(?:{_QUOTED}))|(?<![^\s}}])%.*")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


@dataclass
class Attribute:
    """A declared column. Nominal, string and date values are stored as positions in `levels`."""

    name: str
    kind: str  # "numeric", "nominal", "string" or "date"
    levels: dict[str, int] = field(default_factory=dict)

    def code(self, token: str) -> float:
        """The number that stands for one raw value; NaN for `?`."""
        if token == "?":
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
    codes: sp.csc_matrix
    lines: list[int]
    sparse: bool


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
    columns, values, ends, numbers, sparse = array("i"), array("d"), [0], [], False
    try:
        for number, line in lines:  # noqa: B007  (the handler reports it)
            keyword = line.split()[0].lower()
            if keyword == "@data":
                break
            if keyword == "@relation":
                name = unquote(line[len(keyword) :].strip())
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
    return Relation(name, attributes, codes.tocsc(), numbers, sparse)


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
