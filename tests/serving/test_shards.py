import json
import os

import pytest

from dela_tf.batch.cluster import on_cluster
from dela_tf.batch.shards import Outcome, Shard

pytestmark = pytest.mark.slow


@pytest.fixture
def shards(messages, tmp_path):
    (folder := tmp_path / "shards" / "day").mkdir(parents=True)
    for part in range(3):
        messages.rows[30 * part : 30 * part + 30].to_csv(folder / f"{part}.csv.gz", index=False)
    (folder / "_SUCCESS").touch()
    return folder


def joined(folder):
    return [
        line
        for path in sorted(folder.glob("day/*.csv"))
        for line in path.read_text().splitlines()[1:]
    ]


def test_a_rerun_does_only_what_failed_or_changed(messages, dela, shards, tmp_path):
    command = ("predict", messages.lite, shards.parent, "--out", out := tmp_path / "out", "--json")
    whole = (shards / "1.csv.gz").read_bytes()
    (shards / "1.csv.gz").write_bytes(whole[:50])
    failed = dela(*command)
    assert failed.code == 2 and "1 of the 3 shards failed" in failed.err and len(joined(out)) == 60
    (shards / "1.csv.gz").write_bytes(whole)
    assert json.loads(dela(*command).out)["skipped"] == 2
    assert joined(out) == dela("predict", messages.lite, messages.file).out.splitlines()[1:]
    messages.rows[:5].to_csv(shards / "0.csv.gz", index=False)
    messages.rows[:0].to_csv(shards / "empty.csv", index=False)
    summary = json.loads(dela(*command).out)
    assert (summary["rows"], summary["skipped"], len(joined(out))) == (65, 2, 65)
    assert "other flags" in dela(*command, "--top-k", 1).err
    assert "holds other files" in dela("predict", messages.lite, messages.file, "--out", shards).err


@pytest.fixture(scope="module")
def scheduler():
    import dask
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    # The worker holds every shard at once, and Dask gives up on all of them at its first death.
    settings = {"allowed-failures": 0, "worker-saturation": "inf"}
    with (
        dask.config.set({f"distributed.scheduler.{k}": v for k, v in settings.items()}),
        LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster,
    ):
        yield cluster.scheduler_address


def test_a_cluster_writes_what_one_process_does(messages, dela, shards, scheduler, tmp_path):
    command = ["predict", messages.lite, shards.parent, "--scores", "--out"]
    dela(*command, tmp_path / "alone")
    assert dela(*command, tmp_path / "dask", "--dask", scheduler).code == 0
    assert joined(tmp_path / "dask") == joined(tmp_path / "alone")
    assert len(joined(tmp_path / "dask")) == 90


def test_a_shard_that_kills_its_workers_fails_alone(scheduler, monkeypatch):
    def tag(job, place, stamp, output):
        return os._exit(1) if place == "poison" else Outcome([place])

    monkeypatch.setattr("dela_tf.batch.cluster._tag", tag)
    places = ("first", "poison", "last")
    first, poison, last = on_cluster(scheduler, None, [Shard(place, "", "") for place in places])
    assert (first, last) == (Outcome(["first"]), Outcome(["last"]))
    assert "Every worker that took poison died" in str(poison.fault)


def test_linked_folders_are_tagged_and_an_emptied_shard_loses_its_output(
    messages, dela, shards, tmp_path
):
    (folder := tmp_path / "all").mkdir()
    (folder / "day").symlink_to(shards)
    command = ("predict", messages.lite, folder, "--out", out := tmp_path / "out")
    assert dela(*command).code == 0 and len(joined(out)) == 90
    messages.rows[:0].to_csv(shards / "0.csv.gz", index=False)
    assert dela(*command).code == 0 and len(joined(out)) == 60
