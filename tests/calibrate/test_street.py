"""Whole reconstructions against the generated street's truth."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from second_pass import drifted, gaps_m
from street_truth import figures, raster_cells, spoiled

from roadvggt import open_log, reconstruct
from roadvggt.core import classes
from roadvggt.core.pictures import read_rgb
from roadvggt.demo import LANE_M, write_demo
from roadvggt.demo.street import Street

STREET = Street()


@pytest.fixture(scope="module")
def mended(street_log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mended")
    reconstruct(spoiled(street_log, 0)).save(folder)
    return folder


def test_a_spoiled_log_gives_the_true_street(mended, street_log):
    found = figures(mended, STREET, street_log)
    assert found["marking_iou"] >= 0.7
    assert found["marking_iou_where_driven"] >= 0.8
    assert abs(found["line_width_error_cm"]) <= 2
    assert abs(found["kerb_height_error_cm"]) <= 2
    assert found["slope_error_deg"] <= 0.2
    assert found["unseen_percent"] < 1


def test_no_seam_car_or_moving_shadow_is_left_on_the_road(mended):
    points, _, colors = raster_cells(mended)
    _, labels, true_colors = STREET.truth(points)
    along, across = STREET.coordinates(points)
    asphalt = (labels == classes.ROAD) & (along > 0) & (along < STREET.length_m) & (np.abs(across) < 3.2)
    _, squares = np.unique(np.floor(points[asphalt, :2] / 0.5), axis=0, return_inverse=True)
    squares = squares.ravel()
    is_whole = np.bincount(squares) == 10 * 10  # cells of 5 cm
    for channel in range(3):
        sums = np.bincount(squares, colors[asphalt, channel])
        true_sums = np.bincount(squares, true_colors[asphalt, channel])
        ratios = sums[is_whole] / true_sums[is_whole]
        assert np.abs(ratios / np.median(ratios) - 1).max() < 0.1


def test_a_2_cm_map_has_no_holes_near_the_path(short_log, short_street, tmp_path):
    reconstruct(open_log(short_log), resolution=0.02).save(tmp_path)
    along, across = short_street.coordinates(raster_cells(tmp_path)[0])
    lane_cells = np.count_nonzero((along > -10) & (along < 20) & (np.abs(across - LANE_M) < 1.5))
    lane_m2 = 30 * 3 * (1 - LANE_M / short_street.radius_m)  # it is shorter than the bend's centre line
    assert lane_cells * 0.02**2 == pytest.approx(lane_m2, rel=0.001)


def largest_move(road, log):
    """Of any picture from its logged pose, in metres and in degrees."""
    refined = np.array([pose.world_from_sensor for pose in road.survey.pictures])
    change = np.abs(refined - np.array([view.world_from_camera for view in log.views]))
    return change[:, :3, 3].max(), np.degrees(change[:, :3, :3].max())


def test_a_parked_car_keeps_its_poses(short_log):
    log = open_log(short_log)
    frame = replace(log.frames[0], views=log.frames[0].views[:1])
    parked = replace(log, frames=[replace(frame, time_s=index / 2) for index in range(6)])
    metres, degrees = largest_move(reconstruct(parked), parked)
    assert metres < 0.005
    assert degrees < 0.02


def test_pictures_of_nothing_but_noise_keep_their_poses(own_log):
    rng = np.random.default_rng(0)
    for path in own_log.glob("cameras/*/*.jpg"):
        noise = rng.normal(40, 8, read_rgb(path).shape).clip(0).astype(np.uint8)
        _, jpeg = cv2.imencode(".jpg", noise)
        jpeg.tofile(path)
    log = open_log(own_log)
    metres, degrees = largest_move(reconstruct(log), log)
    assert metres < 0.01
    assert degrees < 0.05


def test_a_bridge_and_the_road_under_it_stay_two_decks(tmp_path):
    under = Street(length_m=28, built_up=False, heading=0, slope=0.0)
    over = Street(length_m=28, built_up=False, heading=np.pi / 2, slope=0.02, start=(14, -14, 6), seed=1)
    write_demo(tmp_path / "log", (under, over), width=480, cameras=("front", "back"))
    for deck, street in (("upper", over), ("lower", under)):
        road = reconstruct(open_log(tmp_path / "log"), deck=deck)
        road.save(tmp_path / deck)
        points = raster_cells(tmp_path / deck)[0]
        crossing = points[np.abs(points[:, :2] - (13.5, 0.5)).max(1) < 2]
        assert len(crossing) > 6000
        assert np.abs(crossing[:, 2] - street.truth(crossing)[0]).max() < 0.05
    means = road.gaussians.means.double().numpy()
    gaps_to_decks_m = [np.abs(means[:, 2] - street.truth(means)[0]) for street in (under, over)]
    assert np.minimum(*gaps_to_decks_m).max() < 0.3


def test_a_second_pass_that_has_drifted_lines_up_with_the_first(tmp_path):
    street = Street(length_m=32, built_up=False)
    write_demo(tmp_path, (street, street), width=480, cameras=("front",))
    log = open_log(tmp_path)
    frames_per_pass = len(log.frames) // 2
    road = reconstruct(drifted(log, np.repeat([0, 1], frames_per_pass)))
    gaps = gaps_m(road, log)
    assert len(gaps) == frames_per_pass
    assert np.abs(gaps).max() < 0.05
