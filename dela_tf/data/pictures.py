"""One picture, wherever it lies, and its pixels as a person would see them."""

import hashlib
import io
import os
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from dela_tf.data.limits import MAX_PIXELS
from dela_tf.errors import InputError
from dela_tf.files import checksum

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP")
SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp")
Source = Path | bytes | np.ndarray | Image.Image


class Picture:
    """A cell of a picture column. It holds a path or encoded bytes, and decodes them on demand.

    Attributes:
        source: None if the row has no picture.
        name: The path as the table spells it, for messages and reports.
        skipped: Whether the row named a picture that could not be read.
    """

    def __init__(self, source: Source | None, name: str = "", skipped: bool = False) -> None:
        self.source, self.name, self.skipped = source, name, skipped

    def __str__(self) -> str:
        return self.name or ("" if self.source is None else "a picture")

    @cached_property
    def key(self) -> str:
        """A digest of the content, which is "" if there is no picture."""
        if self.source is None or isinstance(self.source, Path):
            return "" if self.source is None else checksum(self.source)
        if isinstance(self.source, bytes):
            return hashlib.sha256(self.source).hexdigest()
        pixels = self.pixels()
        return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()

    def pixels(self) -> np.ndarray:
        """Return the upright picture as uint8, (height, width, 3), or 4 with transparency."""
        return np.asarray(self.image())

    def image(self, least_side: int | None = None) -> Image.Image:
        """Decode to an upright RGB or RGBA image. A JPEG may shrink to `least_side` on the way.

        Raises:
            InputError: The picture cannot be read. The message completes "The picture ...".
        """
        try:
            if isinstance(self.source, np.ndarray):
                return _plain(Image.fromarray(_eight_bits(self.source)))
            if isinstance(self.source, Image.Image):
                return _plain(self.source)
            file = io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source
            with Image.open(file or io.BytesIO(), formats=FORMATS) as opened:
                _check_size(*opened.size)
                opened.draft(None, (least_side, least_side) if least_side else None)
                return _plain(opened)
        except InputError:
            raise
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"does not exist (looked for {self.source!s})") from None
        except UnidentifiedImageError:
            raise InputError("is not a JPEG, PNG, WebP, GIF or BMP picture") from None
        except Image.DecompressionBombError:
            raise InputError(f"is past the limit of {MAX_PIXELS:,} pixels") from None
        except (OSError, SyntaxError, ValueError, EOFError) as error:
            raise InputError(f"is damaged or cannot be opened ({error})") from None


def as_picture(cell: object, root: Path) -> Picture:
    """Wrap a path, bytes, an array or a PIL image. A relative path starts at `root`."""
    if isinstance(cell, Picture):
        return cell
    if isinstance(cell, bytes) and cell.lower().endswith(tuple(s.encode() for s in SUFFIXES)):
        cell = os.fsdecode(cell)  # TFRecord stores paths as bytes too.
    if isinstance(cell, str | os.PathLike) and (name := os.fsdecode(cell).strip()):
        path = root / Path(name).expanduser()
        if "\\" in name and not os.path.exists(path):
            path = root / name.replace("\\", "/")
        return Picture(path.absolute(), name)
    whole = isinstance(cell, np.ndarray | Image.Image) or (isinstance(cell, bytes) and cell)
    return Picture(cell if whole else None)  # type: ignore[arg-type]


def is_picture(cell: object) -> bool:
    """Whether a cell is a picture itself, rather than text that may name one."""
    if isinstance(cell, bytes):
        return cell.startswith((b"\xff\xd8\xff", b"\x89PNG", b"GIF8")) or cell[8:12] == b"WEBP"
    return isinstance(cell, Picture | Image.Image) or (
        isinstance(cell, np.ndarray) and cell.ndim > 1
    )


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"has {width} x {height} pixels, past the limit of {MAX_PIXELS:,}")


def _plain(image: Image.Image) -> Image.Image:
    _check_size(*image.size)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Convert whole numbers up to 255, 16-bit values, or floats from 0 to 1."""
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if not pixels.size or pixels.shape[2:] not in ((), (3,), (4,)) or pixels.ndim < 2:
        raise InputError(f"has the shape {pixels.shape}, and not (height, width, channels)")
    if pixels.dtype == np.uint16:
        return (pixels >> 8).astype(np.uint8)
    top = 1 if pixels.dtype.kind in "fb" else 255
    if not 0 <= pixels.min() <= pixels.max() <= top:
        raise InputError("must hold integers from 0 to 255, or floats from 0 to 1")
    return (pixels * (255 / top)).round().astype(np.uint8)
