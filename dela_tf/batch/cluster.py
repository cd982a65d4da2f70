"""Runs a job's shards on a Dask cluster, which places the work and replaces workers that die."""

import functools
import hashlib
import pickle
from collections.abc import Sequence

from dela_tf.batch.shards import Job, Outcome, Shard
from dela_tf.lite import Tagger
from dela_tf.support.errors import InputError, without_secrets

_SECONDS_TO_CONNECT = 15


def on_cluster(address: str, job: Job, shards: Sequence[Shard]) -> list[Outcome]:
    """Tag shards on the cluster whose scheduler listens at `address`. No cluster is started."""
    from distributed import Client, KilledWorker

    if not shards:
        return []
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {without_secrets(address)}; start one with `dask "
            "scheduler`, and give the address that it prints."
        ) from None
    with client:
        content = pickle.dumps(job)
        shared = client.submit(bytes, content, key=f"job-{hashlib.sha256(content).hexdigest()}")

        def outcomes(together: Sequence[Shard]) -> list[Outcome | None]:
            """Return None for each shard that Dask gave up on, after a few workers died."""
            pending = [client.submit(_tag, shared, *shard, pure=False) for shard in together]
            return [
                None if isinstance(f.exception(), KilledWorker) else f.result() for f in pending
            ]

        # Dask blames a worker's death on every shard that it held, so each gets a try by itself.
        return [
            outcome or outcomes([shard])[0] or _killed_its_workers(shard)
            for shard, outcome in zip(shards, outcomes(shards), strict=True)
        ]


def _killed_its_workers(shard: Shard) -> Outcome:
    return Outcome(
        fault=OSError(
            f"Every worker that took {without_secrets(shard.place)} died; split that file, or give "
            "the workers more memory."
        )
    )


def _tag(pickled_job: bytes, place: str, stamp: str, output: str) -> Outcome:
    return _unpickled(pickled_job)(Shard(place, stamp, output))


@functools.lru_cache(1)
def _unpickled(pickled_job: bytes) -> Job:
    """Return the job, whose model a worker then loads once for all its shards."""
    job: Job = pickle.loads(pickled_job)
    if isinstance(job.model, Tagger):
        job.model.file.threads = 1  # The cluster runs one shard on each core.
    return job
