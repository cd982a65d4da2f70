"""Pictures: finding their columns, checking each one, and its pixels as a person sees them."""

import hashlib
import io
import os
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps, UnidentifiedImageError

from dela_tf.data.limits import MAX_PIXELS, MAX_SIDE
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import as_text, place
from dela_tf.data.tables.columns import IMAGE, Column, is_used
from dela_tf.data.tables.names import is_frame_index, is_named_like_id
from dela_tf.data.tables.picture_files import SUFFIXES, any_exists, located, refuse_merged_folders
from dela_tf.support.errors import InputError, listing, notify, quote
from dela_tf.support.files import PathLike, checksum, url_of
from dela_tf.support.remote import RemoteFile

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
Source = Path | RemoteFile | bytes | np.ndarray | Image.Image

_CHECKED_SIDE = 32  # A JPEG is checked at reduced size, which still reads all of it.
_NAMES_A_PICTURE = re.compile(r"(?i)image|img|photo|pic|file|name")
_ROWS_PER_ROUND, _LISTED_FAULTS = 512, 5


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
        if self.source is None:
            return ""
        if isinstance(self.source, Path | RemoteFile):
            return checksum(self.source if isinstance(self.source, Path) else self.source.path)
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
        with self.opened(least_side) as image:
            return plain_colours(ImageOps.exif_transpose(image))

    @contextmanager
    def opened(self, least_side: int | None = None) -> Iterator[Image.Image]:
        """Give the picture as it is stored, before it is decoded. It raises what `image` does."""
        try:
            file = self.source.path if isinstance(self.source, RemoteFile) else self.source
        except InputError as error:
            raise InputError(f"cannot be fetched ({error})") from None
        try:
            if isinstance(file, np.ndarray | Image.Image):
                image = (
                    file if isinstance(file, Image.Image) else Image.fromarray(_eight_bits(file))
                )
                _check_size(*image.size)
                yield image
                return
            with Image.open(
                file if isinstance(file, Path) else io.BytesIO(file or b""), formats=FORMATS
            ) as opened:
                _check_size(*opened.size)
                opened.draft(None, (least_side, least_side) if least_side else None)
                yield opened
        except InputError:
            raise
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"does not exist (looked for {self.source!s})") from None
        except UnidentifiedImageError:
            raise InputError("is not a JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF picture") from None
        except Image.DecompressionBombError:
            raise InputError(f"is past the limit of {MAX_PIXELS:,} pixels") from None
        except (OSError, SyntaxError, ValueError, EOFError) as error:
            raise InputError(f"is damaged or cannot be opened ({error})") from None


def as_picture(cell: object, root: PathLike) -> Picture:
    """Wrap a path, bytes, an array or a PIL image. A relative path starts at `root`."""
    if isinstance(cell, Picture):
        return cell
    if isinstance(cell, bytes) and cell.lower().endswith(tuple(s.encode() for s in SUFFIXES)):
        cell = os.fsdecode(cell)  # TFRecord stores paths as bytes too.
    if isinstance(cell, Real):  # An id.
        cell = as_text(cell)
    if isinstance(cell, str | os.PathLike) and (name := os.fsdecode(cell).strip()):
        return Picture(located(name, root), name)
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
    if max(width, height) > MAX_SIDE:
        raise InputError(f"has {width} x {height} pixels, past the limit of {MAX_SIDE:,} a side")


def plain_colours(image: Image.Image) -> Image.Image:
    """Convert an image of any mode to RGB, or to RGBA if it has transparency."""
    if image.mode == "F":
        image = Image.fromarray(_eight_bits(np.asarray(image)))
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


def holds_pictures(column: Column) -> bool:
    """Whether the cells are pictures themselves: encoded bytes, arrays or PIL images."""
    return column.cells.dtype == object and any(map(is_picture, column.cells.dropna().head(20)))


def names_pictures(column: Column) -> bool:
    """Whether nearly all of the first filled cells end like the name of a picture file."""
    if pd.api.types.is_numeric_dtype(column.cells.dtype):
        return False
    names = [name for name in map(as_text, column.cells.dropna().head(200)) if name]
    return sum(name.lower().endswith(SUFFIXES) for name in names) > 0.9 * len(names)


def existing_pictures(
    table: Mapping[str, Column], free: list[str], root: PathLike, tries_ids: bool
) -> list[str]:
    """Return those of the `free` columns that name pictures which exist.

    Ids without an extension count only if no column has paths, and if each of the first is found.
    """
    if paths := [
        n for n in free if names_pictures(table[n]) and any_exists(table[n].filled[:20], root)
    ]:
        return paths

    def are_ids(cells: pd.Series) -> bool:
        names = [] if is_frame_index(cells.name) else list(map(as_text, cells[:20].tolist()))
        found = (located(n, root) if 0 < len(n) < 200 and not url_of(n) else n for n in names)
        return len(set(names)) > 2 and all(
            (isinstance(f, RemoteFile) or (isinstance(f, Path) and os.path.isfile(f)))
            and str(f).lower().endswith(SUFFIXES)
            for f in found
        )

    named = (
        name for name in free * tries_ids if is_named_like_id(name) or _NAMES_A_PICTURE.search(name)
    )
    return [name for name in named if are_ids(table[name].cells)][:1]


def missing_pictures(
    table: Mapping[str, Column], kinds: Mapping[str, str], free: list[str]
) -> list[str]:
    """Return the paths that lead nowhere if there is no other input, so that they are asked for."""
    paths = [name for name in free if kinds[name] != IMAGE and names_pictures(table[name])]
    if not any(map(is_used, kinds.values())):
        return paths
    if paths:
        notify(
            f"{listing(paths)} may name pictures, but those files were not found; to use them, "
            "name their folder with --image-root."
        )
    return []


def picture_root(options: ReadOptions) -> PathLike:
    """Return the folder in which relative paths start."""
    return url_of(root := options.image_root or ".") or Path(root).expanduser()


def to_pictures(column: Column, options: ReadOptions) -> np.ndarray:
    """Return a `Picture` per row, after decoding each new one to see that it is whole."""
    cells, root = column.cells.tolist(), picture_root(options)
    pictures = [as_picture(cell, root) for cell in cells]
    refuse_merged_folders((picture.name, picture.source) for picture in pictures)
    new = [row for row, cell in enumerate(cells) if not isinstance(cell, Picture)]
    faults: dict[int, str] = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in range(0, len(new), _ROWS_PER_ROUND):
            rows = new[start : start + _ROWS_PER_ROUND]
            found = pool.map(_fault, [pictures[row] for row in rows])
            faults |= {row: fault for row, fault in zip(rows, found, strict=True) if fault}
    if faults:
        listed = "; ".join(
            f"{place(column.cells, row)}: {quote(pictures[row])} {fault}"
            for row, fault in list(faults.items())[:_LISTED_FAULTS]
        )
        summary = f"{len(faults):,} of the pictures in {column.cells.name!r} cannot be read"
        if not options.skip_bad_images:
            raise InputError(
                f"{summary} ({listed}). Mend them, name their folder with --image-root, or skip "
                "such rows with --skip-bad-images."
            )
        notify(f"{summary}, and their rows are skipped ({listed}).")
    if blank := sum(pictures[row].source is None for row in new):
        notify(
            f"{blank:,} rows have no picture in {column.cells.name!r}, and get no features of it."
        )
    for row in faults:
        pictures[row] = Picture(None, pictures[row].name, skipped=True)
    return np.fromiter(pictures, object, len(pictures))


def skipped_rows(x: object, kinds: Mapping[str, str] | None) -> np.ndarray:
    """Return the positions of the rows with a picture that was skipped."""
    if not isinstance(x, pd.DataFrame):
        return np.zeros(0, int)
    flags = [[p.skipped for p in x[name]] for name, kind in (kinds or {}).items() if kind == IMAGE]
    return np.flatnonzero(np.any(flags, axis=0))


def _fault(picture: Picture) -> str | None:
    try:
        if picture.source is not None:
            with picture.opened(_CHECKED_SIDE) as image:
                image.load()
                plain_colours(image if image.mode == "F" else image.crop((0, 0, 1, 1)))
    except InputError as error:
        return str(error)
    return None
