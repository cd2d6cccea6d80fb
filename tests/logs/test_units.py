"""A plain folder in any coordinate system and units gives the same drive, in seconds and true metres."""

import shutil

import msgspec
import numpy as np
import pyproj
import pytest
from scipy.spatial.transform import Rotation
from writers_folder import HEADER, Drive, assert_drives, drive_at, write_folder

from roadvggt import RoadError, open_log
from roadvggt.maps.identity import track_of
from roadvggt.pipeline.identify import identify_drive

TIMES_S = np.arange(0, 4, 0.5)
KARLSRUHE = ("EPSG:32632", (458800, 5429000, 110))
SAN_FRANCISCO = ("EPSG:32610", (551000, 4180000, 20))
SINGAPORE = ("EPSG:32648", (365000, 143000, 15))
SYDNEY = ("EPSG:32756", (334000, 6250000, 30))
US_FOOT_M = 1200 / 3937


def placed(place, **shape):
    _, offset = place
    drive = drive_at(TIMES_S, **shape)
    return drive._replace(positions=drive.positions + offset)


def in_degrees(points, crs):
    return pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(*points[:, :2].T)


def in_system(drive, zone, crs, height_unit_m=1.0):
    """Its headings are from true east in degrees and in Mercator, and from the grid's in any other projection."""
    ahead = drive.positions + drive.rotations.apply((1, 0, 0))
    transformer = pyproj.Transformer.from_crs(zone, crs, always_xy=True)
    x, y = transformer.transform(*drive.positions[:, :2].T)
    if crs in ("EPSG:4326", "EPSG:3857"):
        bearings, _, _ = pyproj.Geod(ellps="WGS84").inv(*in_degrees(drive.positions, zone), *in_degrees(ahead, zone))
        yaws = np.radians(90 - bearings)
    else:
        ahead_x, ahead_y = transformer.transform(*ahead[:, :2].T)
        yaws = np.arctan2(ahead_y - y, ahead_x - x)
    _, pitches, rolls = drive.rotations.as_euler("ZYX").T
    rotations = Rotation.from_euler("ZYX", np.c_[yaws, pitches, rolls])
    return Drive(drive.times, np.c_[x, y, drive.positions[:, 2] / height_unit_m], rotations)


@pytest.mark.parametrize(
    ("place", "crs", "height_unit_m"),
    [
        (KARLSRUHE, "EPSG:3857", 1),
        (SINGAPORE, "EPSG:3857", 1),
        (KARLSRUHE, "EPSG:4326", 1),
        (SYDNEY, "EPSG:4326", 1),
        (SAN_FRANCISCO, "EPSG:2227", US_FOOT_M),
        (SAN_FRANCISCO, "EPSG:2227", 1),
        (SAN_FRANCISCO, "EPSG:2227+6360", US_FOOT_M),
        (SAN_FRANCISCO, "EPSG:2227+5703", 1),
    ],
)
def test_a_system_that_is_not_true_to_scale_gives_way_to_utm(place, crs, height_unit_m, tmp_path):
    zone, _ = place
    drive = placed(place)
    log = open_log(write_folder(tmp_path, in_system(drive, zone, crs, height_unit_m), crs=crs))
    assert log.crs == zone
    assert_drives(log, drive)
    assert not log.warnings


@pytest.mark.parametrize("crs", ["EPSG:25832", "EPSG:31467"])
def test_a_system_that_is_true_to_scale_is_kept(crs, tmp_path):
    drive = in_system(placed(KARLSRUHE), "EPSG:32632", crs)
    log = open_log(write_folder(tmp_path, drive, crs=crs))
    assert log.crs == crs
    assert_drives(log, drive, atol_m=0)


def test_geocentric_poses(tmp_path):
    drive = placed(KARLSRUHE)
    transformer = pyproj.Transformer.from_crs(pyproj.CRS("EPSG:32632").to_3d(), "EPSG:4978")
    ends = [drive.positions + drive.rotations.apply(axis) for axis in ((0, 0, 0), *np.eye(3))]
    positions, *axes = (np.column_stack(transformer.transform(*points.T)) for points in ends)
    rotations = Rotation.from_matrix(np.stack([axis - positions for axis in axes], axis=2))
    assert_drives(open_log(write_folder(tmp_path, Drive(TIMES_S, positions, rotations), crs="EPSG:4978")), drive)


def test_heights_beside_feet_on_a_level_road_are_feet_unless_the_header_says(tmp_path):
    drive = placed(SAN_FRANCISCO, slope=0)
    in_feet = in_system(drive, "EPSG:32610", "EPSG:2227", US_FOOT_M)
    log = open_log(write_folder(tmp_path / "feet", in_feet, crs="EPSG:2227"))
    assert_drives(log, drive)
    assert "`z (m)`" in log.warnings[0]
    in_metres = in_system(drive, "EPSG:32610", "EPSG:2227")
    header = HEADER.replace(",z,", ",z (m),")
    assert_drives(open_log(write_folder(tmp_path / "metres", in_metres, crs="EPSG:2227", header=header)), drive)


@pytest.mark.parametrize("place", [KARLSRUHE, SAN_FRANCISCO])
@pytest.mark.parametrize("crs", [None, "EPSG:4326", "EPSG:32632"])
@pytest.mark.parametrize("columns", [[0, 1, 2], [1, 0, 2]])
def test_latitude_and_longitude_in_x_and_y_either_way_round(place, crs, columns, tmp_path):
    zone, _ = place
    drive = placed(place)
    written = in_system(drive, zone, "EPSG:4326")
    log = open_log(write_folder(tmp_path, written._replace(positions=written.positions[:, columns]), crs=crs))
    assert log.crs == zone
    assert_drives(log, drive)


def test_degrees_whose_order_nothing_shows_need_their_names(tmp_path):
    drive = placed(KARLSRUHE, heading=0.89, turn_rate=0.001)  # it would go this way in the other place too
    written = in_system(drive, "EPSG:32632", "EPSG:4326")
    with pytest.raises(RoadError, match="Name those columns `lat` and `lon`"):
        open_log(write_folder(tmp_path / "unnamed", written))
    header = HEADER.replace("x,y,z,", "Longitude,Latitude,Altitude,")
    assert_drives(open_log(write_folder(tmp_path / "named", written, header=header)), drive)


def test_a_parked_cars_jitter_is_not_taken_for_degrees(tmp_path):
    drive = drive_at(np.arange(0, 10, 0.5))
    jitter_m = np.random.default_rng(0).normal(0, 1e-4, drive.positions.shape)
    parked = drive._replace(positions=np.array([8.4, 49, 0]) + jitter_m)
    assert_drives(open_log(write_folder(tmp_path, parked)), parked, atol_m=0)


def test_the_drift_of_a_long_stop_is_not_taken_for_degrees(tmp_path):
    drive = drive_at(np.arange(0, 20, 0.5))
    drive.positions[4:] = drive.positions[4] + 1e-5 * (drive.positions[4:] - drive.positions[4])
    assert_drives(open_log(write_folder(tmp_path, drive)), drive, atol_m=0)


def test_first_fixes_elsewhere_choose_neither_the_zone_nor_the_units(tmp_path):
    drive = placed(KARLSRUHE)
    written = in_system(drive, "EPSG:32632", "EPSG:4326")
    written.positions[:5] = 0
    log = open_log(write_folder(tmp_path, written))
    assert log.crs == "EPSG:32632"
    assert_drives(log, Drive(*(column[5:] for column in drive)))


@pytest.mark.parametrize("start_s", [0, 1700, 1.7e9])
@pytest.mark.parametrize(("row_step_s", "picture_step_s"), [(0.005, 0.04), (0.5, 0.5), (1, 1)])
@pytest.mark.parametrize(("row_ticks", "name_ticks"), [(1, 1), (1e3, 1e3), (1e6, 1e6), (1e9, 1e9), (1e9, 1), (1, 1e3)])
def test_times_in_any_unit(start_s, row_step_s, picture_step_s, row_ticks, name_ticks, tmp_path):
    rows = drive_at(np.arange(0, 2.001, row_step_s))
    pictures = drive_at(np.arange(0, 2.001, picture_step_s))
    written = rows._replace(times=(start_s + rows.times) * row_ticks)
    log = open_log(write_folder(tmp_path, written, (start_s + pictures.times) * name_ticks))
    assert_drives(log, pictures._replace(times=start_s + pictures.times))


@pytest.mark.parametrize(("row_step_s", "ticks", "crs"), [(0.02, 1e3, "EPSG:32632"), (1, 1, "EPSG:4326")])
def test_a_few_pictures_at_the_start_of_a_long_trajectory(row_step_s, ticks, crs, tmp_path):
    rows = drive_at(np.arange(0, 100 if ticks > 1 else 3000, row_step_s))
    rows = in_system(rows._replace(positions=rows.positions + KARLSRUHE[1]), "EPSG:32632", crs)
    log = open_log(write_folder(tmp_path, rows._replace(times=ticks * rows.times), ticks * np.arange(3), crs))
    assert [frame.time_s for frame in log.frames] == [0, 1, 2]
    assert np.linalg.norm(log.frames[1].position - log.frames[0].position) == pytest.approx(12, abs=0.01)


@pytest.mark.parametrize(("step_s", "speed_m_s"), [(10, 12), (1, 1e-6)])
def test_sparse_or_parked_seconds_stay_seconds(step_s, speed_m_s, tmp_path):
    drive = drive_at(step_s * np.arange(8), speed_m_s)
    assert_drives(open_log(write_folder(tmp_path, drive)), drive)


@pytest.mark.parametrize(
    "header",
    [
        "Time (ms),X [ft],Y [ft],Z [ft],q_w,q_x,q_y,q_z",
        "timestamp_ms,x_ft,y_ft,z_ft,qw,qx,qy,qz",
        f"{HEADER}\nms,ft,ft,ft,-,-,-,-",
        f"{HEADER}\n[ms],[ft],[ft],[ft]",
    ],
)
def test_units_that_the_file_states_are_used(header, tmp_path):
    drive = drive_at(TIMES_S)
    written = Drive(1000 * drive.times, drive.positions / 0.3048, drive.rotations)
    log = open_log(write_folder(tmp_path, written, header=header))
    assert_drives(log, drive)
    assert not log.warnings


def test_a_moved_log_is_still_the_drive_of_a_map_that_took_it_as_written(tmp_path):
    written = in_system(placed(KARLSRUHE), "EPSG:32632", "EPSG:3857")._replace(times=1000 * (TIMES_S + 20))
    folder = write_folder(tmp_path / "log", written, crs="EPSG:3857")
    poses = np.tile(np.eye(4), (len(TIMES_S), 1, 1))
    poses[:, :3, 3] = written.positions
    identity = identify_drive(open_log(folder))
    earlier = msgspec.structs.replace(identity, track=track_of(written.times, poses), written_track=[])

    moved = identify_drive(open_log(shutil.move(folder, tmp_path / "moved")))
    assert earlier.compare(moved) == moved.compare(earlier) == "same"
    elsewhere = written._replace(positions=written.positions + 5000)
    assert earlier.compare(identify_drive(open_log(write_folder(folder.with_name("b"), elsewhere, crs=3857)))) != "same"
