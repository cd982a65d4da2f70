"""Tags each shard into a file of its own, so that a rerun can skip what is done.

Beside the outputs, `_done/job.json` says which model and flags made them. A shard's own record in
`_done/` is written after its output, and holds the stamp that the shard had.
"""

import glob
import hashlib
import re
import uuid
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypedDict, cast

from dela_tf.batch.tagging import Tagging, Totals
from dela_tf.data import Stream, read
from dela_tf.data.formats import sources
from dela_tf.data.formats.text import COMPRESSIONS
from dela_tf.data.writers import write_predictions
from dela_tf.run.predictor import Predictor
from dela_tf.support import remote
from dela_tf.support.errors import (
    DataNotice,
    InputError,
    NoRowsError,
    listing,
    notify,
    without_secrets,
)
from dela_tf.support.files import read_json, to_json, url_of, with_origins

_JOB = "_done/job.json"


class Shard(NamedTuple):
    """A file's `place` and `stamp`, and the name of its `output` within the folder."""

    place: str
    stamp: str
    output: str

    @property
    def record(self) -> str:
        """The name of the file that says that it is done."""
        return f"_done/{self.output}.json"


class _Done(TypedDict):
    """The record of a shard that was tagged while it had this `stamp`."""

    stamp: str
    rows: int
    far: int


@dataclass(frozen=True)
class Outcome:
    """What a worker reports of a shard. A fault in one shard does not stop the others."""

    notices: list[str] = field(default_factory=list)
    fault: Exception | None = None


@dataclass(frozen=True)
class Job:
    """All that a worker needs. `out` is an absolute path or a URL."""

    model: Predictor
    tagging: Tagging
    reading: Mapping[str, object]
    out: str

    def __call__(self, shard: Shard) -> Outcome:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataNotice)
            try:
                totals = self._tag(shard)
                _write(
                    remote.joined(self.out, shard.record), {"stamp": shard.stamp, **vars(totals)}
                )
            except (InputError, OSError) as error:
                return Outcome(fault=error)
        return Outcome([str(each.message) for each in caught if each.category is DataNotice])

    def _tag(self, shard: Shard) -> Totals:
        totals, tagging = Totals(), replace(self.tagging, counts_far=self.model.knows_usual_rows)
        with remote.borrowed(shard.place) as path:
            reader = Stream if sources.is_streamable(path) else read
            data = reader(path, like=self.model.schema, with_labels=False, **self.reading)  # type: ignore[arg-type]
            try:
                parts = tagging.predictions(self.model, data, totals)
                write_predictions(remote.joined(self.out, shard.output), parts)
            except NoRowsError:
                remote.remove(remote.joined(self.out, shard.output))
                notify(with_origins(f"{path} has no rows, and gets no output."))
        return totals


def shards_in(place: str, suffix: str) -> list[Shard]:
    """List a folder's shards, or a lone file. Names that begin with `.` or `_` are skipped."""
    shards = []
    for name, stamp in sorted(remote.listing(place).items()):
        if not re.search(r"(^|/)[._]", name):
            own = PurePosixPath(name or PurePosixPath(without_secrets(place)).name)
            sources.format_of(Path(own))
            own = own.with_suffix("") if own.suffix.lower() in COMPRESSIONS else own
            source = remote.joined(place, name) if name else place
            if " " not in stamp:  # A size alone cannot show that a file is as it was.
                stamp += f" {uuid.uuid4()}"
            shards.append(Shard(source, stamp, str(own.with_suffix(suffix))))
    if not shards:
        raise InputError(f"{place} does not exist, or holds no files; check the name.")
    if len({shard.output for shard in shards}) < len(shards):
        raise InputError(f"Some files in {place} differ only in their extension; keep one of each.")
    return shards


def tag_shards(
    job: Job,
    shards: Sequence[Shard],
    identity: str,
    run: Callable[[Job, Sequence[Shard]], Iterable[Outcome]] = map,
) -> tuple[Totals, int]:
    """`run` the shards that are not done. Return the totals of all, and how many were skipped.

    `identity` stands for the model's weights.
    """
    flags = {**asdict(job.tagging), "counts_far": None, "suffix": Path(shards[0].output).suffix}
    settings = [identity, job.model.decision.to_dict(), flags, job.reading]
    _claim(job.out, hashlib.sha256(to_json(settings, sort_keys=True).encode()).hexdigest(), shards)
    done = _done(job.out, shards)
    outcomes = list(run(job, [shard for shard in shards if shard not in done]))
    for notice in {re.sub(r"\d+", "", n)[:30]: n for o in outcomes for n in o.notices}.values():
        notify(notice)
    if faults := [outcome.fault for outcome in outcomes if outcome.fault]:
        kind = InputError if isinstance(faults[0], InputError) else OSError
        raise kind(
            f"{len(faults):,} of the {len(shards):,} shards failed; run the command again to tag "
            f"only those. The first: {faults[0]}"
        )
    if len(found := _done(job.out, shards)) < len(shards):
        raise InputError(
            f"The workers do not see the {job.out} of this machine; give a URL as --out."
        )
    for shard in () if url_of(job.out) else shards:  # A worker that was killed leaves these.
        output = Path(job.out, shard.output)
        for leftover in output.parent.glob(f".{glob.escape(output.name)}.*.partial"):
            leftover.unlink()
    records = found.values()
    return Totals(sum(r["rows"] for r in records), sum(r["far"] for r in records)), len(done)


def _claim(out: str, digest: str, shards: Sequence[Shard]) -> None:
    """Refuse a folder whose outputs would be mixed with others, or overwrite any."""
    present = remote.listing(out)
    others = [name for name in present if not re.search(r"(^|/)[._]", name)]
    if _JOB in present and others:
        if _read(remote.joined(out, _JOB))["job"] != digest:
            raise InputError(
                f"{out} holds the tags of another model, or other flags; name a new folder."
            )
        if stale := sorted(set(others) - {shard.output for shard in shards}):
            notify(f"{listing(stale)} in {out} belong to none of these shards, and are left there.")
    elif others:
        raise InputError(f"{out} holds other files, or is a file; name a new or an empty folder.")
    else:
        _write(remote.joined(out, _JOB), {"format_version": 1, "job": digest})


def _done(out: str, shards: Sequence[Shard]) -> dict[Shard, _Done]:
    present = remote.listing(out)
    recorded = (shard for shard in shards if shard.record in present)
    records = {shard: cast(_Done, _read(remote.joined(out, shard.record))) for shard in recorded}
    return {
        shard: record
        for shard, record in records.items()
        if record["stamp"] == shard.stamp and (shard.output in present or not record["rows"])
    }


def _read(place: str) -> Mapping[str, object]:
    with remote.borrowed(place) as path:
        return read_json(path)


def _write(place: str, value: object) -> None:
    with remote.written(place) as staged:
        staged.write_text(to_json(value), encoding="utf-8")
