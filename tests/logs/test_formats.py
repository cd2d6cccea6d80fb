"""What each public format's reader makes of the demo street, whole and damaged."""

import json
import os

import numpy as np
import pytest
from writers import UTM_OFFSET, write_kitti_odometry, write_kitti_raw, write_nuscenes
from writers_tables import write_waymo_v1

from roadvggt import RoadError, list_scenes, open_log
from roadvggt.core.poses import rigid, transform

FORMATS = {
    "nuscenes": (write_nuscenes, {"scene": "scene-0001", "sweeps": True}),
    "kitti-odometry": (write_kitti_odometry, {}),
    "kitti-raw": (write_kitti_raw, {}),
}


@pytest.fixture(scope="module")
def original(short_log):
    return open_log(short_log)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_same_drive(name, original, tmp_path):
    write, options = FORMATS[name]
    log = open_log(write(original, tmp_path), **options)
    assert log.format == name
    motion = log.frames[0].sweeps[0].world_from_lidar @ np.linalg.inv(original.frames[0].sweeps[0].world_from_lidar)
    assert motion[2, 2] > 0.98  # a format may have a world of its own, but Z stays up
    for frame, original_frame in zip(log.frames, original.frames, strict=True):
        expected = original_frame.moved(motion)
        (view,) = frame.views
        (sweep,) = frame.sweeps
        np.testing.assert_allclose(view.world_from_camera, expected.views[0].world_from_camera, atol=1e-3)
        np.testing.assert_allclose(view.intrinsics, expected.views[0].intrinsics)
        np.testing.assert_allclose(sweep.world_from_lidar, expected.sweeps[0].world_from_lidar, atol=1e-3)
        np.testing.assert_allclose(sweep.points(), expected.sweeps[0].points())
        assert view.labels.read_bytes() == expected.views[0].labels.read_bytes()


def test_kitti_raw_lands_in_utm_with_grid_north(original, tmp_path):
    log = open_log(write_kitti_raw(original, tmp_path))
    assert log.crs == "EPSG:32632"
    expected = rigid(None, UTM_OFFSET) @ original.frames[2].world_from_ego
    np.testing.assert_allclose(log.frames[2].world_from_ego, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("write", [write_kitti_odometry, write_kitti_raw])
def test_a_kitti_files_number_is_its_row_and_a_frame_may_lack_a_sensor(write, original, tmp_path):
    path = write(original, tmp_path)
    whole = open_log(path)
    for record in (whole.frames[1].views[0], whole.frames[1].sweeps[0], whole.frames[2].sweeps[0]):
        record.loader.file.unlink()
    log = open_log(path)
    assert [len(frame.sweeps) for frame in log.frames] == [1, 0, 1]
    assert log.frames[1].time_s == whole.frames[2].time_s
    np.testing.assert_array_equal(log.frames[1].world_from_ego, whole.frames[2].world_from_ego)


def test_a_repeated_time_or_a_nan_pose_costs_one_frame(original, tmp_path):
    write_kitti_odometry(original, tmp_path)
    (tmp_path / "sequences/07/times.txt").write_text("0\n0\n1\n1.5\n")
    poses = (tmp_path / "poses/07.txt").read_text().splitlines()
    (tmp_path / "poses/07.txt").write_text("\n".join([*poses[:3], "nan " * 12]))
    log = open_log(tmp_path)
    assert [frame.time_s for frame in log.frames] == [0, 1]
    warnings = " ".join(log.warnings)
    assert "000001.jpg" in warnings
    assert "000003.jpg" in warnings


def test_nuscenes_gives_keyframes_by_default_and_asks_for_a_scene(original, tmp_path):
    root = write_nuscenes(original, tmp_path)
    assert list_scenes(root) == ["scene-0001", "scene-0002"]
    assert len(open_log(root, "scene-0001").frames) == 2
    with pytest.raises(RoadError, match=r"(?s)2 scenes.*scene-0001.*scene-0002"):
        open_log(root)
    with pytest.raises(RoadError, match="no usable picture"):
        open_log(root, "scene-0002")


@pytest.mark.parametrize("name", ["../secret.jpg", "/etc/secret.jpg", "samples/../../secret.jpg"])
def test_a_table_cannot_name_a_file_outside_the_log(name, original, tmp_path):
    table = write_nuscenes(original, tmp_path) / "v1.0-trainval/sample_data.json"
    table.write_text(json.dumps([row | {"filename": name} for row in json.loads(table.read_text())]))
    with pytest.raises(RoadError, match="outside its folder"):
        open_log(tmp_path, "scene-0001")


def test_waymos_points_are_placed_by_each_pixels_pose(original, short_street, tmp_path):
    log = open_log(write_waymo_v1(original, tmp_path, short_street))
    (sweep,) = log.frames[1].sweeps
    points = transform(sweep.world_from_lidar, sweep.points().astype(float))
    height_errors_m = np.abs(points[:, 2] - short_street.truth(points).heights)
    assert np.percentile(height_errors_m, 90) < 0.003


def test_a_tfrecord_cut_short_keeps_its_whole_frames(original, short_street, tmp_path):
    path = write_waymo_v1(original, tmp_path, short_street)
    os.truncate(path, path.stat().st_size - 500)
    log = open_log(path)
    assert len(log.frames) == 3
    assert "cut short" in log.warnings[0]


def test_a_path_one_folder_too_high_or_low_finds_the_log(own_log, original, tmp_path):
    for path in (own_log / "cameras", own_log.parent):
        assert len(open_log(path).frames) == 4
    root = write_nuscenes(original, tmp_path / "sets/nuscenes")
    for path in (root.parent, root / "samples", root / "v1.0-trainval"):
        assert open_log(path, "scene-0001").root == root
    (tmp_path / "other").mkdir()
    with pytest.raises(RoadError, match="is not a log"):
        open_log(tmp_path / "other")
