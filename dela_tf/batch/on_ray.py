"""Runs a job's shards on Ray Data, which places the workers and replaces any that die."""

import logging
import os
import pickle
from collections.abc import Sequence

from dela_tf.batch.shards import Job, Outcome, Shard
from dela_tf.errors import InputError
from dela_tf.lite import Tagger

LOCAL = "local"


class _Worker:
    """Holds one predictor for all the shards that it is given."""

    def __init__(self, job: object) -> None:
        import ray

        self._job: Job = pickle.loads(ray.get(job))  # type: ignore[call-overload]
        if isinstance(model := self._job.model, Tagger):
            model.file.threads = 1  # Each core has a worker.

    def __call__(self, row: dict[str, str]) -> dict[str, bytes]:
        return {"outcome": pickle.dumps(self._job(Shard(**row)))}


def on_ray(address: str, job: Job, shards: Sequence[Shard]) -> list[Outcome]:
    """Tag shards on the cluster at `address`, or on one that is started on loopback."""
    if address.startswith("ray://"):
        raise InputError("Ray Data does not run through a Ray client; give the head's HOST:PORT.")
    if not shards:
        return []
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    own = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"} if address == LOCAL else {}
    if own:  # Despite its name, this keeps every port on loopback on any system.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import ray.data

    ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)  # type: ignore[arg-type]
    try:
        logging.disable(logging.WARNING)  # Ray Data sets its own level anew for each dataset.
        ray.data.DataContext.get_current().enable_progress_bars = False
        workers = max(1, min(len(shards), int(ray.cluster_resources().get("CPU", 1))))
        rows = ray.data.from_items([s._asdict() for s in shards], override_num_blocks=len(shards))
        outcomes = rows.map(
            _Worker,
            fn_constructor_args=(ray.put(pickle.dumps(job)),),
            compute=ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=1),
            num_cpus=1,
        )
        return [pickle.loads(row["outcome"]) for row in outcomes.iter_rows()]
    finally:
        ray.shutdown()
        logging.disable(logging.NOTSET)
