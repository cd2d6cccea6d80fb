"""The same street, in every format and with every kind of sensor, gives the same map."""

import json
import os
import shutil

import cv2
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation
from support import unavailable
from writers import write_kitti_odometry, write_kitti_raw, write_nuscenes
from writers_tables import write_argoverse, write_waymo_v1, write_waymo_v2

from roadvggt import RoadError, open_log, reconstruct
from roadvggt.core import classes
from roadvggt.core.pictures import read_rgb
from roadvggt.core.poses import transform
from roadvggt.logs.trajectory import read_trajectory


def assert_is_the_street(log, original, street, tolerance_m=0.015):
    road = reconstruct(log)
    motion = original.views[0].world_from_camera @ np.linalg.inv(log.views[0].world_from_camera)
    points = transform(motion, road.gaussians.means.double().numpy() + road.origin)
    (heights, labels, colors), (along, across) = street.truth(points), street.coordinates(points)
    near = (along > 5) & (along < 18) & (np.abs(across) < 3.8)
    assert near.sum() > 25_000
    assert np.percentile(np.abs(points[:, 2] - heights)[near], 75) < tolerance_m
    assert np.corrcoef(road.gaussians.colors.numpy()[near].ravel(), colors[near].ravel())[0, 1] > 0.8
    assert (road.gaussians.labels.numpy() == labels)[near].mean() > 0.85
    return road


FORMATS = {
    "nuscenes": lambda log, root, _: open_log(write_nuscenes(log, root), "scene-0001", sweeps=True),
    "kitti-raw": lambda log, root, _: open_log(write_kitti_raw(log, root)),
    "kitti-odometry": lambda log, root, _: open_log(write_kitti_odometry(log, root)),
    "argoverse2": lambda log, root, _: open_log(write_argoverse(log, root)),
    "waymo-v1": lambda *given: open_log(write_waymo_v1(*given)),
    "waymo-v2": lambda *given: open_log(write_waymo_v2(*given)),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format(name, short_log, short_street, tmp_path):
    original = open_log(short_log)
    log = FORMATS[name](original, tmp_path, short_street)
    assert (log.format, len(log.frames)) == (name, 4)
    assert not assert_is_the_street(log, original, short_street).warnings


def test_waymos_points_are_placed_by_each_pixels_pose(short_log, short_street, tmp_path):
    sweep = open_log(write_waymo_v1(open_log(short_log), tmp_path, short_street)).frames[1].sweeps[0]
    points = transform(sweep.world_from_lidar, sweep.points().astype(float))
    assert np.percentile(np.abs(points[:, 2] - short_street.truth(points)[0]), 90) < 0.003


def test_a_tfrecord_cut_short_keeps_its_whole_frames(short_log, short_street, tmp_path):
    path = write_waymo_v1(open_log(short_log), tmp_path, short_street)
    os.truncate(path, path.stat().st_size - 500)
    log = open_log(path)
    assert len(log.frames) == 3
    assert "cut short" in log.warnings[0]


def change_camera(folder, **fields):
    rig = json.loads((folder / "rig.json").read_text())
    rig["cameras"] = {"front": rig["cameras"]["front"] | fields}
    (folder / "rig.json").write_text(json.dumps(rig))


@pytest.mark.parametrize(
    ("model", "distortion"), [("pinhole", [-0.3, 0.1, 0.002, -0.001, 0]), ("fisheye", [0.05, -0.01, 0, 0])]
)
def test_a_distorting_lens(model, distortion, own_log, short_log, short_street):
    original = open_log(short_log)
    k, pixels = (
        original.views[0].intrinsics,
        np.stack(np.meshgrid(np.arange(480.0), np.arange(270.0)), 2).reshape(-1, 1, 2),
    )
    places = (cv2.fisheye if model == "fisheye" else cv2).undistortPoints(pixels, k, np.array(distortion), P=k)
    for path in own_log.glob("*/front/*"):
        how = cv2.INTER_NEAREST if path.suffix == ".png" else cv2.INTER_CUBIC
        Image.fromarray(
            cv2.remap(np.asarray(Image.open(path)), places.reshape(270, 480, 2).astype(np.float32), None, how)
        ).save(path, quality=95)
    change_camera(own_log, model=model, distortion=distortion)
    assert_is_the_street(open_log(own_log), original, short_street)


def test_depth_maps_and_an_ego_mask_in_place_of_lidar(own_log, short_log, short_street):
    original = open_log(short_log)
    change_camera(own_log)
    shutil.rmtree(own_log / "lidar")
    for name in ("depth/front", "masks"):
        (own_log / name).mkdir(parents=True)
    v, u = np.mgrid[:270, :480]
    for view in original.views[::2]:
        rays = np.tensordot(view.world_from_camera[:3, :3] @ np.linalg.inv(view.intrinsics), [u, v, 0 * u + 1], 1)
        length = np.linalg.norm(rays, axis=0)
        depth = short_street.hit(view.world_from_camera[:3, 3], (rays / length).astype(np.float32))[0] / length
        Image.fromarray(np.where(depth < 60, 1000 * depth, 0).astype(np.uint16)).save(
            own_log / f"depth/front/{view.loader.file.stem}.png"
        )
    whole = assert_is_the_street(open_log(own_log), original, short_street)
    assert not any("assumed" in warning for warning in whole.warnings)
    Image.fromarray(u > 240).save(own_log / "masks/front.png")
    assert 0.3 < len(reconstruct(open_log(own_log)).gaussians) / len(whole.gaussians) < 0.7


@pytest.mark.parametrize("suffix", [".npy", ".ply"])
def test_point_clouds_of_other_kinds(suffix, own_log):
    sweep = open_log(own_log).frames[0].sweeps[0]
    points, path = sweep.points(), sweep.loader.file.with_suffix(suffix)
    sweep.loader.file.unlink()
    np.save(path, points.astype(float)) if suffix == ".npy" else trimesh.PointCloud(points).export(path)
    np.testing.assert_array_equal(open_log(own_log).frames[0].sweeps[0].points(), points)


@pytest.mark.parametrize("mode", ["L", "I;16", "RGBA", "P"])
def test_pictures_of_any_mode(mode, tmp_path):
    grey = np.arange(256, dtype=np.uint8).reshape(16, 16)
    (Image.fromarray(grey * np.uint16(257)) if mode == "I;16" else Image.fromarray(grey).convert(mode)).save(
        tmp_path / "a.png"
    )
    np.testing.assert_array_equal(read_rgb(tmp_path / "a.png"), np.dstack([grey] * 3))


def test_oversized_input_is_refused_before_it_is_read(own_log):
    frame = open_log(own_log).frames[0]
    Image.new("1", (9000, 9000)).save(frame.views[0].loader.file, "PNG")
    os.truncate(frame.sweeps[0].loader.file, 16 << 30)
    for read in (frame.views[0].read, frame.sweeps[0].points):
        with pytest.raises(RoadError, match="over the limit"):
            read()
    frame.sweeps[0].loader.file.unlink()


def test_a_path_one_folder_too_high_or_low_finds_the_log(own_log, short_log, tmp_path):
    assert len(open_log(own_log / "cameras").frames) == len(open_log(own_log.parent).frames) == 4
    root = write_nuscenes(open_log(short_log), tmp_path / "sets/nuscenes")
    assert {open_log(path, "scene-0001").root for path in (root.parent, root / "samples", root / "v1.0-trainval")} == {
        root
    }
    (tmp_path / "other").mkdir()
    with pytest.raises(RoadError, match="is not a log"):
        open_log(tmp_path / "other")


@settings(max_examples=30)
@given(
    seed=st.integers(0, 10**6), scale=st.sampled_from([1, 1e3, 5e6]), form=st.sampled_from([",.", ";,", "\t.", "tum"])
)
def test_any_trajectory_comes_back_from_any_form(seed, scale, form, tmp_path_factory):
    rng = np.random.default_rng(seed)
    times, positions, turns = (
        1.7e9 + np.cumsum(rng.uniform(0.01, 1, 6)),
        scale * rng.normal(size=(6, 3)),
        Rotation.random(6, rng),
    )
    rows = [[f"{x:.17g}" for x in row] for row in np.c_[times, positions, turns.as_quat()]]
    path = tmp_path_factory.mktemp("trajectory") / ("t.tum" if form == "tum" else "t.csv")
    lines = [["time", "x", "y", "z", "qx", "qy", "qz", "qw"], *rows]
    path.write_text(
        "# " + "\n".join(map("  ".join, lines))
        if form == "tum"
        else "\n".join(map(form[0].join, lines)).replace(".", form[1])
    )
    poses = np.array([read_trajectory(path).at(time) for time in times])
    np.testing.assert_allclose(poses[:, :3], np.dstack([turns.as_matrix(), positions]), atol=1e-9)


def test_our_nuscenes_reader_agrees_with_the_devkit(real_data):
    try:
        from nuscenes.nuscenes import NuScenes
        from nuscenes.utils.geometry_utils import transform_matrix
        from pyquaternion import Quaternion
    except ImportError:
        unavailable("nuscenes-devkit is not installed")
    devkit, log = (
        NuScenes("v1.0-mini", str(real_data / "nuscenes"), verbose=False),
        open_log(real_data / "nuscenes", "scene-0103"),
    )
    samples = [s for s in devkit.sample if devkit.get("scene", s["scene_token"])["name"] == "scene-0103"]
    for sample, frame in zip(sorted(samples, key=lambda s: s["timestamp"]), log.frames, strict=True):
        ours = {v.camera: (v.loader.file, v.world_from_camera) for v in frame.views} | {
            "LIDAR_TOP": (frame.sweeps[0].loader.file, frame.sweeps[0].world_from_lidar)
        }
        assert set(ours) == set(sample["data"])
        for channel, token in sample["data"].items():
            row = devkit.get("sample_data", token)
            parts = (devkit.get(table, row[f"{table}_token"]) for table in ("ego_pose", "calibrated_sensor"))
            ego, mounting = (transform_matrix(part["translation"], Quaternion(part["rotation"])) for part in parts)
            assert str(ours[channel][0]) == devkit.get_sample_data_path(token)
            np.testing.assert_allclose(ours[channel][1], ego @ mounting, atol=1e-9)


def test_the_real_waymo_frame_gives_a_camera_only_map(real_data):
    road = reconstruct(open_log(real_data / "waymo"))
    assert road.counts["pictures"] == 5
    assert "heights are assumed" in road.warnings[0]
    assert np.isin(road.gaussians.labels, classes.CARRIAGEWAY).sum() * 0.05**2 > 100


def test_real_argoverse_sweeps_put_the_ground_under_the_wheels(real_data, tmp_path):
    folder = shutil.copytree(next(real_data.glob("argoverse2/*")), tmp_path / "log", copy_function=shutil.copyfile)
    with pytest.raises(RoadError, match="no usable picture"):
        open_log(folder)
    (folder / "sensors").chmod(0o755)
    (folder / "sensors/cameras/ring_front_center").mkdir(parents=True)
    Image.new("RGB", (1550, 2048)).save(folder / "sensors/cameras/ring_front_center/315966265259836000.jpg")
    frame = open_log(folder).frames[0]
    points = frame.ego_points(frame.sweeps[0])[0]
    assert abs(np.percentile(points[np.hypot(*points[:, :2].T) < 8, 2], 15)) < 0.1
    assert np.linalg.solve(frame.world_from_ego, frame.views[0].world_from_camera)[0, 2] > 0.99
