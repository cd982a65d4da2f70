"""Unpacks and decodes text files."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dela_tf.data import limits
from dela_tf.errors import InputError, notify

COMPRESSIONS = (".gz", ".bz2", ".xz")
_OPENERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_MARKS = (  # UTF-32's marks begin like UTF-16's, so they go first.
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8-sig"),
)
_UTF8_SEQUENCE = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}")


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text, with every line break as `\\n`."""
    text = _decode(_unpack(path), encoding).lstrip("\ufeff").rstrip("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"Line {line} holds a zero byte; remove it, or name the --encoding.")
    if not text.strip():
        raise InputError("It is empty; check that it is the right file.")
    return re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text


def _unpack(path: Path) -> bytearray:
    limits.check_bytes(path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(10)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError("It is a workbook or an archive, not text; unpack it or name it .xlsx.")
    opener = next((o for magic, o in _OPENERS.items() if re.match(magic, start)), open)
    data = bytearray()
    try:
        with opener(path, "rb") as file:
            while chunk := file.read(1 << 22):
                data += chunk
                limits.check_bytes(len(data))
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"It is damaged or cut short ({error}); copy it again.") from None
    return data


def _decode(data: bytearray, encoding: str | None) -> str:
    stated = encoding or next((name for marks, name in _MARKS if data.startswith(marks)), None)
    head = data[:4000]
    if stated is None and head.count(0) > len(head) / 4:
        stated = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        return data.decode(stated or "utf-8")
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}; correct --encoding.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
    if not (stated or _UTF8_SEQUENCE.search(data) or _NOT_WESTERN.search(data)):
        text = data.decode("cp1252", "replace")
        if "\ufffd" not in text:
            notify("The file is not UTF-8, and was read as Windows-1252; --encoding names another.")
            return text
    raise InputError(
        f"Line {line} is not valid {stated or 'UTF-8'}; save the file as UTF-8, or name its "
        "encoding with --encoding."
    )
