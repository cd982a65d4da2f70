"""A picture as the pixels that a network takes."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import ExifTags, Image

from dela_tf.data.tables.pictures import Picture, plain_colours
from dela_tf.support.errors import InputError, quote

PADDING = -1  # It fills short rows of token ids, and all pixels of a picture that is missing.
_PIXELS_A_STRIP = 1_000_000
_TURNS = {  # What makes a picture upright, by its EXIF orientation.
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def fitted_pixels(picture: Picture, size: Sequence[int], eight_bits: bool) -> np.ndarray:
    """Squeeze a picture to float32 (*size, 3), on white if it is transparent.

    Nothing is cropped, since what a label refers to may lie at the edge. With `eight_bits` the
    values are rounded after each step, which some networks were trained on and are sensitive to.
    """
    if picture.source is None:
        return np.full((*size, 3), PADDING, np.float32)
    try:
        with picture.opened() as image:
            strips = _upright_strips(image)
            narrow = np.concatenate([_narrowed(strip, size[1], eight_bits) for strip in strips])
    except InputError as error:
        raise InputError(f"The picture {quote(picture)} {error}; mend it.") from None
    return _resized(narrow, size[1], size[0]).astype(np.float32).clip(0, 255)


def _upright_strips(image: Image.Image) -> Iterator[Image.Image]:
    """Yield the upright picture from the top, a few rows at a time, so that it is never copied."""
    image.load()  # Some formats turn themselves upright here.
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    is_sideways, turn = orientation in (5, 6, 7, 8), _TURNS.get(orientation or 1)
    length, breadth = image.size if is_sideways else image.size[::-1]
    starts = range(0, length, step := max(1, _PIXELS_A_STRIP // breadth))
    for start in reversed(starts) if orientation in (3, 4, 7, 8) else starts:
        end = min(length, start + step)
        strip = image.crop((start, 0, end, breadth) if is_sideways else (0, start, breadth, end))
        yield plain_colours(strip if turn is None else strip.transpose(turn))


def _narrowed(strip: Image.Image, width: int, eight_bits: bool) -> np.ndarray:
    pixels = np.asarray(strip)
    if pixels.shape[-1] == 4:
        opacity = pixels[..., 3:] / np.float32(255)
        pixels = pixels[..., :3] * opacity + 255 * (1 - opacity)
    pixels = pixels.round().astype(np.uint8) if eight_bits else pixels.astype(np.float32)
    return _resized(pixels, width, len(pixels))


def _resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize (rows, columns, 3) values, which stay uint8 or float32."""
    planes = [pixels] if pixels.dtype == np.uint8 else np.moveaxis(pixels, -1, 0)
    size, bicubic = (width, height), Image.Resampling.BICUBIC
    return np.dstack([np.asarray(Image.fromarray(plane).resize(size, bicubic)) for plane in planes])
