"""A log with an ordinary flaw gives the clean log's map, and says what was mended."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from flaws import FLAWS, map_of, paint_in_place, remove_lidar

from roadvggt import open_log, open_map, reconstruct
from roadvggt.calibrate.poses.path import with_later_pictures
from roadvggt.check.clock import measure_clock
from roadvggt.core.settings import PredictionSettings
from roadvggt.demo import write_demo
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.runtime.context import default_runtime
from roadvggt.segment.labeller import Labeller

NOISE = r"stray by about (\S+) m"
CLOCK = r"fit the LiDAR best (\S+) s"
HEIGHT = r"origin to be (\S+) m above"


@pytest.fixture(scope="module")
def clean_logs(tmp_path_factory):
    """The demo street with its front camera, by whether it has LiDAR."""
    with_lidar = tmp_path_factory.mktemp("flaws") / "lidar"
    write_demo(with_lidar, cameras=("front",))
    without_lidar = shutil.copytree(with_lidar, with_lidar.with_name("camera"))
    remove_lidar(without_lidar)
    return {True: with_lidar, False: without_lidar}


def mended_amounts(map_folder):
    """The number in each warning of a mend, by its pattern."""
    warnings = " ".join(open_map(map_folder).survey.warnings)
    return {pattern: float(found[1]) for pattern in (NOISE, CLOCK, HEIGHT) if (found := re.search(pattern, warnings))}


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("noise-1", {NOISE: pytest.approx(1, abs=0.4)}),
        ("camera-noise-0.5", {NOISE: pytest.approx(0.5, abs=0.2)}),
        ("late", {CLOCK: pytest.approx(-0.3, abs=0.02)}),
        ("camera-origin", {HEIGHT: pytest.approx(0.35, abs=0.03)}),
    ],
)
def test_the_paint_lies_where_the_clean_log_puts_it(name, told, clean_logs, tmp_path):
    flaw = FLAWS[name]
    clean = clean_logs[flaw.has_lidar]
    flawed = shutil.copytree(clean, tmp_path / name)
    flaw.make(flawed, 0)
    paint = paint_in_place(map_of(flawed), map_of(clean))
    assert paint.placed >= 0.9
    assert paint.found >= 0.9
    assert mended_amounts(map_of(flawed)) == told
    assert mended_amounts(map_of(clean)) == {}


def test_without_lidar_exact_poses_are_not_slid_along_the_road(real_data):
    log = open_log(real_data / "kitti-raw")
    log = replace(log, frames=[replace(frame, views=frame.views[:1], sweeps=()) for frame in log.frames[:12]])
    refined = np.array([picture.world_from_sensor for picture in reconstruct(log).survey.pictures])
    moves = np.linalg.solve([view.world_from_camera for view in log.views], refined)[:, :3, 3]
    _, down_m, ahead_m = moves.T
    assert abs(ahead_m.mean()) < 0.02
    assert np.ptp(down_m) < 0.03


@pytest.mark.parametrize(("scene", "later_s", "expected_s"), [("scene-0061", 0.3, -0.3), ("scene-1077", 0, None)])
def test_a_real_clock_is_measured_by_day_and_not_invented_at_night(scene, later_s, expected_s, real_data):
    log = open_log(real_data / "nuscenes-singapore", scene)
    frames = with_later_pictures(log.frames, later_s)
    runtime = default_runtime()
    labeller = Labeller(PredictionSettings(), log.views, runtime)
    offset_s = measure_clock(frames, LidarReturns(frames, runtime.report), labeller, runtime.threads)
    assert offset_s == pytest.approx(expected_s, abs=0.04)


def test_without_lidar_a_clock_is_measured_where_a_turn_ends(real_data):
    log = open_log(real_data / "nuscenes", "scene-0916")
    frames = [replace(frame, sweeps=()) for frame in log.frames]
    warnings = reconstruct(replace(log, frames=with_later_pictures(frames, 0.3))).survey.warnings
    offset_s = re.search(r"fit the car's turns best (\S+) s", " ".join(warnings))[1]
    assert float(offset_s) == pytest.approx(-0.3, abs=0.05)
