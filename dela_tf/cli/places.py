"""Settles the paths and URLs that a command is given, and guards the files that it will write."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path

from dela_tf.support import outputs, remote
from dela_tf.support.files import PathLike, as_local, check_local, checksum

_MODELS = ("run", "run_a", "run_b", "earlier", "path")  # The arguments that name a model to read.
_GUARD_THEMSELVES = ("train", "tune", "calibrate", "demo", "label")
_OUTPUTS = ("out", "to")
_RESULT_FILES = ("results.json", "results.csv", "results.md", "results.tex", "sensitivity.png")
Values = Mapping[str, object]


def is_shard_folder(out: str, on_cluster: object) -> bool:
    """Say whether the `--out` of `predict` is a folder, with an output for each shard."""
    return bool(on_cluster) or out.endswith("/") or not Path(out).suffix


def tflite_file(to: Path, format_name: object) -> Path | None:
    """Return the TFLite file that `export` will write, if it writes one."""
    if to.suffix == ".tflite":
        return None if format_name == "savedmodel" else to
    return to / "model.tflite" if format_name == "tflite" else None


def _written_files(command: str, values: Values) -> list[PathLike]:
    """Return the files that a command replaces. A folder of shards guards itself."""
    place = next((values[name] for name in _OUTPUTS if values.get(name)), None)
    if not isinstance(place, str | Path) or command in _GUARD_THEMSELVES:
        return []
    if values.get("dry_run"):
        return []
    if command == "benchmark":
        return [Path(place, name) for name in _RESULT_FILES]
    if command == "export":
        file = tflite_file(Path(place), values["format_name"])
        return [file, f"{file}.json"] if file else []
    if isinstance(data := values.get("data"), str):
        outputs.check_outside(place, data)
    return [] if command == "predict" and is_shard_folder(str(place), values["dask"]) else [place]


def _named_places(values: Values) -> Iterator[PathLike]:
    """Yield every argument that could name a file to read."""
    for name, value in values.items():
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, str | Path) and name not in _OUTPUTS and "\0" not in str(each):
                yield each


def with_settled_places(command: Callable[..., None]) -> Callable[..., None]:
    """Fetch a model's URL, expand a `~` that a shell has left, and apply the rule for outputs."""

    @functools.wraps(command)
    def wrapper(**values: object) -> None:
        named = list(_named_places(values))
        for name, place in values.items():
            if isinstance(place, Path):
                if name not in _MODELS:
                    check_local(place)
                values[name] = remote.local(place, is_model=True)
            elif isinstance(place, str) and name in (*_OUTPUTS, "data"):
                values[name] = os.path.expanduser(as_local(place))
        files, origin = _written_files(command.__name__, values), ""
        if command.__name__ == "export" and isinstance(run := values["run"], Path):
            origin = (
                checksum(own)
                if (own := run / "run.json" if run.is_dir() else run).is_file()
                else ""
            )
        guard = outputs.replacing(files, named, bool(values.get("overwrite")), origin)
        with guard if files else nullcontext():
            command(**values)

    return wrapper
