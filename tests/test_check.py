"""Each mistake, made in the files of a good log."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from roadvggt import RoadError, check_log, list_scenes, open_log, reconstruct
from roadvggt.cli.main import main
from roadvggt.core.classes import FROM_VISTAS


def poses(change):
    def spoil(folder):
        path = folder / "trajectory.csv"
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        table[:, 1:] = np.column_stack(change(table[:, 1:4], table[:, 4:]))
        np.savetxt(path, table, "%.7f", ",", header=path.read_text().split()[0], comments="")

    return spoil


def inverted(positions, wxyz):
    return -Rotation.from_quat(np.roll(wxyz, -1, 1)).inv().apply(positions), wxyz * (1, -1, -1, -1)


def cameras(change):
    def spoil(folder):
        rig = json.loads((folder / "rig.json").read_text())
        rig["cameras"] = {name: camera | change(camera) for name, camera in rig["cameras"].items()}
        (folder / "rig.json").write_text(json.dumps(rig))

    return spoil


def opengl(camera):
    turned = Rotation.from_quat(np.roll(camera["wxyz"], -1)) * Rotation.from_euler("x", np.pi)
    return {"wxyz": np.roll(turned.as_quat(), 1).tolist()}


def pictures(pattern, change):
    def spoil(folder):
        for path in folder.glob(pattern):
            Image.fromarray(change(np.asarray(Image.open(path)))).save(path)

    return spoil


def millimetre_lidar(folder):
    for path in folder.glob("lidar/*/*.bin"):
        (1000 * np.fromfile(path, "<f4")).tofile(path)


CITYSCAPES = np.array([11, 7, 8, 7, 8, 22, 7, 7, 26, 21], np.uint8)
MISTAKES = {
    "inverted poses": (poses(inverted), "poses seem to be inverted"),
    "xyzw poses": (poses(lambda p, q: (p, np.roll(q, -1, 1))), "wrong order"),
    "centimetres": (poses(lambda p, q: (100 * p, q)), "in centimetres"),
    "millimetres": (poses(lambda p, q: (1000 * p, q)), "in millimetres"),
    "feet": (poses(lambda p, q: (p / 0.3048, q)), "in feet"),
    "LiDAR in millimetres": (millimetre_lidar, "Give them in metres"),
    "OpenGL": (cameras(opengl), "OpenGL"),
    "xyzw mountings": (cameras(lambda c: {"wxyz": np.roll(c["wxyz"], -1).tolist()}), "quaternion"),
    "mountings in centimetres": (cameras(lambda c: {"position": [100 * x for x in c["position"]]}), "160.00 m above"),
    "intrinsics": (cameras(lambda c: {name: 2 * c[name] for name in ("fx", "fy", "cx", "cy")}), "another picture size"),
    "resized pictures": (pictures("cameras/*/*", lambda rgb: rgb[::2, ::2]), "another picture size"),
    "cropped labels": (pictures("labels/*/*", lambda ids: ids[100:]), "not the shape of its picture"),
    "our own ids": (
        pictures("labels/*/*", lambda ids: FROM_VISTAS[ids] % 8),
        "another class set",
    ),
    "Cityscapes ids": (
        pictures("labels/*/*", lambda ids: np.where(ids == 27, np.uint8(23), CITYSCAPES[FROM_VISTAS[ids]])),
        "another class set",
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named_and_the_log_refused(name, own_log):
    spoil, message = MISTAKES[name]
    spoil(own_log)
    with pytest.raises(RoadError, match=message):
        reconstruct(open_log(own_log))


@pytest.mark.parametrize("name", ["inverted poses", "xyzw poses", "centimetres"])
def test_mistakes_in_poses_are_named_without_lidar_too(name, own_log):
    shutil.rmtree(own_log / "lidar")
    MISTAKES[name][0](own_log)
    assert MISTAKES[name][1] in str(check_log(open_log(own_log))[0])


def test_a_clock_offset_is_measured(street_log, tmp_path):
    folder = shutil.copytree(street_log.root, tmp_path / "log")
    for path in [*folder.glob("cameras/*/*"), *folder.glob("labels/*/*")]:
        path.rename(path.with_stem(f"{float(path.stem) + 0.2:.3f}"))
    (finding,) = check_log(open_log(folder))
    assert "clock" in finding.problem
    assert float(finding.problem.split(" best ")[1].split()[0]) == pytest.approx(-0.2, abs=0.05)


def test_the_command_lists_a_good_log_and_draws_its_lidar(short_log, tmp_path, capsys):
    main(["check", "--log", str(short_log), "--out", str(tmp_path)])
    report = capsys.readouterr().out
    assert all(
        words in report for words in ("4 frames", "camera front: 4 pictures", "4 LiDAR sweeps", "No fault found")
    )
    assert len(list(tmp_path.glob("*.jpg"))) == 8


@pytest.mark.parametrize("name", ["nuscenes", "kitti-raw", "semantic-kitti", "waymo"])
def test_no_real_drive_is_faulted(name, real_data):
    assert not [
        finding for scene in list_scenes(real_data / name) for finding in check_log(open_log(real_data / name, scene))
    ]
