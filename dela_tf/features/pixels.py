"""A picture as the pixels that a network takes."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from dela_tf.data.tables.pictures import Picture
from dela_tf.support.errors import InputError, quote

PADDING = -1  # It fills short rows of token ids, and all pixels of a picture that is missing.


def fitted_pixels(picture: Picture, size: Sequence[int], eight_bits: bool) -> np.ndarray:
    """Squeeze a picture to float32 (*size, 3), on white if it is transparent.

    Nothing is cropped, since what a label refers to may lie at the edge. With `eight_bits` the
    values are rounded after each step, which some networks were trained on and are sensitive to.
    """
    if picture.source is None:
        return np.full((*size, 3), PADDING, np.float32)
    try:
        pixels = picture.pixels()
    except InputError as error:
        raise InputError(f"The picture {quote(picture)} {error}; mend it.") from None
    if pixels.shape[-1] == 4:
        opacity = pixels[..., 3:] / np.float32(255)
        pixels = pixels[..., :3] * opacity + 255 * (1 - opacity)

    def resized(values: np.ndarray) -> np.ndarray:
        image = Image.fromarray(values)
        for height in (image.height, size[0]):  # In one call, the order varies with the version.
            image = image.resize((size[1], height), Image.Resampling.BICUBIC)
        return np.asarray(image, np.float32)

    if eight_bits:
        return resized(pixels.round().astype(np.uint8))
    return np.dstack([resized(pixels[..., c].astype(np.float32)) for c in range(3)]).clip(0, 255)
