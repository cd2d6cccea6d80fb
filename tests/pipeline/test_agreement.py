"""Whole reconstructions of the demo street, sound and flawed: what is measured, left out and refused."""

import json
import shutil
from dataclasses import replace
from functools import partial

import agreement as flaws
import cv2
import numpy as np
import pytest
from street_truth import raster_cells

from roadvggt import RoadError, Workspace, measure, open_log, open_map, reconstruct
from roadvggt.core import classes
from roadvggt.core.pictures import read_rgb
from roadvggt.core.poses import nudge, rigid
from roadvggt.core.settings import PredictionSettings
from roadvggt.demo import write_demo
from roadvggt.demo.street import Street
from roadvggt.evaluate.scorer import WithheldScorer
from roadvggt.maps.measure import ASSUMED_SHARE, write_csv
from roadvggt.pipeline.drive import open_drive
from roadvggt.pipeline.method import solve_drive
from roadvggt.pipeline.models import choose_models
from roadvggt.runtime.context import default_runtime

STREET = Street()
BAD_FRAMES = range(6, 9)


@pytest.fixture(scope="module")
def front_log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("front")
    write_demo(folder, (STREET,), width=480, cameras=("front",))
    return open_log(folder)


def stray_paint_share(folder, shift):
    """Of a saved map's markings, those with no true paint within 15 cm, apart from a shift of the whole map."""
    points, labels, _ = raster_cells(folder)
    paint = points[labels == classes.MARKING] - shift
    offsets = [(x, y, 0) for x in (-0.15, 0, 0.15) for y in (-0.15, 0, 0.15)]
    is_true = [np.isin(STREET.truth(paint + offset)[1], (classes.MARKING, classes.CROSSWALK)) for offset in offsets]
    return 1 - np.any(is_true, 0).mean()


def test_a_sound_drive_agrees_to_a_centimetre_or_two_and_its_manifest_says_so(short_map):
    saved = json.loads((short_map / "manifest.json").read_text())["agreement"]
    (stretch,) = saved["stretches"]
    assert (stretch["first_frame"], stretch["last_frame"], stretch["verdict"]) == (0, 3, "passed")
    assert 0 < saved["views_cm"] < 2.5
    assert 0 < saved["lidar_cm"] < 2.5
    assert not saved["heights_assumed"]
    assert open_map(short_map).agreement.views_cm == saved["views_cm"]


def test_the_figure_is_the_distance_by_which_views_were_put_apart(short_log):
    log = open_log(short_log)
    left = log.frames[0].world_from_ego[:3, 1]
    frames = [frame.moved(rigid(None, 0.06 * left * (index % 2))) for index, frame in enumerate(log.frames)]
    road = reconstruct(replace(log, frames=frames), without=("align",))
    assert road.agreement.views_cm == pytest.approx(6, abs=1.5)


def test_a_wrong_stretch_is_named_and_left_out_unless_checks_are_off(front_log, tmp_path):
    bad_stretch_log = flaws.loose_cameras(front_log, BAD_FRAMES)
    road = reconstruct(bad_stretch_log)
    road.save(tmp_path / "checked")
    left_out = road.agreement.left_out_frames
    assert left_out <= set(range(BAD_FRAMES.start - 2, BAD_FRAMES.stop + 2))
    # The alignment may have mended a frame, which is then rightly kept. It may also shift the whole map a little.
    errors = [kept.world_from_sensor - front_log.views[kept.frame].world_from_camera for kept in road.survey.pictures]
    errors_ahead_m = np.array(errors)[:, :3] @ (0, 0, 8, 1)
    shift = errors_ahead_m.mean(0)
    assert np.abs(errors_ahead_m - shift).max() < 0.1
    assert any(f"frames {min(left_out)} to {max(left_out)}" in warning for warning in road.warnings)
    assert {pose.frame for pose in road.survey.poses} == set(range(len(bad_stretch_log.frames))) - left_out
    points, labels, _ = raster_cells(tmp_path / "checked")
    height_errors_m = np.abs(points[:, 2] - STREET.truth(points)[0])[labels == classes.ROAD]
    assert np.percentile(height_errors_m, 99) < 0.05
    stray_share = stray_paint_share(tmp_path / "checked", shift)
    assert stray_share < 0.03

    kept = reconstruct(bad_stretch_log, check=False)
    kept.save(tmp_path / "unchecked")
    assert not kept.agreement.left_out_frames
    assert "1 wrong but kept" in kept.agreement.describe()
    assert stray_paint_share(tmp_path / "unchecked", shift) > stray_share + 0.02


def test_evaluation_scores_its_own_frames_and_not_those_found_wrong(front_log):
    log = flaws.loose_cameras(front_log, BAD_FRAMES)
    settings = PredictionSettings()
    runtime = default_runtime()
    test_frames = frozenset({3, 13})
    solution = solve_drive(open_drive(log, settings, choose_models(log, settings, runtime), runtime, test_frames))
    assert solution.drive.withheld >= test_frames | set(BAD_FRAMES)
    assert WithheldScorer(solution, test_frames)._numbers == [3, 13]


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        (partial(flaws.wrong_lens, k1=-0.3), r"distortion model of camera front is wrong.* by about \+0\.[23]"),
        (partial(flaws.wrong_focal_length, factor=1.25), r"intrinsics of camera front are wrong.* 0\.(7[6-9]|8[0-4]) "),
        (partial(flaws.wrong_pitch, degrees=7), "mounting of camera front is wrong.* [678] degrees"),
        (partial(flaws.late_pictures, seconds=2), "clock is far out"),
        (partial(flaws.wrong_scale, factor=1.3), "distances driven are longer"),
    ],
    ids=["lens", "focal", "pitch", "clock", "scale"],
)
def test_a_wrong_drive_is_refused_with_its_cause(front_log, flaw, cause):
    with pytest.raises(RoadError, match=f"{cause}.*\n.*--no-check"):
        reconstruct(flaw(front_log))


def test_one_wrong_camera_of_several_is_named(short_log):
    def turned(view):
        yaw = np.radians(15) if view.camera == "back" else 0
        return replace(view, world_from_camera=view.world_from_camera @ nudge(0, (0, yaw, 0)))

    with pytest.raises(RoadError, match="camera back"):
        reconstruct(flaws.change_views(open_log(short_log), turned))


def test_a_wrong_drive_is_mapped_with_checks_off_and_marked_wrong(front_log):
    road = reconstruct(flaws.wrong_lens(front_log, k1=-0.3), check=False)
    assert {stretch.outcome for stretch in road.agreement.stretches} == {"wrong but kept"}
    assert any("distortion model" in warning for warning in road.warnings)
    assert road.counts["pictures"] == len(front_log.views)


def paint_noise(log_folder, *, sigma, blot_px):
    """Replace each picture by grey noise of its own, in square blots."""
    rng = np.random.default_rng(0)
    for path in log_folder.glob("cameras/*/*.jpg"):
        height, width, _ = read_rgb(path).shape
        blots = rng.normal(100, sigma, (height // blot_px, width // blot_px)).clip(0, 255).astype(np.uint8)
        picture = cv2.resize(cv2.merge([blots] * 3), (width, height), interpolation=cv2.INTER_NEAREST)
        cv2.imencode(".jpg", picture)[1].tofile(path)


def test_plenty_of_texture_that_matches_nowhere_is_wrong(own_log):
    paint_noise(own_log, sigma=50, blot_px=8)
    with pytest.raises(RoadError, match="views disagree on 100% of the drive"):
        reconstruct(open_log(own_log))


def test_bare_asphalt_is_not_measured(own_log):
    paint_noise(own_log, sigma=8, blot_px=1)
    agreement = reconstruct(open_log(own_log)).agreement
    assert agreement.describe() == "Agreement: not measured. Stretches: 1 not measured."


def test_a_parked_car_with_one_camera_is_not_measured(front_log):
    parked = replace(front_log, frames=[replace(front_log.frames[0], time_s=float(second)) for second in range(3)])
    assert [stretch.verdict for stretch in reconstruct(parked).agreement.stretches] == ["not measured"]


def test_without_lidar_every_figure_says_that_heights_are_assumed(own_log, tmp_path):
    reconstruct(flaws.without_lidar(open_log(own_log))).save(tmp_path / "map")
    shutil.rmtree(own_log)
    work = Workspace(tmp_path / "map")
    agreement = work.road.agreement
    assert agreement.lidar_cm is None
    assert f"{agreement.views_cm} cm between views (on assumed heights)" in agreement.describe()
    assert agreement.stretches[0].describe().endswith("cm on assumed heights")

    across = np.array([[8.0, -3, 0], [8, 0, 0]])
    assert measure(work.rasters, across)[ASSUMED_SHARE] == 100
    write_csv(tmp_path / "a.csv", work.rasters, [("lane", across)])
    length_row = (tmp_path / "a.csv").read_text("utf-8-sig").splitlines()[1]
    assert length_row.startswith("lane,length_m,3.0,") and "on assumed heights" in length_row
