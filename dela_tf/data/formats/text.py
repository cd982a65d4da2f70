"""Unpacks and decodes text files, whole or block by block."""

import bz2
import codecs
import gzip
import itertools
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import charset_normalizer

from dela_tf.data import limits
from dela_tf.support.errors import InputError, notify, quote

COMPRESSIONS = (".gz", ".bz2", ".xz")
_OPENERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_WIDE, _WESTERN = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"], ["cp1252"]
_UTF8_SEQUENCE = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")
_MOST_ALIASES = 20  # Aliases within aliases make a small file of YAML stand for a huge value.


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text, with every line break as `\\n`."""
    return decoded_text(b"".join(unpacked(path, whole=True)), encoding)


def lines_of(path: Path, encoding: str | None = None) -> list[str]:
    """Return a small file's lines without padding, and without the blank ones."""
    blocks = text_blocks(path, encoding, whole=True)
    return [line.strip() for _, block in blocks for line in block.split("\n") if line.strip()]


def decoded_text(data: bytes, encoding: str | None = None) -> str:
    """Do as `read_text` does, to bytes."""
    text = _tidy("".join(_decoded(iter([data]), encoding)), 1)
    if not text.strip():
        raise InputError("It is empty; check that it is the right file.")
    return text


def text_blocks(
    path: Path, encoding: str | None = None, whole: bool = False
) -> Iterator[tuple[int, str]]:
    """The file's text in blocks of whole lines, each with the number of its first line."""
    line, rest = 1, ""
    for text in _decoded(unpacked(path, whole), encoding):
        text = rest + text
        # A block must not end within "\r\n".
        cut = text.rfind("\n") + 1 or text.rstrip("\r").rfind("\r") + 1
        block, rest = _tidy(text[:cut], line), text[cut:]
        if block:
            yield line, block
        line += block.count("\n")
        limits.check_row(len(rest), line)
    if block := _tidy(rest, line):
        yield line, block


def _tidy(text: str, first_line: int) -> str:
    text = text.lstrip("\ufeff").rstrip("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + first_line
        raise InputError(f"Line {line} holds a zero byte; remove it, or name the --encoding.")
    return re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text


def unpacked(path: Path, whole: bool = False) -> Iterator[bytes]:
    """Yield the file's bytes. A file that is to be kept `whole` in memory has a size limit."""
    limits.check_bytes(whole * path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(10)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError("It is a workbook or an archive, not text; unpack it or name it .xlsx.")
    opener = next((o for magic, o in _OPENERS.items() if re.match(magic, start)), open)
    try:
        with opener(path, "rb") as file:
            while chunk := file.read(limits.BLOCK_BYTES):
                limits.check_bytes(whole * file.tell())
                yield chunk
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"It is damaged or cut short ({error}); copy it again.") from None


def _decoded(chunks: Iterator[bytes], encoding: str | None) -> Iterator[str]:
    """Each chunk as text. Without a stated encoding, the first that is not ASCII settles it."""
    first = next(chunks, b"")
    stated = encoding or (_guessed(first, _WIDE) if b"\0" in first[:4000] else None)
    line, only_ascii = 1, True
    try:
        "".encode(stated or "utf-8")  # Unlike the decoder's lookup, it refuses codecs such as zip.
        decoder = codecs.getincrementaldecoder(stated or "utf-8")()
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}; correct --encoding.") from None
    for chunk in itertools.chain([first], chunks, [b""]):
        pending = decoder.getstate()[0]
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            chunk = pending + chunk
            is_mixed = not only_ascii or _UTF8_SEQUENCE.search(chunk)
            if stated or is_mixed or not _guessed(chunk, _WESTERN):
                line += chunk.count(b"\n", 0, getattr(error, "start", 0))
                raise InputError(
                    f"Line {line} is not valid {stated or 'UTF-8'}; save the file as UTF-8, or "
                    "name its encoding with --encoding."
                ) from None
            notify("The file is not UTF-8, and was read as Windows-1252; --encoding names another.")
            decoder = codecs.getincrementaldecoder(stated := "cp1252")()
            text = decoder.decode(chunk)
        line, only_ascii = line + text.count("\n"), only_ascii and text.isascii()
        yield text


def _guessed(data: bytes, among: list[str]) -> str | None:
    found = charset_normalizer.from_bytes(data, cp_isolation=among).best()
    return found.encoding if found else None


def check_archive(path: Path, format_name: str) -> None:
    """Refuse a file that is no zip archive, or that unpacks past the limit."""
    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    except zipfile.BadZipFile:
        raise InputError(
            f"It is not a whole {format_name} file; save it again, without a password."
        ) from None


def parse_yaml(text: str) -> object:
    """Parse YAML with every value kept as text, so that a tag `no` stays "no"."""
    import yaml

    try:
        if sum(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)) > _MOST_ALIASES:
            raise InputError(f"It has more than {_MOST_ALIASES} aliases; write their values out.")
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"It is not valid YAML ({quote(str(error))}); correct it.") from None
