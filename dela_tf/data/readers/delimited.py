"""CSV and TSV, in the dialects that spreadsheets write."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from dela_tf.data.cells import PADDING
from dela_tf.data.dataset import Dataset
from dela_tf.data.readers.grid import Record, expected_names, names_found, to_table
from dela_tf.data.readers.text import read_text
from dela_tf.data.request import Request
from dela_tf.data.table import interpret
from dela_tf.errors import InputError

_DELIMITERS = ("\t", ";", ",", "|")
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?[^\w\n]*(?=\n)', re.IGNORECASE)
_SAMPLE_RECORDS = 200
_LONGEST_CELL = 2**30


def read(request: Request) -> Dataset:
    """Read a delimited table."""
    return parse(read_text(request.path, request.options.encoding), request)


def parse(text: str, request: Request) -> Dataset:
    """Read a delimited table from its text."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    delimiter = request.options.delimiter
    if stated := _STATED_DELIMITER.match(text):
        delimiter, text = delimiter or stated[1], text[stated.end() :]
    delimiter = delimiter or _sniff(text, request)
    request = replace(request, options=replace(request.options, delimiter=delimiter))
    table = to_table(_all_records(text, delimiter), request, "line")
    return interpret(table, request, doubt=delimiter == ";")


def _records(text: str, delimiter: str, strict: bool = True) -> Iterator[Record]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip(PADDING) for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"The row that starts on line {line} has a stray or unclosed quote ({error}); put the "
            'cell in quotes, and write any quote within it as "".'
        ) from None


def _all_records(text: str, delimiter: str) -> list[Record]:
    # Tab-separated files are often written without quoting, so that a quote is just a character.
    # That is certain when every line is a whole row, yet quoting would fail or swallow lines.
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    tabs = {line.count("\t") for _, line in lines}
    whole_rows = delimiter == "\t" and len(tabs) == 1 and tabs != {0}
    try:
        try:
            records = list(_records(text, delimiter))
        except InputError:
            # Spaces after a closing quote are the one fault that is safe to mend.
            records = list(_records(re.sub(rf'" +(?=[{delimiter}\n]|$)', '"', text), delimiter))
        if not whole_rows or sum(len(cells) > 1 for _, cells in records) == len(lines):
            return records
    except InputError:
        if not whole_rows:
            raise
    return [(n, [cell.strip(PADDING) for cell in line.split("\t")]) for n, line in lines]


def _sniff(text: str, request: Request) -> str:
    """The delimiter that reveals the expected names, else the one that splits most evenly."""
    usual = "," if request.suffix == ".csv" else "\t"
    expected = expected_names(request)

    def fitness(delimiter: str) -> tuple[int, float, bool]:
        sample = itertools.islice(_records(text, delimiter, strict=False), _SAMPLE_RECORDS)
        rows = [cells for _, cells in sample if any(cells)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        evenness = max(widths.values(), default=0) / max(1, len(rows))
        found = max((names_found(cells, expected) for cells in rows[:30]), default=0)
        # Tabs seldom occur by chance; commas do, as decimal marks and within lists of tags.
        return found, evenness if evenness > 0.5 else 0, delimiter == usual and evenness <= 0.5

    return max(_DELIMITERS, key=fitness)
