"""Pictures inside a graph: from encoded bytes to upright pixels, as Pillow would give them."""

from collections.abc import Sequence

import tensorflow as tf

from dela_tf.data.limits import MAX_PIXELS
from dela_tf.features.pixels import PADDING

_ORIENTATION, _SHORT, _LONG, _ENTRY_BYTES = 0x0112, 3, 4, 12
_EXIF, _JPEG_XMP = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
_PNG_EXIF, _PNG_XMP = b"Raw profile type exif\0", b"XML:com.adobe.xmp\0"
_FIXED_ONE = 2**22
_APP1, _START_OF_SCAN = 0xE1, 0xDA
_MOST_PACKED_BYTES = 2**16  # They may unpack to a thousand times as many.


def fitted(pixels: tf.Tensor, size: Sequence[int], eight_bits: bool) -> tf.Tensor:
    """Do as `fitted_pixels` does, to uint8 (height, width, 3 or 4)."""
    if pixels.shape[-1] == 4:
        opacity = tf.cast(pixels[..., 3:], tf.float32) / 255
        pixels = tf.cast(pixels[..., :3], tf.float32) * opacity + 255 * (1 - opacity)
    if not eight_bits:
        return tf.clip_by_value(tf.image.resize(pixels, size, "bicubic", antialias=True), 0, 255)
    pixels = tf.cast(tf.round(pixels), tf.uint8)
    for side in reversed(size):
        pixels = _resampled(tf.transpose(pixels, (1, 0, 2)), side)
    return tf.ensure_shape(tf.cast(pixels, tf.float32), (*size, 3))


def _resampled(pixels: tf.Tensor, count: int) -> tf.Tensor:
    """Resize the first axis of uint8 pixels in Pillow's fixed-point arithmetic, to the bit."""
    length = tf.shape(pixels)[0]
    scale = tf.cast(length, tf.float64) / count
    stretch = tf.maximum(scale, 1)
    centres = tf.expand_dims((tf.range(count, dtype=tf.float64) + 0.5) * scale, 1)
    places = tf.floor(centres - 2 * stretch + 0.5) + tf.range(4 * stretch + 1, dtype=tf.float64)
    x = tf.abs(places - centres + 0.5) / stretch
    cubic = tf.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5)
    places = tf.cast(places, tf.int32)
    cubic *= tf.cast((x < 2) & (places >= 0) & (places < length), tf.float64)
    weights = cubic / tf.reduce_sum(cubic, axis=1, keepdims=True) * _FIXED_ONE
    weights = tf.cast(weights + 0.5 * tf.sign(weights), tf.int32)

    def line(taps: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        values = tf.cast(tf.gather(pixels, tf.clip_by_value(taps[0], 0, length - 1)), tf.int32)
        return tf.reduce_sum(values * tf.reshape(taps[1], (-1, 1, 1)), axis=0)

    sums = tf.map_fn(line, (places, weights), fn_output_signature=tf.int32)
    return tf.cast(tf.clip_by_value((sums + _FIXED_ONE // 2) // _FIXED_ONE, 0, 255), tf.uint8)


def decoded(contents: tf.Tensor, size: Sequence[int], eight_bits: bool) -> tf.Tensor:
    """Map JPEG or PNG bytes, (rows,), to pixels (rows, *size, 3). "" is a missing picture."""

    def fit(pixels: tf.Tensor) -> tf.Tensor:
        return fitted(pixels, size, eight_bits)

    def one(content: tf.Tensor) -> tf.Tensor:
        is_png = tf.strings.substr(content, 0, 4) == b"\x89PNG"
        return tf.cond(
            content == b"",
            lambda: tf.fill((*size, 3), float(PADDING)),
            lambda: tf.cond(is_png, lambda: fit(_png(content)), lambda: fit(_jpeg(content))),
        )

    return tf.map_fn(one, contents, fn_output_signature=tf.TensorSpec((*size, 3), tf.float32))


def _png(content: tf.Tensor) -> tf.Tensor:
    sides = tf.io.decode_raw(tf.strings.substr(content, 16, 8), tf.int32, little_endian=False)
    with tf.control_dependencies([_within_limit(sides)]):
        pixels = tf.io.decode_png(content, channels=4)
    # TensorFlow gives a picture of fewer than 8 bits the largest such value as its opacity.
    bits = tf.cast(tf.io.decode_raw(tf.strings.substr(content, 24, 1), tf.uint8)[0], tf.int32)
    is_opaque = tf.reduce_all(tf.cast(pixels[..., 3], tf.int32) == 2**bits - 1)
    pixels = tf.where(
        is_opaque & tf.constant([False, False, False, True]), tf.constant(255, tf.uint8), pixels
    )
    return _upright(pixels, png_orientation(content))


def _jpeg(content: tf.Tensor) -> tf.Tensor:
    is_jpeg = tf.strings.substr(content, 0, 3) == b"\xff\xd8\xff"
    with tf.control_dependencies([tf.Assert(is_jpeg, ["A picture must be JPEG or PNG bytes."])]):
        sides = tf.image.extract_jpeg_shape(content)[:2]
    with tf.control_dependencies([_within_limit(sides)]):
        pixels = tf.io.decode_jpeg(content, 3, dct_method="INTEGER_ACCURATE")  # As Pillow does.
    return _upright(pixels, jpeg_orientation(content))


def _within_limit(sides: tf.Tensor) -> tf.Operation:
    count = tf.reduce_prod(tf.cast(sides, tf.int64))
    return tf.Assert(count <= MAX_PIXELS, [f"A picture may have at most {MAX_PIXELS:,} pixels."])


def _upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """Turn a picture as EXIF's number for its orientation says."""

    def among(*values: int) -> tf.Tensor:
        return tf.reduce_any(orientation == tf.constant(values))

    turned = tf.cond(among(5, 6, 7, 8), lambda: tf.transpose(pixels, (1, 0, 2)), lambda: pixels)
    axes = tf.boolean_mask([0, 1], [among(3, 4, 7, 8), among(2, 3, 6, 7)])
    return tf.ensure_shape(tf.reverse(turned, axes), (None, None, pixels.shape[-1]))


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
