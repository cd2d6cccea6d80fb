"""Splitting LiDAR returns, and the sources of ground that hand them out."""

from dataclasses import dataclass

import numpy as np
import pytest

from roadvggt.core.errors import RoadError
from roadvggt.core.poses import rigid
from roadvggt.geometry.ground import Ground
from roadvggt.geometry.returns import split_returns
from roadvggt.geometry.sources.lidar import LidarGround, LidarReturns
from roadvggt.geometry.sources.plane import PlaneGround
from roadvggt.logs.log import Frame, Sweep
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.progress import Report


def ground_points(height_at=lambda x, y: 0 * x):
    """Every 25 cm, from 3 m to 25 m away."""
    x, y = np.mgrid[-25:25:0.25, -25:25:0.25].reshape(2, -1) + 0.02
    is_in_range = (np.hypot(x, y) > 3) & (np.hypot(x, y) < 25)
    return np.c_[x, y, height_at(x, y)][is_in_range].astype(np.float32)


def pole(x, y, heights):
    return np.array([[x, y, z] for z in heights], np.float32)


GROUNDS = {
    "level": lambda x, y: 0 * x,
    "under a sensor's origin": lambda x, y: 0 * x - 1.8,
    "a slope": lambda x, y: 0.05 * x - 0.02 * y,
    "a dip": lambda x, y: 0.002 * x**2,
    "a kerb": lambda x, y: 0.15 * (y > 4),
}


@pytest.mark.parametrize("name", GROUNDS)
def test_bare_ground_is_all_ground(name):
    points = ground_points(GROUNDS[name])
    returns = split_returns(points)
    np.testing.assert_array_equal(returns.ground, points)
    assert len(returns.clutter) == 0


def test_a_pole_on_a_slope_is_clutter_and_its_foot_is_not_ground():
    ground = ground_points(lambda x, y: 0.05 * x)
    heights = np.array([0.5, 1.0, 1.5])
    standing = pole(10.02, 5.02, 0.5 + heights)
    foot = pole(10.02, 5.02, [0.6])
    returns = split_returns(np.concatenate([ground, standing, foot]))
    np.testing.assert_array_equal(returns.clutter, standing)
    np.testing.assert_allclose(returns.clutter_heights, heights, atol=0.03)
    to_pole_m = np.abs(returns.ground[:, :2] - (10.02, 5.02)).max(1)
    assert to_pole_m.min() == pytest.approx(0.25, abs=0.001)
    assert len(ground) - 9 <= len(returns.ground) < len(ground)


def test_a_branch_hides_no_ground_and_a_pit_is_clutter():
    ground = ground_points()
    branch = pole(10.02, 5.02, [3])
    pit = pole(-10.02, 5.02, [-2])
    returns = split_returns(np.concatenate([ground, branch, pit]))
    np.testing.assert_array_equal(returns.ground, ground)
    np.testing.assert_array_equal(returns.clutter, pit)


@pytest.mark.parametrize("points", [ground_points()[:99], ground_points(lambda x, y: 0 * x + 5)], ids=["few", "high"])
def test_a_sweep_with_no_ground_to_start_from_gives_nothing(points):
    returns = split_returns(points)
    assert len(returns.ground) == len(returns.clutter) == 0


@dataclass
class Cloud:
    """A sweep's loader. Without points it is a broken file."""

    points: np.ndarray | None
    location = "a sweep"

    def read_points(self):
        if self.points is None:
            raise RoadError("a sweep: cannot be read.")
        return self.points


def frame_at(x, *clouds, z=0):
    pose = rigid(translation=(x, 0, z))
    sweeps = tuple(Sweep(id=f"at {x}", loader=Cloud(cloud), time_s=x, world_from_lidar=pose) for cloud in clouds)
    return Frame(time_s=x / 10, world_from_ego=pose, views=(), sweeps=sweeps)


def lidar_source(frames, report):
    return LidarGround(frames, LidarReturns(frames, report), otherwise=PlaneGround(len(frames), report))


def test_only_a_frame_far_from_any_sweep_falls_back_to_the_plane():
    points = ground_points(lambda x, y: 0 * x - 0.3)
    report = Report()
    source = lidar_source([frame_at(0, points), frame_at(10), frame_at(20)], report)
    swept, covered, far = map(source.returns, range(3))
    np.testing.assert_array_equal(swept.ground, points)
    assert covered.measured
    assert len(covered.ground) == 0
    assert not far.measured
    assert not far.ground[:, 2].any()
    assert np.linalg.norm(far.ground, axis=1).max() == pytest.approx(26)
    source.report()
    (finding,) = report.findings
    assert "1 of 3 frames have no LiDAR near them." in str(finding)


def test_a_broken_sweep_and_returns_on_the_car_or_out_of_reach_are_left_out():
    points = ground_points()
    unwanted = np.concatenate([pole(2, 0, [0, 1]), pole(27, 0, [0, 1])])
    report = Report()
    lidar = LidarReturns([frame_at(0, None, np.concatenate([points, unwanted]))], report)
    np.testing.assert_array_equal(lidar.of_frame(0).ground, points)
    assert len(lidar.of_frame(0).clutter) == 0
    assert lidar.broken_sweeps == {"at 0"}
    (finding,) = report.findings
    assert "a sweep: cannot be read." in str(finding)


def height_at(field, x, y):
    ((i, j),) = field.cells_of(np.array([[x, y]]))
    return field.heights[i, j]


def test_a_field_takes_no_points_from_the_plane_or_from_a_withheld_frame():
    frames = [frame_at(0, ground_points(lambda x, y: 0 * x - 0.3)), frame_at(2, ground_points()), frame_at(18)]
    ground = Ground(frames, lidar_source(frames, Report()), Runtime(), withheld=frozenset({1}))
    assert height_at(ground.under(2), 18, 0) == pytest.approx(-0.3, abs=0.001)


def test_without_lidar_the_ground_is_under_the_wheels():
    frames = [frame_at(x, z=7) for x in (0, 5, 10)]
    ground = Ground(frames, lidar_source(frames, Report()), Runtime())
    assert height_at(ground.under(0), 12, 3) == pytest.approx(7, abs=0.001)


def test_a_wait_at_the_lights_does_not_crowd_out_the_sweeps_beyond_it():
    frames = [frame_at(x) for x in [0] * 200 + list(range(2, 100, 2))]
    around = Ground(frames, lidar_source(frames, Report()), Runtime()).frames_around(0)
    assert len(around) <= 48
    assert {frames[index].position[0] for index in around} == set(range(0, 52, 2))
