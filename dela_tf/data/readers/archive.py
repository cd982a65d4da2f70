"""The size check for formats that are zip archives."""

import zipfile
from pathlib import Path

from dela_tf.data import limits
from dela_tf.errors import InputError


def check_archive(path: Path, format_name: str) -> None:
    """Refuse a file that is no zip archive, or that unpacks past the limit."""
    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    except zipfile.BadZipFile:
        raise InputError(
            f"It is not a whole {format_name} file; save it again, without a password."
        ) from None
