"""Each mistake, made in the files of a good log, is named by the checks."""

import json
import re
import shutil
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from flaws import add_position_noise, stamp_pictures
from PIL import Image
from scipy.spatial.transform import Rotation

from roadvggt import RoadError, check_log, list_scenes, open_log, reconstruct
from roadvggt.check import quick_findings
from roadvggt.cli.main import main
from roadvggt.core.classes import FROM_VISTAS
from roadvggt.core.settings import PredictionSettings

VISTAS_SKY = 27
CITYSCAPES_SKY = 23
CITYSCAPES_BY_OUR_ID = np.array([11, 7, 8, 7, 8, 22, 7, 7, 26, 21], np.uint8)


class Mistake(NamedTuple):
    make: Callable
    """Changes the files in a log's folder."""
    message: str


def in_poses(change):
    """`change` takes and gives [N,3] positions and [N,4] quaternions."""

    def make(folder):
        path = folder / "trajectory.csv"
        header = path.read_text().splitlines()[0]
        times, positions, wxyz = np.split(np.loadtxt(path, delimiter=",", skiprows=1), [1, 4], axis=1)
        np.savetxt(path, np.column_stack([times, *change(positions, wxyz)]), "%.7f", ",", header=header, comments="")

    return make


def inverted(positions, wxyz):
    rotations = Rotation.from_quat(np.roll(wxyz, -1, axis=1))
    return -rotations.inv().apply(positions), wxyz * (1, -1, -1, -1)


def w_last(positions, wxyz):
    return positions, np.roll(wxyz, -1, axis=1)


def in_unit(metres):
    return in_poses(lambda positions, wxyz: (positions / metres, wxyz))


def in_cameras(change):
    """`change` takes a camera's fields in rig.json, and gives those that differ."""

    def make(folder):
        rig = json.loads((folder / "rig.json").read_text())
        rig["cameras"] = {name: camera | change(camera) for name, camera in rig["cameras"].items()}
        (folder / "rig.json").write_text(json.dumps(rig))

    return make


def opengl_axes(camera):
    turned = Rotation.from_quat(np.roll(camera["wxyz"], -1)) * Rotation.from_euler("x", np.pi)
    return {"wxyz": np.roll(turned.as_quat(), 1).tolist()}


def mounting_with_w_last(camera):
    return {"wxyz": np.roll(camera["wxyz"], -1).tolist()}


def mounting_in_centimetres(camera):
    return {"position": [100 * metres for metres in camera["position"]]}


def doubled_intrinsics(camera):
    return {name: 2 * camera[name] for name in ("fx", "fy", "cx", "cy")}


def in_pictures(pattern, change):
    def make(folder):
        for path in folder.glob(pattern):
            pixels = np.asarray(Image.open(path))
            Image.fromarray(change(pixels)).save(path)

    return make


def cityscapes_ids(ids):
    return np.where(ids == VISTAS_SKY, np.uint8(CITYSCAPES_SKY), CITYSCAPES_BY_OUR_ID[FROM_VISTAS[ids]])


def lidar_in_millimetres(folder):
    for path in folder.glob("lidar/*/*.bin"):
        (1000 * np.fromfile(path, "<f4")).tofile(path)


MISTAKES = {
    "inverted poses": Mistake(in_poses(inverted), "poses seem to be inverted"),
    "xyzw poses": Mistake(in_poses(w_last), "wrong order"),
    "centimetres": Mistake(in_unit(0.01), "in centimetres"),
    "millimetres": Mistake(in_unit(0.001), "in millimetres"),
    "feet": Mistake(in_unit(0.3048), "in feet"),
    "LiDAR in millimetres": Mistake(lidar_in_millimetres, "Give them in metres"),
    "OpenGL": Mistake(in_cameras(opengl_axes), "OpenGL"),
    "xyzw mountings": Mistake(in_cameras(mounting_with_w_last), "quaternion"),
    "mountings in centimetres": Mistake(in_cameras(mounting_in_centimetres), "160.00 m above"),
    "intrinsics": Mistake(in_cameras(doubled_intrinsics), "another picture size"),
    "resized pictures": Mistake(in_pictures("cameras/*/*", lambda rgb: rgb[::2, ::2]), "another picture size"),
    "cropped labels": Mistake(in_pictures("labels/*/*", lambda ids: ids[100:]), "not the shape of its picture"),
    "our own ids": Mistake(in_pictures("labels/*/*", lambda ids: FROM_VISTAS[ids] % 8), "another class set"),
    "Cityscapes ids": Mistake(in_pictures("labels/*/*", cityscapes_ids), "another class set"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named_and_the_log_refused(name, own_log):
    mistake = MISTAKES[name]
    mistake.make(own_log)
    with pytest.raises(RoadError, match=mistake.message):
        reconstruct(open_log(own_log))


@pytest.mark.parametrize("name", ["inverted poses", "xyzw poses", "centimetres"])
def test_mistakes_in_poses_are_named_without_lidar_too(name, own_log):
    shutil.rmtree(own_log / "lidar")
    mistake = MISTAKES[name]
    mistake.make(own_log)
    findings = check_log(open_log(own_log))
    assert mistake.message in str(findings[0])


@pytest.mark.parametrize("late_s", [0.3, -0.2])
def test_a_clock_offset_is_measured(late_s, street_log, tmp_path):
    folder = shutil.copytree(street_log.root, tmp_path / "log")
    stamp_pictures(folder, late_s=late_s)
    (finding,) = check_log(open_log(folder))
    offset_s = re.search(r"clock .* best (\S+) s", finding.problem).group(1)
    assert float(offset_s) == pytest.approx(-late_s, abs=0.02)


def test_the_command_lists_a_good_log_and_draws_its_lidar(short_log, tmp_path, capsys):
    main(["check", "--log", str(short_log), "--out", str(tmp_path)])
    report = capsys.readouterr().out
    for words in ("4 frames", "camera front: 4 pictures", "4 LiDAR sweeps", "No fault found"):
        assert words in report
    assert len(list(tmp_path.glob("*.jpg"))) == 8


@pytest.mark.parametrize("name", ["nuscenes", "kitti-raw", "semantic-kitti", "waymo"])
def test_no_real_drive_is_faulted(name, real_data):
    for scene in list_scenes(real_data / name):
        assert check_log(open_log(real_data / name, scene)) == []


def test_noisy_fixes_are_not_taken_for_another_unit(street_log, tmp_path):
    folder = shutil.copytree(street_log.root, tmp_path / "log")
    trajectory = (folder / "trajectory.csv").read_text()
    for seed in range(6):
        (folder / "trajectory.csv").write_text(trajectory)
        add_position_noise(folder, seed, sigma_m=1.0)
        assert quick_findings(open_log(folder), PredictionSettings()) == []
