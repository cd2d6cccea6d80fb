"""Batches on a local Ray: failures, second runs, an existing cluster, and the folders' names."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import shift_trajectory

from roadvggt import open_map
from roadvggt.cli.main import main
from roadvggt.core.settings import FusionSettings, PredictionSettings
from roadvggt.fleet import batch


def run(logs, out, *flags):
    """The rows of a batch's summary, by scene or else by log."""
    try:
        main(["batch", "--log", *map(str, logs), "--out", str(out), "--frames", ":2", *flags])
    except SystemExit as failure:
        assert "failed" in str(failure)
    rows = json.loads((out / batch.SUMMARY).read_text())
    return {(row["scene"] or Path(row["log"]).name): row for row in rows}


def test_a_bad_log_or_a_killed_worker_costs_one_attempt_and_a_second_run_does_the_rest(
    short_log, tmp_path, monkeypatch
):
    logs = [shutil.copytree(short_log, tmp_path / name) for name in ("killed", "good", "bad")]
    (logs[2] / "trajectory.csv").write_text("nothing")
    ordinary = batch._run

    def dies_on_one(job):
        if job.scene == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        return ordinary(job)

    dies_on_one.__module__ = "__main__"  # so that it is sent to the workers by value
    with monkeypatch.context() as patch:
        patch.setattr(batch, "_run", dies_on_one)
        patch.setattr(ordinary, "__qualname__", "sent_by_value")
        first = run([*logs, tmp_path / "missing"], tmp_path / "out")
    assert {name: row["status"] for name, row in first.items()} == {
        "killed": "failed",
        "good": "done",
        "bad": "failed",
        "missing": "failed",
    }
    assert "worker" in first["killed"]["message"]
    assert "trajectory.csv" in first["bad"]["message"]

    made = (tmp_path / "out/good/gaussians.npz").stat().st_mtime_ns
    second = run(logs[:2], tmp_path / "out")
    assert {name: row["status"] for name, row in second.items()} == {"killed": "done", "good": "already done"}
    assert (tmp_path / "out/good/gaussians.npz").stat().st_mtime_ns == made
    agreement = open_map(tmp_path / "out/good").agreement
    assert all(f"{agreement.views_cm} cm between views" in rows["good"]["message"] for rows in (first, second))
    assert open_map(tmp_path / "out/killed").counts["frames"] == 2


def first_x(folder):
    world_from_ego = open_map(folder).survey.trajectory[0]
    return world_from_ego[0][3]


def test_a_second_run_makes_a_map_again_if_its_log_or_its_files_have_changed(own_log, tmp_path):
    job = batch.Job(
        log=own_log,
        scene=own_log.name,
        folder=tmp_path / "map",
        prediction=PredictionSettings(frames=":2"),
        fusion=FusionSettings(),
        sweeps=False,
        overwrite=False,
    )
    assert [job.run().status for _ in range(2)] == ["done", "already done"]
    x_before = first_x(job.folder)
    shift_trajectory(own_log, 2, 0)
    assert job.run().status == "done"
    assert first_x(job.folder) == pytest.approx(x_before + 2, abs=0.02)
    (job.folder / "bev/rgb.tif").unlink()
    assert [job.run().status for _ in range(2)] == ["done", "already done"]


_HEAD = """
import sys
from roadvggt.fleet.batch import cluster
with cluster(None) as ray:
    print(ray.get_runtime_context().gcs_address, flush=True)
    sys.stdin.readline()
    print(len(ray._private.state.jobs()), flush=True)
"""


def test_a_batch_runs_on_a_cluster_that_is_already_there_and_leaves_it_running(short_log, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # this side stays on loopback too
    with subprocess.Popen(
        [sys.executable, "-c", _HEAD], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as head:
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        assert run([short_log], tmp_path, "--address", address)["short"]["status"] == "done"
        job_count, _ = head.communicate("\n")
        assert job_count.split() == ["2"]  # its own and the batch's


def test_a_local_ray_is_on_loopback_and_has_no_reporting_process():
    with batch.cluster(None) as ray:
        assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
        assert "dashboard" not in ray._private.worker._global_node.all_processes


@pytest.mark.parametrize("scenes", [["../../x", "/etc"], ["a", "A"], ["same", "same"]])
def test_scene_names_become_distinct_plain_folders(scenes, tmp_path):
    names = batch._folder_names([batch._Scene(log=tmp_path / str(i), name=scene) for i, scene in enumerate(scenes)])
    assert len({name.lower() for name in names}) == 2
    assert all((tmp_path / name).resolve().parent == tmp_path for name in names)
