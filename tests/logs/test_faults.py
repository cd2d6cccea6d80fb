"""In every format, a wrong pose or number costs only its own frames."""

import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather, parquet
from writers import write_kitti_odometry, write_kitti_raw, write_nuscenes
from writers_folder import Drive, assert_drives, drive_at, write_folder
from writers_tables import write_argoverse, write_waymo_v2

from roadvggt import RoadError, open_log
from roadvggt.logs.log import motion_rates, travel_m
from roadvggt.logs.reach import Track


@pytest.fixture(scope="module")
def original(short_log):
    return open_log(short_log)


@pytest.mark.parametrize(
    ("wrong", "offset_m"),
    [(range(6), 1e6), (range(20), 1e6), (range(34, 40), 1e6), (range(10, 15), 300), (range(5, 30), 1e6), ([0, 2], 900)],
)
@pytest.mark.parametrize("is_stuck", [False, True])
def test_a_run_of_far_positions_is_found(wrong, offset_m, is_stuck):
    times_s, positions, _ = drive_at(0.5 * np.arange(40))
    positions[wrong] = (0 if is_stuck else positions[wrong]) + offset_m
    is_most_of_the_drive = len(wrong) > 20 and not is_stuck
    expected = sorted(set(range(40)) - set(wrong)) if is_most_of_the_drive else list(wrong)
    assert np.flatnonzero(Track(times_s, positions).strays()).tolist() == expected


def test_two_long_parts_of_a_recording_that_jumps_are_both_kept():
    times_s, positions, _ = drive_at(0.1 * np.arange(300))
    positions[150:] += 40
    assert not Track(times_s, positions).strays().any()


def test_first_fixes_far_away_cost_only_their_pictures_with_one_warning_each(tmp_path):
    rows = drive_at(np.arange(0, 5, 0.1))
    rows.positions[:15, 0] += 1e6
    log = open_log(write_folder(tmp_path, rows, picture_times=np.arange(0.25, 5, 0.5)))
    assert_drives(log, drive_at(np.arange(1.75, 5, 0.5)))
    assert len(log.warnings) == 2
    assert "line 2: is too far from the rest of the drive" in log.warnings[0]
    assert log.warnings[1].endswith("0.25.jpg, 0.75.jpg, 1.25.jpg.")


def change_table(root, name, change):
    path = root / f"v1.0-trainval/{name}.json"
    rows = json.loads(path.read_text())
    change(rows)
    path.write_text(json.dumps(rows))


def ids(log):
    return {record.id for frame in log.frames for record in (*frame.views, *frame.sweeps)}


@pytest.mark.parametrize("sweeps", [False, True])
@pytest.mark.parametrize(
    "fields",
    [
        {"translation": [1e6, 0, 0]},
        {"translation": [np.nan, 0, 0]},
        {"translation": None},
        {"rotation": ["NaN", 0, -np.inf, None]},
        {"token": "another"},
    ],
)
def test_a_nuscenes_pictures_own_wrong_pose_costs_no_other_frame(fields, sweeps, original, tmp_path):
    root = write_nuscenes(original, tmp_path)
    whole = open_log(root, "scene-0001", sweeps=sweeps)
    change_table(root, "ego_pose", lambda rows: rows.append(rows[2] | {"token": "own"} | fields))
    change_table(root, "sample_data", lambda rows: rows[4].update(ego_pose_token="own"))
    log = open_log(root, "scene-0001", sweeps=sweeps)
    assert ids(whole) - ids(log) == {"samples/CAM_FRONT/n015+0800__2.jpg"}
    assert "__2.jpg" in log.warnings[0]


def test_a_nan_in_nuscenes_other_tables_costs_only_what_depends_on_it(original, tmp_path):
    root = write_nuscenes(original, tmp_path)
    whole = open_log(root, "scene-0001")
    change_table(root, "sample_data", lambda rows: rows[0].update(timestamp=np.nan))
    change_table(root, "calibrated_sensor", lambda rows: rows[1].update(translation=[0, np.nan, 0]))
    assert ids(open_log(root, "scene-0001")) == {whole.frames[1].views[0].id}


def test_kitti_raws_first_fixes_do_not_choose_its_zone(original, tmp_path):
    drive = write_kitti_raw(original, tmp_path)
    whole = open_log(drive)
    for path in sorted(drive.glob("oxts/data/*"))[:2]:
        latitude, longitude, *others = path.read_text().split()
        path.write_text(" ".join([latitude, str(float(longitude) + 14), *others]))
    log = open_log(drive)
    assert log.crs == whole.crs
    np.testing.assert_array_equal([f.world_from_ego for f in log.frames], [f.world_from_ego for f in whole.frames[2:]])


@pytest.mark.parametrize(
    ("write", "pattern"),
    [
        (write_kitti_odometry, "poses/07.txt"),
        (write_kitti_odometry, "*/07/times.txt"),
        (write_kitti_raw, "*/*/oxts/timestamps.txt"),
        (write_kitti_raw, "*/*/image_02/timestamps.txt"),
    ],
)
def test_an_unreadable_kitti_row_costs_one_picture(write, pattern, original, tmp_path):
    root = write(original, tmp_path)
    (path,) = tmp_path.glob(pattern)
    lines = path.read_text().splitlines()
    path.write_text("\n".join([lines[0], "n/a", *lines[2:]]))
    log = open_log(root)
    assert [int(view.loader.file.stem) for view in log.views] == [0, 2, 3]
    assert f"{path.name}, line 2" in log.warnings[0]


def test_kitti_odometrys_calibration_without_tr_names_the_download(original, tmp_path):
    path = write_kitti_odometry(original, tmp_path) / "sequences/07/calib.txt"
    path.write_text(path.read_text().splitlines()[0])
    with pytest.raises(RoadError, match=r"data_odometry_calib\.zip"):
        open_log(tmp_path)


def test_an_empty_or_far_cell_in_waymo_v2_costs_only_its_frame_or_picture(original, short_street, tmp_path):
    write_waymo_v2(original, tmp_path, short_street)

    def change_cell(table, column, row, value):
        path = tmp_path / f"training/{table}/123.parquet"
        rows = parquet.read_table(path).to_pylist()
        rows[row][column] = value
        parquet.write_table(pa.Table.from_pylist(rows), path)

    whole = open_log(tmp_path)
    far = np.eye(4)
    far[0, 3] = 1e6
    change_cell("vehicle_pose", "[VehiclePoseComponent].world_from_vehicle.transform", 0, None)
    change_cell("camera_image", "[CameraImageComponent].pose.transform", 1, far.ravel().tolist())
    change_cell("camera_image", "[CameraImageComponent].pose_timestamp", 2, None)
    expected = {whole.views[3].id, *(frame.sweeps[0].id for frame in whole.frames[1:])}
    assert ids(open_log(tmp_path)) == expected


def test_argoverse_warns_of_a_repeated_time_only_if_its_pose_differs(original, tmp_path):
    path = write_argoverse(original, tmp_path) / "val/7fab/city_SE3_egovehicle.feather"
    rows = feather.read_table(path).to_pylist()
    rows += [row | {"timestamp_ns": row["timestamp_ns"] + 3, "tx_m": row["tx_m"] + 1e-7} for row in rows]
    feather.write_feather(pa.Table.from_pylist(rows), path)
    assert not open_log(tmp_path).warnings
    rows[5]["tx_m"] += 1
    feather.write_feather(pa.Table.from_pylist(rows), path)
    (warning,) = open_log(tmp_path).warnings
    assert "line 6: repeats a time" in warning


@pytest.mark.parametrize("step_s", [1, 2])
def test_sparse_pictures_on_a_motorway_are_one_drive(step_s, tmp_path):
    drive = drive_at(step_s * np.arange(5), speed_m_s=35, slope=0)
    frames = open_log(write_folder(tmp_path, drive)).frames
    np.testing.assert_allclose(travel_m(frames), 35 * drive.times, rtol=1e-3)
    rates = motion_rates(frames, 2)
    np.testing.assert_allclose(rates.velocity, drive.rotations[2].apply((35, 0, 0)), atol=0.05)
    np.testing.assert_allclose(rates.turn_rate, (0, 0, 0.02), atol=1e-6)


def test_a_step_back_to_the_start_is_a_jump_and_no_speed(tmp_path):
    one_pass = drive_at(np.arange(4), slope=0)
    twice = Drive(np.arange(8), np.tile(one_pass.positions, (2, 1)), one_pass.rotations[[0, 1, 2, 3] * 2])
    frames = open_log(write_folder(tmp_path, twice)).frames
    assert (np.diff(travel_m(frames)) > 100).tolist() == [False] * 3 + [True] + [False] * 3
    assert np.linalg.norm(motion_rates(frames, 3).velocity) == pytest.approx(12, rel=1e-3)
