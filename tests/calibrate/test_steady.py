"""Measuring and steadying noisy poses, and moving pictures in time, on a drive that brakes into a corner."""

from dataclasses import replace

import numpy as np
import pytest

from roadvggt import list_scenes, open_log
from roadvggt.calibrate.poses.noise import measure_noise
from roadvggt.calibrate.poses.path import with_later_pictures
from roadvggt.calibrate.poses.steady import steady_frames
from roadvggt.check.motion import check_motion
from roadvggt.core.poses import nudge, rigid
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Frame, Sweep, View
from roadvggt.runtime.progress import Report

EGO_FROM_CAMERA = rigid(None, (1.5, 0, 1.6))
TIMES_S = np.arange(-1, 41, 0.01)
IN_CORNER = np.exp(-0.5 * ((TIMES_S - 20) / 3) ** 2)
SPEEDS = 10 - 5 * IN_CORNER
HEADINGS = np.cumsum(0.2 * IN_CORNER) * 0.01
XY = np.cumsum(SPEEDS * [np.cos(HEADINGS), np.sin(HEADINGS)], axis=1) * 0.01


def pose_at(time_s):
    x, y, heading = (np.interp(time_s, TIMES_S, values) for values in (*XY, HEADINGS))
    return nudge((x, y, 0), (0, 0, heading))


def frame_at(time_s):
    pose = pose_at(time_s)
    view = View(
        id=f"{time_s}",
        loader=None,
        camera="front",
        time_s=time_s,
        intrinsics=None,
        world_from_camera=pose @ EGO_FROM_CAMERA,
    )
    return Frame(time_s, pose, (view,), ())


def drive(rate_hz):
    return [frame_at(time_s) for time_s in np.arange(0, 40, 1 / rate_hz)]


def with_noise(frames, sigma_m, seed=0, fix_every=1):
    """A GPS's. Between its fixes, the error changes evenly."""
    indices = np.arange(len(frames))
    fixes = np.arange(0, len(frames) + fix_every, fix_every)
    errors = [
        np.interp(indices, fixes, axis) for axis in np.random.default_rng(seed).normal(0, sigma_m, (3, len(fixes)))
    ]
    return [frame.moved(rigid(None, error)) for frame, error in zip(frames, np.transpose(errors), strict=True)]


def eyes(frames):
    return np.array([frame.views[0].world_from_camera[:3, 3] for frame in frames])


@pytest.mark.parametrize("rate_hz", [1, 2, 10])
def test_noise_is_measured_and_a_corner_is_none(rate_hz):
    assert measure_noise(drive(rate_hz)).position_m < 0.005
    measured_m = [measure_noise(with_noise(drive(rate_hz), 0.5, seed)).position_m for seed in range(8)]
    assert np.mean(measured_m) == pytest.approx(0.5, rel=0.15)


def test_noise_is_seen_in_poses_that_were_drawn_between_fixes():
    measured_m = [measure_noise(with_noise(drive(10), 0.5, seed, fix_every=10)).position_m for seed in range(8)]
    assert 0.3 < np.mean(measured_m) < 0.5


@pytest.mark.parametrize("name", ["nuscenes", "nuscenes-singapore", "kitti-raw", "semantic-kitti"])
def test_no_real_drive_is_taken_for_noisy(name, real_data):
    for scene in list_scenes(real_data / name):
        assert not measure_noise(open_log(real_data / name, scene).frames).is_large


@pytest.mark.parametrize(("rate_hz", "fix_every"), [(2, 1), (10, 1), (10, 10)])
def test_steadied_steps_are_within_reach_of_matching(rate_hz, fix_every):
    true = drive(rate_hz)
    noisy = with_noise(true, 1.0, fix_every=fix_every)
    errors = eyes(steady_frames(noisy, measure_noise(noisy))) - eyes(true)
    half_second = rate_hz // 2
    assert np.linalg.norm(errors[half_second:] - errors[:-half_second], axis=1).max() < 0.7
    assert np.sqrt(np.mean(errors**2)) < 0.5


@pytest.mark.parametrize("rate_hz", [2, 10, 30])
@pytest.mark.parametrize("is_parked", [False, True])
def test_the_quick_checks_let_noisy_fixes_in(rate_hz, is_parked):
    frames = drive(rate_hz)
    if is_parked:
        frames = [replace(frame, world_from_ego=np.eye(4)) for frame in frames]
    for seed in range(3):
        noisy = with_noise(frames, 1.0, seed)
        assert check_motion(noisy, LidarReturns(noisy, Report())) == []


def test_the_quick_checks_still_see_a_noisy_car_move_sideways():
    turned = nudge(0, (0, 0, np.pi / 2))
    frames = [replace(frame, world_from_ego=frame.world_from_ego @ turned) for frame in with_noise(drive(10), 1.0)]
    (finding,) = check_motion(frames, LidarReturns(frames, Report()))
    assert "sideways" in finding.problem


def test_later_pictures_are_posed_further_on_and_meet_the_sweeps_of_their_time():
    frames = [
        replace(frame, sweeps=(Sweep(id="", loader=None, time_s=frame.time_s, world_from_lidar=frame.world_from_ego),))
        for frame in drive(2)
    ]
    retimed = with_later_pictures(frames, 0.4)
    np.testing.assert_allclose(eyes(retimed), eyes([frame_at(frame.time_s + 0.4) for frame in frames]), atol=0.005)
    assert [sweep.time_s for sweep in retimed[10].sweeps] == [frames[11].time_s]
    assert sum(len(frame.sweeps) for frame in retimed) == len(frames)


def test_a_long_drive_keeps_its_place_though_its_headings_are_all_askew():
    true = drive(2)
    askew = [replace(frame, world_from_ego=frame.world_from_ego @ nudge(0, (0, 0, np.radians(1.5)))) for frame in true]
    noisy = with_noise(askew, 0.5)
    assert np.abs(eyes(steady_frames(noisy, measure_noise(noisy))) - eyes(true)).max() < 0.8


def test_a_sweep_between_two_frames_loses_the_error_of_its_own_fix():
    frames = []
    errors = np.random.default_rng(1).normal(0, 1, (len(drive(2)), 3))
    for frame, error in zip(with_noise(drive(2), 1.0), errors, strict=True):
        time_s = frame.time_s + 0.2
        sweep = Sweep(id="top/0", loader=None, time_s=time_s, world_from_lidar=rigid(None, error) @ pose_at(time_s))
        frames.append(replace(frame, sweeps=(sweep,)))
    steadied = steady_frames(frames, measure_noise(frames))
    frame_errors = np.array([frame.position - pose_at(frame.time_s)[:3, 3] for frame in steadied])
    sweeps = [frame.sweeps[0] for frame in steadied]
    sweep_errors = np.array([(sweep.world_from_lidar - pose_at(sweep.time_s))[:3, 3] for sweep in sweeps])
    assert (sweep_errors - frame_errors).std(0).max() < 0.15
