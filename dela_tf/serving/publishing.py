"""Writes a SavedModel beside its final place, checks it, and only then gives it a version."""

import errno
from collections.abc import Sequence
from pathlib import Path

from dela_tf import checks
from dela_tf.errors import InputError, notify
from dela_tf.files import PathLike, staged_folder, write_json
from dela_tf.serving import signatures, synthetic
from dela_tf.serving.changes import Change, changes
from dela_tf.serving.servable import Exportable, Servable
from dela_tf.serving.verification import verify, version_folders, write_checks
from dela_tf.serving.warmup import write_warmup

FORMAT_VERSION = 2
METADATA_FILE = Path("assets.extra", "metadata.json")
REQUEST_FILE = Path("assets.extra", "request.json")
_WARMUP_BATCHES = (1, 8)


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
        write_json(staged / REQUEST_FILE, synthetic.rest_body(servable), indent=None)
        batches = [servable.sample(rows) for rows in _WARMUP_BATCHES]
        write_warmup(staged, ((n, synthetic.request_for(n, b)) for n in endpoints for b in batches))
        write_checks(staged, servable, endpoints, top_k)
        verify(staged)
        version = publish(staged, base)
    if breaking := [
        change.sentence for change in changes_in(version) or () if change.breaks_clients
    ]:
        notify(
            f"Version {version.name} may break the clients of the one before. {' '.join(breaking)} "
            "Training with --from keeps the inputs and the score columns."
        )
    return version


def changes_in(version: Path) -> list[Change] | None:
    """Compare a version folder with the one before it. None means that it is the first."""
    earlier = [
        path for path in version_folders(version.parent) if int(path.name) < int(version.name)
    ]
    return changes(earlier[-1] / METADATA_FILE, version / METADATA_FILE) if earlier else None


def publish(staged: Path, base: Path) -> Path:
    """Rename `staged` to the next number. Of two processes that pick one, the later moves on."""
    while True:
        version = base / str(max((int(path.name) for path in version_folders(base)), default=0) + 1)
        try:
            return staged.rename(version)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                raise
