"""Writes a SavedModel, checks it, only then gives it a version, and says what changed."""

import errno
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dela_tf.data.label_map import LabelMap
from dela_tf.lite.file import FORMAT_VERSION
from dela_tf.serving import requests, signatures
from dela_tf.serving.requests import write_warmup
from dela_tf.serving.servable import Exportable, Servable
from dela_tf.serving.verification import verify, version_folders, write_checks
from dela_tf.support import checks
from dela_tf.support.errors import InputError, listing, notify
from dela_tf.support.files import PathLike, read_json, staged_folder, write_json

METADATA_FILE = Path("assets.extra", "metadata.json")
REQUEST_FILE = Path("assets.extra", "request.json")
_WARMUP_BATCHES = (1, 8)


class Change(NamedTuple):
    """One sentence, and whether a client that worked before may now be wrong."""

    sentence: str
    breaks_clients: bool


def changes(older: Path, newer: Path, renaming: LabelMap | None = None) -> list[Change]:
    """Compare two files of metadata. An `older` one that cannot be read shows no change."""
    try:
        before, after = read_json(older), read_json(newer)
        was = {name: place for place, name in enumerate(before["labels"])}
        old_inputs, new_inputs = before["inputs"], after["inputs"]
    except (OSError, ValueError, KeyError, TypeError):
        return []
    now = {name: place for place, name in enumerate(after["labels"])}
    goes_to = {name: renaming(name) if renaming else name for name in was}
    moves = [(old, new) for old, new in goes_to.items() if old != new and new in now]
    shared = Counter(goes_to.values())
    # A renamed label is compared with what it was, and a merged one with its first.
    was = {goes_to[name] if goes_to[name] in now else name: k for name, k in reversed(was.items())}
    kept = [name for name in now if name in was]
    cuts = [
        (name, before["thresholds"][was[name]], after["thresholds"][now[name]]) for name in kept
    ]
    altered = [name for name, spec in old_inputs.items() if new_inputs.get(name, spec) != spec]
    if not altered and before.get("feature_names") != after.get("feature_names"):
        altered = list(old_inputs.keys() & new_inputs.keys())
    gone_outputs = ["review"] * ("review_thresholds" in before and "review_thresholds" not in after)
    found = (
        ("Labels that are gone", sorted(was.keys() - now.keys(), key=was.__getitem__), True),
        ("Renamed labels", [f"{old} -> {new}" for old, new in moves if shared[new] == 1], True),
        ("Merged labels", [f"{old} -> {new}" for old, new in moves if shared[new] > 1], True),
        ("Labels that moved to another score column", [n for n in kept if was[n] != now[n]], True),
        ("Inputs that are gone", [name for name in old_inputs if name not in new_inputs], True),
        (
            "New inputs that a request must hold",
            [n for n in new_inputs if n not in old_inputs],
            True,
        ),
        ("Inputs of another type, shape or meaning", altered, True),
        ("Outputs that are gone", gone_outputs, True),
        ("New labels", [name for name in now if name not in was], False),
        (
            "Labels with another threshold",
            [name for name, a, b in cuts if abs(a - b) > 1e-6],
            False,
        ),
    )
    return [
        Change(f"{what} ({len(names)}): {listing(names)}.", breaks)
        for what, names, breaks in found
        if names
    ]


def export_saved_model(
    source: Exportable,
    base: PathLike,
    *,
    top_k: int = 5,
    label_names: Sequence[str] | None = None,
    threshold: float | Sequence[float] | None = None,
) -> Path:
    """Publish the next version under `base`, for TF Serving, and return its folder.

    Args:
        source: A fitted `Classifier`, or a built Keras model that gives (rows, labels) scores.
        base: The model's base folder; it gains `1`, `2`, ... Versions are never overwritten.
        top_k: How many labels the `top_k` signature returns.
        label_names, threshold: For a Keras model. By default, numbers and 0.5.

    Raises:
        VerificationError: The export failed its check, and nothing was published.
    """
    servable, base = Servable.of(source, label_names, threshold), Path(base)
    top_k = min(checks.count("top_k", top_k), len(servable.run.schema.label_names))
    if (base / "saved_model.pb").exists():
        raise InputError(f"{base} is itself a SavedModel; export to the folder above it.")
    with staged_folder(base / "next") as staged:
        endpoints = signatures.endpoints(servable, top_k)
        signatures.write_saved_model(staged, endpoints, servable.run.encoder.parts)
        metadata = {"format_version": FORMAT_VERSION, **servable.metadata()}
        write_json(
            staged / METADATA_FILE,
            {**metadata, "signatures": list(endpoints), "checks_shapes": True},
        )
        write_json(staged / REQUEST_FILE, requests.rest_body(servable), indent=None)
        batches = [servable.sample(rows) for rows in _WARMUP_BATCHES]
        write_warmup(staged, ((n, requests.request_for(n, b)) for n in endpoints for b in batches))
        write_checks(staged, servable, endpoints, top_k)
        verify(staged)
        version = publish(staged, base)
    renaming = servable.run.schema.options.renaming
    notice_breaks(f"Version {version.name}", changes_in(version, renaming) or [])
    return version


def notice_breaks(what: str, found: Sequence[Change]) -> None:
    """Give a notice of the changes after which a client may be wrong."""
    if breaking := [change.sentence for change in found if change.breaks_clients]:
        notify(
            f"{what} may break the clients of the one before. {' '.join(breaking)} Training with "
            "--from keeps the inputs, and the score columns unless labels are merged or dropped."
        )


def changes_in(version: Path, renaming: LabelMap | None = None) -> list[Change] | None:
    """Compare a version folder with the one before it. None means that it is the first."""
    earlier = [
        path for path in version_folders(version.parent) if int(path.name) < int(version.name)
    ]
    return (
        changes(earlier[-1] / METADATA_FILE, version / METADATA_FILE, renaming) if earlier else None
    )


def publish(staged: Path, base: Path) -> Path:
    """Rename `staged` to the next number. Of two processes that pick one, the later moves on."""
    while True:
        version = base / str(max((int(path.name) for path in version_folders(base)), default=0) + 1)
        try:
            return staged.rename(version)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                raise
