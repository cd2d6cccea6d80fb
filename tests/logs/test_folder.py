"""The plain folder, however its files were saved, and its messages for mistakes in them."""

import re

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation
from writers_folder import assert_drives, drive_at, write_folder

from roadvggt import RoadError, open_log
from roadvggt.logs.log import RollingShutter
from roadvggt.logs.trajectory_file import read_trajectory_file


def camera_poses(folder):
    return np.array([view.world_from_camera for view in open_log(folder).views])


def rewrite(path, change):
    path.write_bytes(change(path.read_text()).encode())


def change_second_pose(folder, change):
    """It is on line 3 of the trajectory."""
    path = folder / "trajectory.csv"
    lines = path.read_text().split("\n")
    lines[2] = change(lines[2])
    path.write_text("\n".join(lines))


def with_x(text):
    def change(line):
        time, _, *others = line.split(",")
        return ",".join([time, text, *others])

    return change


def with_byte_order_mark_and_windows_lines(text):
    return "\ufeff" + text.replace("\n", "\r\n")


def with_decimal_commas(text):
    return text.replace(",", ";").replace(".", ",")


def with_tabs_and_capitals(text):
    return text.replace(",", "\t").upper()


def with_a_title_blank_rows_and_spaces(text):
    return "Drive of Monday\n\n" + text.replace("\n", "\n,,,,,,,\n").replace(",", ", ")


def with_quoted_columns_reversed(text):
    rows = [reversed(line.split(",")) for line in text.split()]
    return "\n".join(",".join(f'"{cell}"' for cell in row) for row in rows)


def with_a_fence_wide_digits_and_bracketed_negatives(text):
    return "```csv\n" + re.sub(r"-([\d.]+)", r"(\1)", text).replace("5", "\N{FULLWIDTH DIGIT FIVE}") + "```"


def with_rows_reversed(text):
    header, *rows = text.split()
    return "\n".join([header, *reversed(rows)])


@pytest.mark.parametrize(
    "change",
    [
        with_byte_order_mark_and_windows_lines,
        with_decimal_commas,
        with_tabs_and_capitals,
        with_a_title_blank_rows_and_spaces,
        with_quoted_columns_reversed,
        with_a_fence_wide_digits_and_bracketed_negatives,
        with_rows_reversed,
    ],
)
def test_a_trajectory_reads_the_same_however_it_was_saved(change, own_log, short_log):
    rewrite(own_log / "trajectory.csv", change)
    np.testing.assert_array_equal(camera_poses(own_log), camera_poses(short_log))


@settings(max_examples=30)
@given(
    seed=st.integers(0, 10**6), scale=st.sampled_from([1, 1e3, 5e6]), form=st.sampled_from([",.", ";,", "\t.", "tum"])
)
def test_any_trajectory_comes_back_from_any_form(seed, scale, form, tmp_path_factory):
    rng = np.random.default_rng(seed)
    times = 1.7e9 + np.cumsum(rng.uniform(0.01, 1, 6))
    positions = scale * rng.normal(size=(6, 3))
    rotations = Rotation.random(6, rng)
    rows = [["time", "x", "y", "z", "qx", "qy", "qz", "qw"]]
    rows += [[f"{value:.17g}" for value in row] for row in np.c_[times, positions, rotations.as_quat()]]

    folder = tmp_path_factory.mktemp("trajectory")
    if form == "tum":
        path = folder / "t.tum"
        path.write_text("# " + "\n".join("  ".join(row) for row in rows))
    else:
        delimiter, decimal_mark = form
        path = folder / "t.csv"
        path.write_text("\n".join(delimiter.join(row) for row in rows).replace(".", decimal_mark))

    table, _ = read_trajectory_file(path)
    np.testing.assert_array_equal(np.c_[table.times_s, table.positions], np.c_[times, positions])
    np.testing.assert_allclose(table.rotations().as_matrix(), rotations.as_matrix(), atol=1e-9)


@pytest.mark.parametrize("row", ["1;458,812.5;-5,429;0;0.8;0;0;0.6", "1;458.812,5;-5.429;0;0,8;0;0;0,6"])
def test_the_quaternions_tell_a_thousands_mark_from_a_decimal_one(row, tmp_path):
    (tmp_path / "t.csv").write_text(f"time;x;y;z;qw;qx;qy;qz\n{row}")
    table, _ = read_trajectory_file(tmp_path / "t.csv")
    assert table.positions.tolist() == [[458812.5, -5429, 0]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda line: line.replace(".", ","), "has 16 cells"),
        (lambda line: line[:20], "has 3 cells"),
        (lambda line: line + " m", " m', which is not a plain number"),
        (lambda line: "#VALUE!" + line[line.index(",") :], "'#VALUE!'"),
        (with_x("n/a"), "x is 'n/a'"),
        (with_x(""), "x is blank"),
        (with_x("nan"), "is not a pose"),
        (with_x("1000000"), "too far"),
    ],
)
def test_a_wrong_row_is_named_and_its_pictures_are_posed_from_the_others(change, message, own_log, short_log):
    change_second_pose(own_log, change)
    np.testing.assert_allclose(camera_poses(own_log), camera_poses(short_log), atol=0.06)
    (warning,) = open_log(own_log).warnings
    assert "line 3: " in warning
    assert message in warning


def test_a_trajectory_with_no_readable_row_is_refused_with_the_cause(own_log):
    rewrite(own_log / "trajectory.csv", lambda text: text.replace(".", ","))
    with pytest.raises(RoadError, match="Line 2: has 16 cells"):
        open_log(own_log)


@pytest.mark.parametrize("row_step_s", [0.01, 0.5])
def test_pictures_just_beyond_the_trajectory_are_posed_by_its_motion(row_step_s, tmp_path):
    rows = drive_at(np.arange(1, 3.001, row_step_s))
    log = open_log(write_folder(tmp_path, rows, picture_times=[0.5, 0.909, 0.996, 2, 3.1]))
    assert_drives(log, drive_at([0.909, 0.996, 2, 3.1]), atol_m=0.01)
    (warning,) = log.warnings
    assert warning.endswith("no gap over 2 s): 0.5.jpg.")


def test_real_pictures_before_the_first_pose_are_kept(real_data):
    log = open_log(real_data / "ddad")
    assert [len(frame.views) for frame in log.frames] == [6, 6, 6]
    assert not log.warnings


def test_hidden_files_letter_case_and_the_spelling_of_times_change_nothing(own_log, short_log):
    (own_log / "cameras/front/._000.000.jpg").write_bytes(b"x")
    (own_log / "cameras/front/000.500.jpg").rename(own_log / "cameras/front/000.500.JPG")
    (own_log / "labels/front/000.500.png").rename(own_log / "labels/front/0.5.png")
    (own_log / "cameras/back").rename(own_log / "cameras/Back")
    (own_log / "Masks").mkdir()
    (own_log / "Masks/front.PNG").touch()
    np.testing.assert_array_equal(camera_poses(own_log), camera_poses(short_log))
    log = open_log(own_log)
    front, back = log.frames[1].views
    assert (front.labels.name, front.mask.name, back.mask) == ("0.5.png", "front.PNG", None)
    assert not log.warnings


def test_each_thing_that_the_rig_has_no_use_for_is_named_once(own_log):
    for path in ("cameras/left/0.jpg", "labels/left/0.png", "lidar/bumper/0.bin", "masks/frnot.png"):
        (own_log / path).parent.mkdir()
        (own_log / path).touch()
    (own_log / "labels/front/000.500.png").rename(own_log / "labels/front/2.png")
    warnings = open_log(own_log).warnings
    for warning, name in zip(warnings, ("left", "bumper", "frnot.png", "time of 2.png"), strict=True):
        assert name in warning


@pytest.mark.parametrize(("line", "delay_s"), [("first", 0.02), ("middle", 0), ("last", -0.02)])
def test_a_rolling_shutters_view_is_that_of_its_middle_line(line, delay_s, tmp_path):
    shutter = {"readout_s": 0.04, "Direction": "Left ", "stamped_line": line}
    log = open_log(write_folder(tmp_path, drive_at(np.arange(0, 3, 0.1)), picture_times=[1, 2], shutter=shutter))
    assert_drives(log, drive_at([1 + delay_s, 2 + delay_s]))
    assert [view.time_s for view in log.views] == [1 + delay_s, 2 + delay_s]
    assert {view.shutter for view in log.views} == {RollingShutter(0.04, "left")}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"fx"', '"focal"', "unknown field `focal`"),
        ("null", '"EPSG:4326"', "should be degrees, but change too fast"),
        ("null", '"EPSG:5773"', "does not give places on the Earth"),
        ('"fx"', '"depth_unit_m": NaN, "fx"', "'front' of cameras.*depth_unit_m"),
        ('"fx"', '"distortion": [0, NaN, 0, 0], "fx"', "distortion holds NaN"),
        ('"fx"', '"shutter": {"readout_s": 30}, "fx"', "readout_s"),
        ("}\n", "\n", r"rig\.json, line \d+"),
    ],
)
def test_a_mistake_in_the_rig_is_named(old, new, message, own_log):
    rewrite(own_log / "rig.json", lambda text: text.replace(old, new, 1))
    with pytest.raises(RoadError, match=message):
        open_log(own_log)


@pytest.mark.parametrize("suffix", [".npy", ".ply"])
def test_point_clouds_of_other_kinds(suffix, own_log):
    sweep = open_log(own_log).frames[0].sweeps[0]
    points = sweep.points()
    path = sweep.loader.file.with_suffix(suffix)
    sweep.loader.file.unlink()
    if suffix == ".npy":
        np.save(path, points.astype(float))
    else:
        trimesh.PointCloud(points).export(path)
    np.testing.assert_array_equal(open_log(own_log).frames[0].sweeps[0].points(), points)


def test_a_depth_maps_pixel_becomes_a_point_in_its_cameras_frame(own_log):
    depth_mm = np.zeros((270, 480), np.uint16)
    depth_mm[218, 71] = 8000
    (own_log / "depth/front").mkdir(parents=True)
    Image.fromarray(depth_mm).save(own_log / "depth/front/000.000.png")
    depth_map, _ = open_log(own_log).frames[0].sweeps
    # The focal length is 336 pixels, and the centre is at 239.5, 134.5.
    np.testing.assert_allclose(depth_map.points(), [[-168.5 / 42, 83.5 / 42, 8]], rtol=1e-6)
