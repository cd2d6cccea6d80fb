"""The plain folder, however its files were saved, and its messages for mistakes in them."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from roadvggt import RoadError, open_log
from roadvggt.logs.trajectory_file import read_trajectory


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

    trajectory = read_trajectory(path)
    poses = np.array([trajectory.at(time) for time in times])
    np.testing.assert_allclose(poses[:, :3], np.dstack([rotations.as_matrix(), positions]), atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda line: line.replace(".", ","), "line 3: has 16 cells"),
        (lambda line: line + " m", r"line 3: '.* m' is not a plain number"),
        (lambda line: "#VALUE!" + line[line.index(",") :], "line 3: '#VALUE!'"),
    ],
)
def test_an_unreadable_row_is_named(change, message, own_log):
    change_second_pose(own_log, change)
    with pytest.raises(RoadError, match=message):
        open_log(own_log)


def test_a_picture_between_rows_gets_an_interpolated_pose(own_log, short_log):
    change_second_pose(own_log, with_x("nan"))
    np.testing.assert_allclose(camera_poses(own_log), camera_poses(short_log), atol=0.06)
    assert "line 3: is not a pose" in open_log(own_log).warnings[0]


def test_a_pose_far_away_costs_only_its_frame(own_log):
    change_second_pose(own_log, with_x("1000000"))
    log = open_log(own_log)
    assert [frame.time_s for frame in log.frames] == [0, 1, 1.5]
    assert "too far" in log.warnings[0]


def test_hidden_files_and_upper_case_endings_change_nothing(own_log, short_log):
    (own_log / "cameras/front/._000.000.jpg").write_bytes(b"x")
    (own_log / "cameras/front/000.500.jpg").rename(own_log / "cameras/front/000.500.JPG")
    np.testing.assert_array_equal(camera_poses(own_log), camera_poses(short_log))
    assert not open_log(own_log).warnings


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"fx"', '"focal"', "unknown field `focal`"),
        ("null", '"EPSG:4326"', "not a projected"),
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
