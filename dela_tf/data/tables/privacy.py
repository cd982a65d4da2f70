"""Values that point to a person: e-mail addresses, phone, card and account numbers, and links.

`masked` decides what is private, with libraries and check digits. Nothing that it replaces is
stored in a model, printed, or sent to a teacher.

An export's graph can only apply patterns, so a text that is being encoded goes through
`PLACEHOLDERS` alone, which cover the unmistakable forms. What they miss is simply absent from the
vocabulary. They mean the same to Python and to TensorFlow, and each repetition that could
backtrack is bounded, which keeps the time linear.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import TypeAlias

import pandas as pd

Rewrites: TypeAlias = Sequence[Sequence[str]]  # Patterns with their replacements, in order.

_LETTER = "A-Za-z0-9\u00c0-\u1fff\u3040-\ud7ff"
_DOMAIN = f"(?:[{_LETTER}-]{{1,63}}[.\uff0e]){{1,8}}"
_HOST = r"(?:[a-z0-9-]{1,63}\.){1,8}"
_AT = "(?:[@\uff20]|%40)"
_REST = r'[^ \t\r\n<>"]'
_START = r"(^|[^A-Za-z0-9_.,-])"  # No code, version or longer number goes on to the left.
_KNOWN_ENDING = "(?:com|org|net|gov|edu|info|app|dev|io|co|me|ly|uk|de|fr|ru|eu)"

PLACEHOLDERS: Rewrites = (
    (
        rf"([A-Za-z]://)(?:[^ \t\r\n/@]{{1,200}}@)?([^ \t\r\n/?#]{{1,253}})[/?#]{_REST}+",
        r"\1\2 xxlink ",
    ),
    (rf"[{_LETTER}._%+'-]{{1,64}}{_AT}{_DOMAIN}[{_LETTER}]{{2,24}}", " xxemail "),
    (
        rf"\b((?:[Ww]{{3}}\.{_HOST}[a-z]{{2,24}}|{_HOST}{_KNOWN_ENDING})(?::[0-9]{{1,5}})?)"
        rf"(?:/|[?#][A-Za-z_]{{1,40}}=){_REST}+",
        r"\1 xxlink ",
    ),
    (rf"{_START}[2-6][0-9]{{3}}(?:[ -][0-9]{{4}}){{3}}\b", r"\1 xxcard "),
    (r"\+ ?[0-9](?:(?:[ -]|\) ?| ?\()?[0-9]){7,14}\b", " xxnumber "),
    (rf"{_START}(?:\([0-9]{{3}}\) ?|[0-9]{{3}}[.-])[0-9]{{3}}[.-][0-9]{{4}}\b", r"\1 xxnumber "),
)

_MAY_BE_PRIVATE = re.compile(r"[\d/=@\uff20]")  # Each private value needs one of these.
# A link without a scheme, whose path or query holds a key or a long token.
_BARE_LINK = re.compile(
    r"(?i)\b((?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2,24}|\d{1,3}(?:\.\d{1,3}){3}|localhost)(?::\d{1,5})?"
    r"(?=[/?#]\S{0,2000}?(?:\w=\S|(?=[a-z_-]{0,40}\d)[\w-]{6}))[/?#]\S+"
)
_IBAN = re.compile(r"(?i)\b[a-z]{2}\d\d(?:\s?[a-z0-9]{4}){2,7}(?:\s?[a-z0-9]{1,3})?\b")
# Groups of digits in any script, with the brackets, spaces and marks that people put between them.
_NUMBER = re.compile(
    r"(?:[+\uff0b]\s?|[(\uff08])?\d(?:[^\S\n]{0,3}[-\u2010-\u2015\u2212\uff0d./()\uff08\uff09]{0,2}[^\S\n]{0,3}\d){6,60}"
)
_AFTER_A_CODE_WORD = re.compile(
    r"(?i)(\b(err(or|no)?|code|status|build|version|hresult|event(\W?id)?|isbn)\W{0,4}|\b0x[\da-f]*)$"
)
_AFTER_AN_OWNER_WORD = re.compile(
    r"(?i)\b(acc(oun)?t|no|nr|number|iban|ssn|card|tel|phone|fax|mobile?|cell|call)\W{0,3}$"
)
_GLUED = re.compile(r"[A-Za-z][-_]?$")
# These have the digits of a phone number, but are a band, a span of years, a day or a decimal.
_HARMLESS = re.compile(
    r"[1-9]\d*[01][-\u2013]\d+[09]|(19|20)\d\d([-/\u2013 ]+(19|20)?\d\d){1,3}|"
    r"\d\d?[./-]\d\d?[./-]\d{4}|\d+\.\d+|\d{1,3}(\.\d{1,3}){3}"
)
# A number without a country code is tried as one of these regions', which cover the usual forms.
_REGIONS = (
    "US",
    "GB",
    "DE",
    "FR",
    "IT",
    "ES",
    "NL",
    "RU",
    "TR",
    "IN",
    "CN",
    "JP",
    "BR",
    "AU",
    "EG",
)
_FEWEST_ACCOUNT_DIGITS, _CARD_DIGITS, _CONTEXT = 8, range(13, 20), 30

_NAMED_PRIVATE = re.compile(
    r"(?i)phone|(?<![a-z])(tel|fax|cell|mobile?|card|iban|acc(oun)?t|ssn)(no|nr|num(ber)?)?(?![a-z])"
)
_NAMED_AMOUNT = re.compile(
    r"(?i)price|cost|amount|balance|limit|total|revenue|sales|count(?<!account)"
)
_CELLS_TRIED, _LONGEST_CELL, _MOST_OTHER_WORDS, _NEARLY_ALL = 200, 2000, 2, 0.8


def rewritten(text: str, rewrites: Rewrites) -> str:
    """Apply each pattern in turn, as an export's graph does."""
    for pattern, replacement in rewrites:
        text = re.sub(pattern, replacement, text, flags=re.ASCII)
    return text


def are_current(rewrites: Rewrites) -> bool:
    """Say whether a model's patterns are `PLACEHOLDERS`, which go together with `masked`."""
    return list(map(tuple, rewrites)) == list(PLACEHOLDERS)


def rewriter(rewrites: Rewrites) -> Callable[[str], str]:
    """Return `rewritten` for these patterns. It spares most texts the search for placeholders."""
    skips = are_current(rewrites)
    return lambda text: (
        text if skips and not _MAY_BE_PRIVATE.search(text) else rewritten(text, rewrites)
    )


def masked(text: str) -> str:
    """Return a text with a placeholder, such as `xxemail`, for each private value in it."""
    if not _MAY_BE_PRIVATE.search(text):
        return text
    text = _BARE_LINK.sub(r"\1 xxlink ", rewritten(text, PLACEHOLDERS[:3]))
    text = _NUMBER.sub(_masked_number, _IBAN.sub(_masked_iban, text))
    return rewritten(text, PLACEHOLDERS[3:])


def _masked_iban(found: re.Match[str]) -> str:
    from stdnum import iban

    words = found[0].split()
    for count in range(len(words), 0, -1):  # The pattern may have taken the next words too.
        if iban.is_valid("".join(words[:count]), check_country=False):
            return " ".join([" xxcard", *words[count:]]) + " " * (count == len(words))
    return found[0]


def _masked_number(found: re.Match[str]) -> str:
    before = found.string[max(0, found.start() - _CONTEXT) : found.start()]
    after = found.string[found.end() : found.end() + 1]
    is_owned = bool(_AFTER_AN_OWNER_WORD.search(before))
    is_code = _GLUED.search(before) or _AFTER_A_CODE_WORD.search(before) or _GLUED.match(after)
    placeholder = _placeholder(_ascii_digits(found[0]), is_owned, bool(is_code) and not is_owned)
    return f" {placeholder} " if placeholder else found[0]


def _ascii_digits(text: str) -> str:
    return re.sub(r"\d", lambda digit: str(int(digit[0])), unicodedata.normalize("NFKC", text))


@functools.lru_cache(2**14)
def _placeholder(number: str, is_owned: bool, is_code: bool) -> str | None:
    """Judge a run of digits, after a word such as "account", or as a part of a code."""
    groups = re.findall(r"\d+", number)
    # A date or an amount may stand right beside the number, so its parts are tried too.
    parts = [
        "".join(groups[first:last])
        for first in range(min(3, len(groups)))
        for last in range(len(groups), max(first, len(groups) - 4), -1)
    ]
    if any(map(_is_card_number, parts)) and not _HARMLESS.fullmatch(number):
        return "xxcard"
    if is_code or _HARMLESS.fullmatch(number):
        return None
    is_account = max(map(len, groups)) >= _FEWEST_ACCOUNT_DIGITS or number.startswith("+")
    is_account |= list(map(len, groups)) == [3, 2, 4]  # A social security number.
    return "xxnumber" if is_owned or is_account or _is_phone_number(number, parts) else None


def _is_phone_number(number: str, parts: Sequence[str]) -> bool:
    import phonenumbers

    if not re.search(r"\d{3}|^\(?0", number) or re.search(r"\d\.\d\b", number):
        return False  # A row of small numbers, or a version.
    for digits in (part for part in dict.fromkeys(parts) if 7 <= len(part) <= 15):
        for region in _REGIONS:
            try:
                if phonenumbers.is_valid_number(phonenumbers.parse(digits, region)):
                    return True
            except phonenumbers.NumberParseException:
                continue
    return False


def is_private(value: str, rewrites: Rewrites = PLACEHOLDERS) -> bool:
    """Say whether a category, or a like value, holds anything that a placeholder would replace."""
    hidden = masked(value) if are_current(rewrites) else rewritten(value, rewrites)
    return hidden != value and not _HARMLESS.fullmatch(value)


def safe_to_show(value: str) -> str:
    """Return a value with placeholders for whatever in it is private."""
    return " ".join(masked(value).split()) if is_private(value) else value


def is_private_column(texts: pd.Series, holds_numbers: bool) -> bool:
    """Say whether nearly all of a column's filled cells are a private value and little else.

    Plain numbers may be amounts, so they count only by the column's name or a card's check digit.
    """
    cells = texts.iloc[:: max(1, len(texts) // _CELLS_TRIED)].tolist()
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(texts.name))
    is_named = bool(_NAMED_PRIVATE.search(name)) and not _NAMED_AMOUNT.search(name)
    if holds_numbers and not is_named:
        found = [
            _is_card_number(cell.replace(" ", ""))
            or (bool(re.search(r"^\+|@", cell)) and _is_bare(cell))
            for cell in cells
        ]
    else:
        found = [_is_bare(f"no {cell}" if is_named else cell) for cell in cells]
    return bool(found) and sum(found) >= _NEARLY_ALL * len(found)


def _is_bare(cell: str) -> bool:
    if len(cell) > _LONGEST_CELL or not is_private(cell):
        return False
    others = [word for word in safe_to_show(cell).split() if re.match(r"(?!xx|no$)\w", word)]
    return len(others) <= _MOST_OTHER_WORDS


def _is_card_number(digits: str) -> bool:
    from stdnum import luhn

    return (
        len(digits) in _CARD_DIGITS
        and digits.isdecimal()
        and digits[0] in "23456"
        and luhn.is_valid(digits)
    )
