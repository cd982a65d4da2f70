"""The RUN folder on disk, which one process at a time may write. Imports no TensorFlow.

`run.json` names the folder's other files and holds their checksums. Saving writes new files first
and replaces `run.json` last, so a folder always holds either the earlier RUN or the new one.
"""

import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict

from dela_tf.data import Schema
from dela_tf.run import migrations
from dela_tf.run.predictor import Record
from dela_tf.support import remote
from dela_tf.support.errors import InputError, TargetOutOfReachError
from dela_tf.support.files import (
    PathLike,
    check_local,
    check_writable,
    checksum,
    flush,
    read_json,
    staged_folder,
    write_json,
    write_text,
    writing,
)
from dela_tf.support.locks import exclusive

_LOCK_FILE = ".lock"

FORMAT_VERSION = 4
MANIFEST = "run.json"
CHECKPOINT = "checkpoint.npz"
_NEXT_CHECKPOINT = "checkpoint-next.npz"  # Of a training that is to replace a finished RUN.
STAGED_PARTS = "parts"
SEARCH = "search"
_REPLACEABLE = Path(SEARCH, "replaceable.txt")
_PART = re.compile(r"(model|trained|validated|calibrated|encoder\d*)-[0-9a-f]{12}\.\w+")


class Contents(TypedDict):
    """What a run says of itself. `params` are those of the classifier that it is loaded as."""

    params: Mapping[str, object]
    versions: dict[str, str]
    schema: Mapping[str, object]
    decision: Mapping[str, object]
    record: Record


class Part(TypedDict):
    """One of a RUN's files, by its name on disk and its checksum."""

    file: str
    sha256: str


class Manifest(Contents):
    """The contents of `run.json`."""

    format_version: int
    files: dict[str, Part]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder, or refuse at once if another process does. One thread may nest this.

    The system frees the lock of a process that dies. A new folder that stays empty is removed.
    """
    check_local(folder)
    is_new, path = not folder.exists(), folder.resolve() / _LOCK_FILE
    if folder.is_file():
        raise InputError(f"{folder} is a file; a RUN needs a folder.")
    check_writable(folder if is_new else folder / _LOCK_FILE)
    busy = f"Another process is writing the RUN {folder}; wait for it, or choose another folder."
    try:
        with exclusive(path, busy):
            yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def check_target(folder: Path, overwrite: bool, resume: bool | None = None) -> None:
    """Refuse, before any training, a folder that holds a run. It must be `locked`.

    `resume` is None for a command that has no such flag.
    """
    resumable = any(folder.glob("checkpoint*.npz")) or _mark_of(folder / _NEXT_CHECKPOINT).exists()
    if not (overwrite or (resume and resumable)):
        if (folder / MANIFEST).exists():
            may_resume = resumable and resume is not None
            remedy = "add --resume to go on, or --overwrite" if may_resume else "add --overwrite"
            raise InputError(f"{folder} already holds a RUN; choose another, or {remedy}.")
        if resumable:
            remedy = "choose another folder, or add" if resume is None else "add --resume, or"
            raise InputError(f"{folder} holds an unfinished run; {remedy} --overwrite.")


def search_may_replace(folder: Path) -> bool:
    """Say whether the folder holds a search, and no RUN but one that the search may replace."""
    if not (folder / SEARCH / "search.json").is_file():
        return False
    if (folder / _REPLACEABLE).is_file():
        return (folder / _REPLACEABLE).read_text() == _state(folder)
    return migrations.search_may_replace(folder)


def let_search_replace(folder: Path) -> None:
    """Record that the folder's present RUN, if any, is one that its search may replace."""
    write_text(folder / _REPLACEABLE, _state(folder))


def _state(folder: Path) -> str:
    has_checkpoint = (folder / CHECKPOINT).exists()
    return f"{(folder / MANIFEST).exists() and checksum(folder / MANIFEST)} {has_checkpoint}"


def write(folder: PathLike, contents: Contents, write_parts: Callable[[Path], None]) -> None:
    """Save `contents`, and the files that `write_parts` puts into the folder that it is given.

    Files in `folder` that are no part of a RUN are left alone.
    """
    with locked(Path(folder)):
        _write(Path(folder), contents, write_parts)


def _write(folder: Path, contents: Contents, write_parts: Callable[[Path], None]) -> None:
    files: dict[str, Part] = {}
    with writing(folder), staged_folder(folder / STAGED_PARTS) as staged:
        write_parts(staged)
        for part in sorted(staged.iterdir()):
            digest = checksum(part)
            files[part.name] = {"file": f"{part.stem}-{digest[:12]}{part.suffix}", "sha256": digest}
            flush(part)
            part.replace(folder / files[part.name]["file"])
    write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, "files": files, **contents})
    current = {entry["file"] for entry in files.values()}
    for path in folder.iterdir():
        if _PART.fullmatch(path.name) and path.name not in current:
            path.unlink()


def fine_tuning_checkpoint(checkpoint: PathLike) -> Path:
    """Return the checkpoint of a run's second phase, which lies beside that of its first."""
    return Path(checkpoint).with_stem(f"{Path(checkpoint).stem}-fine-tuning")


def damaged(folder: PathLike, what: str) -> InputError:
    """The error for a RUN that is not whole."""
    return InputError(f"The RUN {folder} is damaged ({what}); copy it again, or train it anew.")


def read_manifest(folder: PathLike) -> Manifest:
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
        return Schema.from_dict(migrations.stored_schema(manifest))
    except (KeyError, TypeError):
        raise damaged(folder, f"{MANIFEST} has no schema") from None


def checked_parts(folder: PathLike, manifest: Manifest) -> dict[str, Path]:
    """Return the files that `manifest` names, after checking their checksums."""
    parts = {}
    for name, entry in manifest["files"].items():
        path = parts[name] = Path(folder) / Path(entry["file"]).name
        if not path.is_file() or checksum(path) != entry["sha256"]:
            raise damaged(folder, f"{path.name} is missing, cut short or changed")
    return parts


def remove_leftovers(folder: Path) -> None:
    """Delete what killed processes left half written, in a RUN that no other one writes to."""
    for path in folder.glob(f".*.{'[0-9a-f]' * 12}.partial"):
        if path.is_file():
            path.unlink()
        elif path.name.startswith(f".{STAGED_PARTS}."):
            shutil.rmtree(path)


def holds_finished_run(folder: Path) -> bool:
    """Say whether the folder holds a RUN that no interrupted training may replace."""
    try:
        return not read_manifest(folder)["record"].get("interrupted")
    except (InputError, KeyError):
        return False


def checkpoint_for(folder: Path, resume: bool, in_place: bool) -> Path:
    """Return the file for a training's checkpoints. A RUN keeps its own until it is replaced."""
    pending = folder / _NEXT_CHECKPOINT
    goes_on = resume and not (in_place or pending.exists() or _mark_of(pending).exists())
    return folder / CHECKPOINT if goes_on or not holds_finished_run(folder) else pending


def mark_unfinished(checkpoint: Path) -> None:
    """Let a training resume that was interrupted, perhaps before it wrote this checkpoint."""
    if checkpoint.name == _NEXT_CHECKPOINT:
        _mark_of(checkpoint).touch()


def _mark_of(checkpoint: Path) -> Path:
    return checkpoint.with_suffix(".begun")


@contextmanager
def discarding_if_out_of_reach(checkpoint: Path) -> Iterator[None]:
    """Delete a training's checkpoints if its target fails, so that the folder is free again."""
    try:
        yield
    except TargetOutOfReachError:
        for path in (checkpoint, fine_tuning_checkpoint(checkpoint)):
            path.unlink(missing_ok=True)
        raise


def keep_checkpoint(folder: Path, kept: Path | None) -> None:
    """Make `kept` the checkpoint of a RUN that was just saved, and delete any other."""
    own, pending = folder / CHECKPOINT, folder / _NEXT_CHECKPOINT
    for phase in (Path, fine_tuning_checkpoint):
        if kept != own:
            phase(own).unlink(missing_ok=True)
        if kept == pending and phase(pending).exists():
            phase(pending).replace(phase(own))
        phase(pending).unlink(missing_ok=True)
    _mark_of(pending).unlink(missing_ok=True)


@contextmanager
def opened(folder: PathLike) -> Iterator[tuple[Manifest, dict[str, Path]]]:
    """Give a RUN's manifest and files. A wrong entry that the block meets is reported as damage."""
    with remote.borrowed(folder, is_model=True) as path:
        manifest = read_manifest(path)
        try:
            yield manifest, checked_parts(path, manifest)
        except (KeyError, TypeError) as error:
            raise damaged(folder, f"{MANIFEST} is wrong at {error}") from error
