"""A map of a release that took milliseconds for seconds keeps its photos, and its annotations follow their paint."""

import json

import numpy as np
from support import shift_trajectory

from roadvggt import Workspace, open_log, reconstruct

PLACE = np.array([[8.0, 1.0, 0.3]])


def write_in_milliseconds(log):
    for path in list(log.glob("*/*/0*")):
        path.rename(path.with_stem(f"{1000 * float(path.stem):.0f}"))
    path = log / "trajectory.csv"
    rows = np.loadtxt(path, delimiter=",", skiprows=1)
    rows[:, 0] *= 1000
    np.savetxt(path, rows, "%.7f", ",", header=path.read_text().splitlines()[0], comments="")


def take_times_as_written(folder):
    for name in ("poses.json", "trajectory.json"):
        rows = json.loads((folder / name).read_text())
        (folder / name).write_text(json.dumps([row | {"time_s": 1000 * row["time_s"]} for row in rows]))
    identity = json.loads((folder / "drive-identity.json").read_text())
    identity["track"] = identity.pop("written_track")
    (folder / "drive-identity.json").write_text(json.dumps(identity))


def test_its_photos_are_found_and_its_annotations_follow(own_log, tmp_path):
    write_in_milliseconds(own_log)
    folder = tmp_path / "map"
    reconstruct(open_log(own_log), frames="2:", resolution=0.2).save(folder)
    take_times_as_written(folder)
    Workspace(folder).stored.add("note", PLACE)
    assert len(Workspace(folder).sources.views) == 4

    shift_trajectory(own_log, 30, 0)
    reconstruct(open_log(own_log), frames="2:", resolution=0.2).save(folder)
    (note,) = Workspace(folder).stored.kept()
    np.testing.assert_allclose(note.points, PLACE + np.array([30, 0, 0]), atol=0.02)
