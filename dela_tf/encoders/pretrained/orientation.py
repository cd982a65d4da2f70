"""Finds a picture's orientation inside a graph, wherever Pillow would find it."""

from collections.abc import Sequence

import tensorflow as tf

_ORIENTATION, _SHORT, _LONG, _ENTRY_BYTES = 0x0112, 3, 4, 12
_EXIF, _JPEG_XMP = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
_PNG_EXIF, _PNG_XMP = b"Raw profile type exif\0", b"XML:com.adobe.xmp\0"
_APP1, _START_OF_SCAN = 0xE1, 0xDA
_MOST_PACKED_BYTES = 2**16  # They may unpack to a thousand times as many.


def jpeg_orientation(content: tf.Tensor) -> tf.Tensor:
    """Return EXIF's number for the orientation, from the segments before a JPEG's pixels."""

    def goes_on(at: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
        is_scan = _part(content, at, 2) == bytes([0xFF, _START_OF_SCAN])
        return (at + 4 <= tf.strings.length(content)) & ~is_scan

    def step(at: tf.Tensor, exif: tf.Tensor, xmp: tf.Tensor) -> tuple[tf.Tensor, ...]:
        head = _bytes(_part(content, at, 4))
        is_segment = (head[0] == 0xFF) & (head[1] != 0xFF) & (head[1] != 0)
        size = head[2] * 256 + head[3]
        body = _part(content, at + 4, tf.where(is_segment & (head[1] == _APP1), size - 2, 0))
        return (
            at + tf.where(is_segment, 2 + size, 1),
            tf.where(_starts(body, _EXIF) & (exif == b""), body, exif),
            tf.where(_starts(body, _JPEG_XMP), body, xmp),
        )

    _, exif, xmp = _walk(goes_on, step, 2, 2)
    return _stated(_bytes(exif), xmp)


def png_orientation(content: tf.Tensor) -> tf.Tensor:
    """Return EXIF's number for the orientation, from any of a PNG's chunks."""

    def goes_on(at: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
        return (at + 8 <= tf.strings.length(content)) & (_part(content, at + 4, 4) != b"IEND")

    def step(at: tf.Tensor, *found: tf.Tensor) -> tuple[tf.Tensor, ...]:
        size = _read(_bytes(_part(content, at, 4)), tf.constant(0), 4, tf.constant(False))
        size, kind = tf.minimum(size, tf.strings.length(content)), _part(content, at + 4, 4)
        is_text = tf.reduce_any(kind == tf.constant([b"tEXt", b"zTXt", b"iTXt"]))
        body = _part(content, at + 8, tf.where(is_text | (kind == b"eXIf"), size, 0))
        wanted = (kind == b"eXIf", _starts(body, _PNG_EXIF), _starts(body, _PNG_XMP))
        kept = (tf.where(w, kind + body, old) for w, old in zip(wanted, found, strict=True))
        return at + size + 12, *kept

    _, exif, profile, xmp = _walk(goes_on, step, 8, 3)
    digits = tf.strings.regex_replace(_text(profile), r"^(?:[^\n]*\n){3}|\s", "")
    codes = _bytes(tf.strings.lower(digits))
    nibbles = tf.where(codes >= ord("a"), codes - ord("a") + 10, codes - ord("0"))
    decoded = 16 * nibbles[:-1:2] + nibbles[1::2]
    return _stated(tf.cond(exif == b"", lambda: decoded, lambda: _bytes(exif)[4:]), _text(xmp))


def _walk(goes_on: object, step: object, start: int, texts: int) -> Sequence[tf.Tensor]:
    first = [tf.constant(start), *[tf.constant(b"")] * texts]
    return tf.while_loop(goes_on, step, first, [tf.TensorShape(())] * len(first))


def _text(chunk: tf.Tensor) -> tf.Tensor:
    """Return the text of a PNG chunk, which is given as its kind and its body."""
    kind, rest = _part(chunk, 0, 4), _after(chunk, b"\0")
    is_packed = (kind == b"zTXt") | ((kind == b"iTXt") & _starts(rest, b"\1"))
    after_languages = _after(_after(_part(rest, 2), b"\0"), b"\0")
    text = tf.where(kind == b"iTXt", after_languages, _part(rest, tf.where(is_packed, 1, 0)))
    return tf.cond(
        is_packed & (tf.strings.length(text) <= _MOST_PACKED_BYTES),
        lambda: tf.io.decode_compressed(text, "ZLIB"),
        lambda: text,
    )


def _stated(exif: tf.Tensor, xmp: tf.Tensor) -> tf.Tensor:
    """Read the first directory of EXIF's bytes, which is not the thumbnail's, and else the XMP."""
    for _ in range(2):
        has_prefix = tf.reduce_all(tf.pad(exif, [[0, 6]])[:6] == list(_EXIF))
        exif = exif[tf.where(has_prefix, 6, 0) :]
    little = tf.pad(exif, [[0, 1]])[0] == ord("I")
    directory = _read(exif, tf.constant(4), 4, little)
    entries = directory + 2 + _ENTRY_BYTES * tf.range(_read(exif, directory, 2, little))
    entries = tf.boolean_mask(entries, _read(exif, entries, 2, little) == _ORIENTATION)
    kinds, (short, long) = (
        _read(exif, entries + 2, 2, little),
        (_read(exif, entries + 8, size, little) for size in (2, 4)),
    )
    values = tf.where(kinds == _SHORT, short, tf.where(kinds == _LONG, long, 0))
    digits = (_part(_after(xmp, b"tiff:Orientation" + mark), 0, 1) for mark in (b'="', b">"))
    in_xmp = _bytes(tf.strings.join([*digits, b"0"]))[:1] - ord("0")
    return tf.concat([in_xmp, values], 0)[-1]


def _read(data: tf.Tensor, at: tf.Tensor, size: int, little: tf.Tensor) -> tf.Tensor:
    """Read whole numbers of `size` bytes, up to 2**30. Whatever lies past the end is 0."""
    places = tf.minimum(at[..., None] + tf.range(size), tf.size(data))
    powers = tf.constant([256**n for n in range(size)], tf.int64)
    digits = tf.cast(tf.gather(tf.pad(data, [[0, 1]]), places), tf.int64)
    total = tf.reduce_sum(digits * tf.where(little, powers, powers[::-1]), axis=-1)
    return tf.cast(tf.minimum(total, 2**30), tf.int32)


def _bytes(text: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.io.decode_raw(text, tf.uint8), tf.int32)


def _part(text: tf.Tensor, at: tf.Tensor | int, size: tf.Tensor | int = 2**30) -> tf.Tensor:
    return tf.strings.substr(text, tf.minimum(at, tf.strings.length(text)), tf.maximum(size, 0))


def _starts(text: tf.Tensor, prefix: bytes) -> tf.Tensor:
    return _part(text, 0, len(prefix)) == prefix


def _after(text: tf.Tensor, mark: bytes) -> tf.Tensor:
    """Return what follows the first `mark`, or "" if there is none."""
    pieces = tf.raw_ops.StringSplitV2(input=[text], sep=mark, maxsplit=1).values
    return tf.concat([pieces, [b"", b""]], 0)[1]
