"""Values that point to a person: e-mail addresses, phone, card and account numbers, and links.

The patterns mean the same to Python and to TensorFlow, so training and every export replace the
same spans. Each repetition that could backtrack is bounded, which keeps the time linear.
"""

import re
from collections.abc import Callable, Sequence
from typing import TypeAlias

import pandas as pd

Rewrites: TypeAlias = Sequence[Sequence[str]]  # Patterns with their replacements, in order.

_LETTER = "A-Za-z0-9\u00c0-\u024f\u0370-\u052f"
_DIGIT = "[0-9\u0660-\u0669\u06f0-\u06f9\uff10-\uff19]"
_GAP = "[ \xa0\u202f/\u2010-\u2013-]"
_NEXT_DIGIT = rf"(?:(?:{_GAP}|\){_GAP}?| ?\()?{_DIGIT})"
_DOMAIN = rf"(?:[{_LETTER}-]{{1,63}}\.){{1,8}}"
_AT = "(?:[@\uff20]|%40)"
_REST = r'[^ \t\r\n<>"]'

PLACEHOLDERS: Rewrites = (
    (
        rf"([A-Za-z]://)(?:[^ \t\r\n/@]{{1,200}}@)?([^ \t\r\n/?#]{{1,253}})[/?#]{_REST}+",
        r"\1\2 xxlink ",
    ),
    (rf"[{_LETTER}._%+'-]{{1,64}}{_AT}{_DOMAIN}[{_LETTER}]{{2,24}}", " xxemail "),
    (
        rf"\b({_DOMAIN}(?:com|org|net|gov|edu|info|app|dev|[a-z]{{2}})(?::[0-9]{{1,5}})?)"
        rf"(?:/|\?[A-Za-z_]{{1,40}}=){_REST}+",
        r"\1 xxlink ",
    ),
    (
        r"\b[A-Za-z]{2}[0-9]{2} ?[A-Za-z0-9]{4}(?: ?[A-Z0-9]{4}){1,6}(?: ?[A-Z0-9]{1,3})?\b",
        " xxcard ",
    ),
    (rf"\+ ?{_DIGIT}{_NEXT_DIGIT}{{6,}}", " xxnumber "),
    (rf"{_DIGIT}{_NEXT_DIGIT}{{12,}}", " xxcard "),
    (rf"\(?{_DIGIT}{_NEXT_DIGIT}{{6,}}|\b[0-9]{{2,5}}(?:\.[0-9]{{2,5}}){{2,}}", " xxnumber "),
)

_MAY_BE_PRIVATE = re.compile(r"[\d/=@\uff20]")  # Each of those patterns needs one of these.
# As a whole cell, these have the digits of a phone number but are a band, a span or a day.
_HARMLESS = re.compile(
    r"[1-9]\d*[01][-\u2013]\d+[09]|(19|20)\d\d[-/\u2013](19|20)?\d\d(-\d\d)?|\d\d?[./-]\d\d?[./-]\d{4}"
)
_NAMED_PRIVATE = re.compile(r"(?i)phone|(^|[\W_])(tel|fax|cell)|mobil|card|iban|acc(oun)?t|ssn")
_CELLS_TRIED, _LONGEST_CELL, _MOST_OTHER_WORDS, _NEARLY_ALL = 200, 2000, 2, 0.8


def rewritten(text: str, rewrites: Rewrites) -> str:
    """Apply each pattern in turn, as an export's graph does."""
    for pattern, replacement in rewrites:
        text = re.sub(pattern, replacement, text, flags=re.ASCII)
    return text


def rewriter(rewrites: Rewrites) -> Callable[[str], str]:
    """Return `rewritten` for these patterns. It spares most texts the search for placeholders."""
    usual = list(map(tuple, rewrites)) == list(PLACEHOLDERS)
    return lambda text: (
        text if usual and not _MAY_BE_PRIVATE.search(text) else rewritten(text, rewrites)
    )


def is_private(value: str) -> bool:
    """Say whether a category, or a like value, holds anything that a placeholder would replace."""
    return rewritten(value, PLACEHOLDERS) != value and not _HARMLESS.fullmatch(value)


def safe_to_show(value: str) -> str:
    """Return a value with placeholders for whatever in it is private."""
    return " ".join(rewritten(value, PLACEHOLDERS).split()) if is_private(value) else value


def is_private_column(texts: pd.Series, holds_numbers: bool) -> bool:
    """Say whether nearly all of a column's filled cells are a private value and little else.

    Plain numbers may be amounts, so they count only by the column's name or a card's check digit.
    """
    cells = texts.iloc[:: max(1, len(texts) // _CELLS_TRIED)].tolist()
    if holds_numbers and not _NAMED_PRIVATE.search(str(texts.name)):
        found = [
            bool(_is_card_number(cell) or (re.search(r"^\+|@", cell) and _is_bare(cell)))
            for cell in cells
        ]
    else:
        found = [_is_bare(cell) and not (holds_numbers and cell.count(".") == 1) for cell in cells]
    return bool(found) and sum(found) >= _NEARLY_ALL * len(found)


def _is_bare(cell: str) -> bool:
    if len(cell) > _LONGEST_CELL or not is_private(cell):
        return False
    others = [word for word in safe_to_show(cell).split() if re.match(r"(?!xx)\w", word)]
    return len(others) <= _MOST_OTHER_WORDS


def _is_card_number(cell: str) -> bool:
    """Luhn's check."""
    if not re.fullmatch(r"[0-9]{13,19}", digits := cell.replace(" ", "")):
        return False
    values = [int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits))]
    return sum(value // 10 + value % 10 for value in values) % 10 == 0
