"""The RUN folder on disk. Imports no TensorFlow.

`run.json` names the folder's other files and holds their checksums. Saving writes new files first
and replaces `run.json` last, so a folder always holds either the earlier RUN or the new one.
"""

import hashlib
import re
from pathlib import Path
from typing import Any

from dela_tf.data import Schema
from dela_tf.errors import InputError
from dela_tf.files import PathLike, atomic_file, check_writable, read_json, write_json

FORMAT_VERSION = 1
MANIFEST = "run.json"
CHECKPOINT = "checkpoint.npz"
_PART = re.compile(r"(model|encoder)-[0-9a-f]{12}\.(keras|json)")


def check_target(folder: Path, overwrite: bool, resume: bool = False) -> None:
    """Refuse, before any training, a folder that cannot be written or that holds a run."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; a RUN needs a folder.")
    resumable = (folder / CHECKPOINT).exists()
    if not (overwrite or (resume and resumable)):
        if (folder / MANIFEST).exists():
            remedy = "add --resume to go on, or --overwrite" if resumable else "add --overwrite"
            raise InputError(f"{folder} already holds a RUN; choose another, or {remedy}.")
        if resumable:
            raise InputError(f"{folder} holds an unfinished run; add --resume, or --overwrite.")
    check_writable(folder / MANIFEST if folder.exists() else folder)


def write(folder: PathLike, manifest: dict[str, Any], parts: dict[str, bytes]) -> None:
    """Save `manifest` and `parts`, such as {"model.keras": ...}. Other files are left alone."""
    folder, files = Path(folder), {}
    check_target(folder, overwrite=True)
    for name, content in parts.items():
        checksum = hashlib.sha256(content).hexdigest()
        file = name.replace(".", f"-{checksum[:12]}.")
        with atomic_file(folder / file) as staged:
            staged.write_bytes(content)
        files[name] = {"file": file, "sha256": checksum}
    write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, "files": files, **manifest})
    current = {entry["file"] for entry in files.values()}
    for path in folder.iterdir():
        if _PART.fullmatch(path.name) and path.name not in current:
            path.unlink()


def damaged(folder: PathLike, what: str) -> InputError:
    """The error for a RUN that is not whole."""
    return InputError(f"The RUN {folder} is damaged ({what}); copy it again, or train it anew.")


def read_manifest(folder: PathLike) -> dict[str, Any]:
    """The contents of `run.json`."""
    path = Path(folder) / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a RUN: it has no {MANIFEST}; `dela train` makes one.")
    try:
        manifest = read_json(path)
        newer = manifest["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise damaged(folder, f"{MANIFEST} cannot be read") from None
    if newer:
        raise InputError(
            f"The RUN {folder} has format {manifest['format_version']}, and this version reads up "
            f"to {FORMAT_VERSION}; upgrade dela_tf."
        )
    return manifest


def read_schema(folder: PathLike) -> Schema:
    """What is needed to read data for this RUN."""
    manifest = read_manifest(folder)
    try:
        return Schema.from_dict(manifest["schema"])
    except (KeyError, TypeError):
        raise damaged(folder, f"{MANIFEST} has no schema") from None


def read_parts(folder: PathLike, manifest: dict[str, Any]) -> dict[str, bytes]:
    """The files that `manifest` names, checked."""
    parts = {}
    for name, entry in manifest["files"].items():
        path = Path(folder) / Path(entry["file"]).name
        parts[name] = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(parts[name]).hexdigest() != entry["sha256"]:
            raise damaged(folder, f"{path.name} is missing, cut short or changed")
    return parts
