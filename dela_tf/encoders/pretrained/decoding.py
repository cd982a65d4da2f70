"""Pictures inside a graph: from encoded bytes to the pixels that a network takes."""

from collections.abc import Sequence

import tensorflow as tf

from dela_tf.data.limits import MAX_PIXELS
from dela_tf.encoders.pretrained.networks import PADDING
from dela_tf.encoders.pretrained.orientation import jpeg_orientation, png_orientation


def fitted(pixels: tf.Tensor, size: Sequence[int]) -> tf.Tensor:
    """Squeeze uint8 (height, width, 3 or 4) to float32 (*size, 3), on white if it is transparent.

    Nothing is cropped, since what a label refers to may lie at the edge.
    """
    if pixels.shape[-1] == 4:
        opacity = tf.cast(pixels[..., 3:], tf.float32) / 255
        pixels = tf.cast(pixels[..., :3], tf.float32) * opacity + 255 * (1 - opacity)
    return tf.clip_by_value(tf.image.resize(pixels, size, "bicubic", antialias=True), 0.0, 255.0)


def decoded(contents: tf.Tensor, size: Sequence[int]) -> tf.Tensor:
    """Map JPEG or PNG bytes, (rows,), to pixels (rows, *size, 3). "" is a missing picture."""

    def one(content: tf.Tensor) -> tf.Tensor:
        is_png = tf.strings.substr(content, 0, 4) == b"\x89PNG"
        return tf.cond(
            content == b"",
            lambda: tf.fill((*size, 3), float(PADDING)),
            lambda: tf.cond(is_png, lambda: _png(content, size), lambda: _jpeg(content, size)),
        )

    return tf.map_fn(one, contents, fn_output_signature=tf.TensorSpec((*size, 3), tf.float32))


def _png(content: tf.Tensor, size: Sequence[int]) -> tf.Tensor:
    sides = tf.io.decode_raw(tf.strings.substr(content, 16, 8), tf.int32, little_endian=False)
    with tf.control_dependencies([_within_limit(sides)]):
        pixels = tf.io.decode_png(content, channels=4)
    # TensorFlow gives a picture of fewer than 8 bits the largest such value as its opacity.
    bits = tf.cast(tf.io.decode_raw(tf.strings.substr(content, 24, 1), tf.uint8)[0], tf.int32)
    is_opaque = tf.reduce_all(tf.cast(pixels[..., 3], tf.int32) == 2**bits - 1)
    pixels = tf.where(
        is_opaque & tf.constant([False, False, False, True]), tf.constant(255, tf.uint8), pixels
    )
    return fitted(_upright(pixels, png_orientation(content)), size)


def _jpeg(content: tf.Tensor, size: Sequence[int]) -> tf.Tensor:
    is_jpeg = tf.strings.substr(content, 0, 3) == b"\xff\xd8\xff"
    with tf.control_dependencies([tf.Assert(is_jpeg, ["A picture must be JPEG or PNG bytes."])]):
        sides = tf.image.extract_jpeg_shape(content)[:2]
    with tf.control_dependencies([_within_limit(sides)]):
        pixels = tf.io.decode_jpeg(content, 3, dct_method="INTEGER_ACCURATE")  # As Pillow does.
    return fitted(_upright(pixels, jpeg_orientation(content)), size)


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
