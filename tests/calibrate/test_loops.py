"""Second passes over the generated street, with its front camera."""

from dataclasses import replace

import numpy as np
import pytest
from flaws import paint_in_place
from second_pass import drifted, gaps_m, in_two_passes, later

from roadvggt import open_log, reconstruct
from roadvggt.calibrate.poses.drift import DriftWalk
from roadvggt.calibrate.poses.passes import Closure, find_revisits
from roadvggt.calibrate.poses.wide_search import Fit
from roadvggt.core.poses import nudge
from roadvggt.demo import write_demo
from roadvggt.demo.street import Street
from roadvggt.logs.log import Frame

STREET = Street(length_m=35, built_up=False)


def front_log(folder, street):
    write_demo(folder / "log", (street,), width=480, cameras=("front",))
    return open_log(folder / "log")


@pytest.fixture(scope="module")
def one_pass(tmp_path_factory):
    return front_log(tmp_path_factory.mktemp("street"), STREET)


@pytest.fixture(scope="module")
def clean_map(one_pass, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    reconstruct(in_two_passes(one_pass)[0]).save(folder)
    return folder


@pytest.mark.parametrize("shift", [(2.82, 1.03, 0), (0, 0, 2.5), (-3, 9.5, -6)], ids=["along", "above", "far"])
def test_a_pass_that_is_as_far_off_as_gps_errs_lines_up(shift, one_pass, clean_map, tmp_path):
    log, shares = in_two_passes(one_pass)
    road = reconstruct(drifted(log, shares, shift, yaw_deg=0))
    road.save(tmp_path)
    paint = paint_in_place(tmp_path, clean_map)
    assert min(paint.placed, paint.found) >= 0.9
    assert np.linalg.norm(gaps_m(road, log).mean(0)) < 0.03  # single frames scatter by 4 cm, even from an exact log
    assert not road.warnings


def test_a_car_parks_next_floor_stays_apart(one_pass, tmp_path):
    upstairs = front_log(tmp_path, replace(STREET, start=(0, 0, 2.5), seed=1))
    log = replace(one_pass, frames=one_pass.frames[::2] + [later(frame) for frame in upstairs.frames[1::2]])
    road = reconstruct(log)
    np.testing.assert_allclose(np.array(road.survey.trajectory)[:, :3, 3], [f.position for f in log.frames], atol=0.05)
    assert ["kept as two decks" in warning for warning in road.warnings] == [True]


def test_a_pass_with_no_clear_fit_stays_as_logged_and_is_named(one_pass, tmp_path):
    another = front_log(tmp_path, replace(STREET, heading=1.2, start=(6, -12, 0), seed=1))
    log = replace(one_pass, frames=one_pass.frames[::2] + [later(frame) for frame in another.frames[::2]])
    road = reconstruct(log)
    positions = np.array(road.survey.trajectory)[:, :2, 3]
    np.testing.assert_allclose(positions, [frame.position[:2] for frame in log.frames], atol=0.3)
    assert any("Frames 5 to 9 come by an earlier pass, but the two have no clear fit" in each for each in road.warnings)


def test_passes_that_look_in_opposite_directions_line_up(tmp_path):
    write_demo(tmp_path, (STREET,), width=480, cameras=("front", "back"))
    log = open_log(tmp_path)
    ahead = [replace(frame, views=(frame.views[0],)) for frame in log.frames]
    behind = [later(replace(frame, views=(frame.views[1],))) for frame in log.frames]
    log = replace(log, frames=ahead + behind)
    road = reconstruct(drifted(log, np.repeat([0, 1], len(ahead)), (-4, 3, 2.5), yaw_deg=1))
    assert np.abs(gaps_m(road, log)).max() < 0.11


def circling(radius_m, climb_m):
    """Frames without sensors, a metre apart, for a lap and a half that climbs so much in each lap."""
    angles = np.arange(0, 3 * np.pi, 1 / radius_m)
    places = np.c_[radius_m * np.sin(angles), -radius_m * np.cos(angles), climb_m * angles / (2 * np.pi)]
    return [Frame(index / 10, nudge(places[index], (0, 0, angle)), (), ()) for index, angle in enumerate(angles)]


def test_a_quick_climb_is_a_ramp_and_a_slow_one_may_be_drift():
    assert not find_revisits(circling(radius_m=9, climb_m=3.5))
    assert find_revisits(circling(radius_m=40, climb_m=3.5))


def test_a_large_drift_in_unbroken_driving_is_spread_along_it_without_turning_it():
    frames = circling(radius_m=40, climb_m=0)
    shift = np.array([6, -8, 2.5])
    closure = Closure(
        earlier=10, later=261, fit=Fit(centre=frames[261].position - shift / 2, shift=shift, yaw=0, score=99)
    )
    drifts, lifts_m = DriftWalk(frames, [closure]).solve()
    moves = np.c_[drifts[:, :2], lifts_m]
    np.testing.assert_allclose(moves[261] - moves[10], shift, atol=0.05)
    assert np.abs(np.diff(moves, axis=0)).max() < 0.06
    assert np.degrees(np.abs(drifts[:, 2])).max() < 0.1
