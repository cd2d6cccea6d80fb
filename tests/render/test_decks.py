"""A video of roads that lie above one another shows the one that its camera drives on."""

import cv2
import numpy as np
import pytest
from drawn_roads import surface_of

from roadvggt import write_video
from roadvggt.core.columns import COLOR
from roadvggt.core.poses import nudge
from roadvggt.maps.camera_path import CameraPath
from roadvggt.maps.decks import Decks
from roadvggt.maps.viewpoints import Viewpoint, above

CELL_M = 0.2
FLOOR_M = 2.8
SLOPE = 0.08
"""The far end of each floor is higher than the near end of the next."""


@pytest.fixture(scope="module")
def car_park():
    """Three sloping floors: red, green and blue from the bottom up."""
    xy = np.mgrid[0:60:CELL_M, -6:6:CELL_M].reshape(2, -1).T + CELL_M / 2
    floors = [np.c_[xy, SLOPE * xy[:, 0] + floor * FLOOR_M] for floor in range(3)]
    return surface_of(np.concatenate(floors), np.eye(3).repeat(len(xy), 0), CELL_M)


def floor_shares(surface, floor, height, file):
    """[3] how much of the first frame of a drive along one floor is red, green and blue."""
    pitch = (0, -np.arctan(SLOPE), 0)
    poses = [nudge((x, 0, SLOPE * x + floor * FLOOR_M), pitch) for x in (5, 6)]
    write_video(surface, CameraPath.of_drive(np.array(poses), [0, 1], height=height), file, (160, 96), fps=1)
    _, bgr = cv2.VideoCapture(str(file)).read()
    return (bgr[..., ::-1] > 128).mean((0, 1))


@pytest.mark.parametrize("height", [0, 2, 12])
@pytest.mark.parametrize("floor", [0, 1, 2])
def test_a_video_shows_the_floor_that_it_drives_on_and_none_above(car_park, floor, height, tmp_path):
    shares = floor_shares(car_park, floor, height, tmp_path / "a.mp4")
    assert shares[floor] > 0.2
    assert shares[floor + 1 :].sum() == 0
    assert shares[:floor].sum() < shares[floor] / 2


def test_a_view_from_above_shows_the_floor_that_it_looks_at(car_park):
    target = np.array([30, 0, SLOPE * 30 + FLOOR_M])
    left = Decks(car_park).over_view(above(target, 30)).removed().whole()
    assert left.values[:, COLOR].sum(0).tolist() == pytest.approx([car_park.size / 3, car_park.size / 3, 0], abs=50)


def test_a_driver_who_looks_down_a_ramp_keeps_the_floor_under_the_wheels(car_park):
    ground = np.array([30, 0, SLOPE * 30 + 2 * FLOOR_M])
    viewpoint = Viewpoint(eye=np.add(ground, (0, 0, 1.7)), target=np.add(ground, (10, 0, 10 * SLOPE - 1.5)))
    assert Decks(car_park).over_view(viewpoint).removed().size == car_park.size


def test_a_spiral_ramp_is_uncovered_for_half_a_turn_each_way():
    turns, radii = np.mgrid[0:3:0.002, 8:13:0.15].reshape(2, -1)
    angles = 2 * np.pi * turns
    points = np.c_[radii * np.cos(angles), radii * np.sin(angles), FLOOR_M * turns]
    overhead = Decks(surface_of(points, 0.5, CELL_M)).over(np.array([[10, 0, FLOOR_M]]))
    assert not overhead.holds(points[turns < 1.4]).any()
    assert overhead.holds(points[turns > 1.6]).mean() > 0.99
