"""Merging maps of the generated street."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from drawn_roads import HEADING, seen_road, surface_of
from flaws import paint_in_place
from split_merge import displaced
from street_truth import figures

from roadvggt import RoadError, Workspace, open_log, reconstruct
from roadvggt.calibrate.poses.texture import PER_METRE, Sighting
from roadvggt.cli.main import main
from roadvggt.core.poses import nudge, transform
from roadvggt.demo import write_demo
from roadvggt.demo.street import Street
from roadvggt.fleet.merge import merge
from roadvggt.fleet.registration import register
from roadvggt.runtime.context import default_runtime


def test_a_displaced_half_comes_back_with_its_annotations(street_log, tmp_path, capsys):
    moved, motion = displaced(street_log)
    for name, log, frames in (("a", street_log, "2:5"), ("b", moved, "7:10")):
        reconstruct(log, frames=frames).save(tmp_path / name)
    place = Street().point(np.array([30.0]), np.array([1.0]))
    Workspace(tmp_path / "b").stored.add("note", transform(motion, place), text="here")
    main(["merge", "--map", str(tmp_path / "a"), str(tmp_path / "b"), "--out", str(tmp_path / "both")])
    printed_yaw = re.search(r"(\S+) degrees", capsys.readouterr().out).group(1)
    assert float(printed_yaw) == pytest.approx(-0.5, abs=0.06)
    work = Workspace(tmp_path / "both")
    (note,) = work.stored.kept()
    np.testing.assert_allclose(note.points, place, atol=0.04)
    assert work.road.counts["frames"] == 6
    assert figures(tmp_path / "both", Street(), street_log)["marking_iou_where_driven"] > 0.7
    with pytest.raises(RoadError, match="merged from others"):
        _ = work.sources


def test_maps_in_different_frames_are_refused(own_map, tmp_path):
    other = shutil.copytree(own_map, tmp_path / "other")
    manifest = json.loads((other / "manifest.json").read_text())
    (other / "manifest.json").write_text(json.dumps(manifest | {"crs": "EPSG:32632"}))
    with pytest.raises(RoadError, match="share no world frame"):
        merge([own_map, other], tmp_path / "out", default_runtime())


@pytest.mark.parametrize(
    ("change", "message"),
    [({"start": (500, 0, 0)}, "overlaps no other map"), ({"heading": 1.7, "seed": 5}, "will not align")],
)
def test_another_street_is_refused(change, message, own_map, tmp_path):
    write_demo(tmp_path / "log", (Street(length_m=7, **change),), width=480, cameras=("front", "back"))
    reconstruct(open_log(tmp_path / "log")).save(tmp_path / "other")
    with pytest.raises(RoadError, match=message):
        merge([own_map, tmp_path / "other"], tmp_path / "out", default_runtime())
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    """A log with the front camera, and a folder with the maps of its halves and their merge, and how that was laid."""
    folder = tmp_path_factory.mktemp("halves")
    write_demo(folder / "log", (Street(length_m=28, built_up=False),), width=480, cameras=("front",))
    log = open_log(folder / "log")
    reconstruct(log, frames=":4").save(folder / "first")
    reconstruct(log, frames="4:").save(folder / "second")
    (fit,) = merge([folder / "first", folder / "second"], folder / "clean", default_runtime()).values()
    return log, folder, fit


@pytest.mark.parametrize("shift", [(2.7, 1.3, 0), (-1.6, 3.2, 2.5)], ids=["3 m along", "3.6 m across and 2.5 m up"])
def test_a_half_that_is_metres_off_comes_back(shift, halves, tmp_path):
    log, folder, clean_fit = halves
    moved, motion = displaced(log, shift)
    reconstruct(moved, frames="4:").save(tmp_path / "moved")
    (fit,) = merge([folder / "first", tmp_path / "moved"], tmp_path / "both", default_runtime()).values()
    place = log.frames[6].position[None]
    np.testing.assert_allclose(transform(fit.motion @ motion, place), transform(clean_fit.motion, place), atol=0.05)
    assert fit.shift_m > 2.8
    assert fit.lift_m == pytest.approx(-shift[2], abs=0.03)
    paint = paint_in_place(tmp_path / "both", folder / "clean")
    assert min(paint.placed, paint.found) >= 0.9


def drawn_surface(*roads):
    ground = Sighting._make(map(np.concatenate, zip(*roads, strict=True)))
    return surface_of(ground.points, ground.colors, 1 / PER_METRE, ground.labels, tuple(HEADING[:3, 3].tolist()))


def floor(number, shift=(0, 0, 0), along=(10, 40)):
    """One floor of a car park. They are all painted alike, and each has its own stains."""
    motion = nudge(np.add(shift, (0, 0, 2.8 * number)), (0, 0, 0))
    return seen_road(along, motion=motion, asphalt=number, arrow=True)


def merge_drawn(first, second, like, folder):
    """Run the command on two surfaces, which are saved with a CRS and the rest of another map."""
    for name, surface in (("a", first), ("b", second)):
        settings = replace(like.fusion_settings, resolution=surface.resolution)
        replace(like, surface=surface, fusion_settings=settings, crs="EPSG:32632").save(folder / name)
    main(["merge", "--map", str(folder / "a"), str(folder / "b"), "--out", str(folder / "both")])


@pytest.mark.parametrize(("fixed_floors", "moving_floors"), [((0, 1, 2), (0,)), ((0, 1, 2), (1,)), ((0,), (0, 1))])
def test_maps_are_laid_by_the_floor_that_they_share(fixed_floors, moving_floors):
    shift = (4, 1, 2.4)  # which puts each floor nearer to the next one up than to itself
    fixed = drawn_surface(*(floor(number) for number in fixed_floors))
    moving = drawn_surface(*(floor(number, shift, along=(15, 35)) for number in moving_floors))
    place = np.array([25, 0, 0, 1])
    fit = register(fixed, moving)
    np.testing.assert_allclose(fit.motion @ HEADING @ np.add(place, (*shift, 0)), HEADING @ place, atol=0.03, rtol=0)


def test_the_next_floor_stays_a_deck_of_its_own_and_the_command_says_why(short_road, tmp_path, capsys):
    merge_drawn(drawn_surface(floor(0)), drawn_surface(floor(1)), short_road, tmp_path)
    printed = capsys.readouterr().out
    assert "one lies above the other" in printed
    assert "Residuals" not in printed
    heights = Workspace(tmp_path / "both").road.gaussians.means[:, 2].numpy()
    assert np.percentile(heights, [0, 45, 55, 100]) == pytest.approx([0, 0, 2.8, 2.8], abs=0.01)


def test_dashes_that_fit_at_several_shifts_are_refused(short_road, tmp_path):
    second = seen_road((10, 40), motion=nudge((4, 0, 0), (0, 0, 0)), noise_seed=1)
    with pytest.raises(SystemExit, match="several shifts fit about equally well"):
        merge_drawn(drawn_surface(seen_road((0, 50))), drawn_surface(second), short_road, tmp_path)
    assert not (tmp_path / "both").exists()


def test_dashes_that_fit_as_logged_are_joined_there_without_a_residual(short_road, tmp_path, capsys):
    second = seen_road((10, 40), motion=nudge((0.2, 0.2, 0), (0, 0, 0)), noise_seed=1)
    merge_drawn(drawn_surface(seen_road((0, 50))), drawn_surface(second), short_road, tmp_path)
    printed = capsys.readouterr().out
    assert float(re.search(r"no clear fit.* joined there, (\S+) m", printed).group(1)) == pytest.approx(0.28, abs=0.03)
    assert "Residuals" not in printed
    assert "no clear fit" in Workspace(tmp_path / "both").road.warnings[-1]


def test_a_map_whose_ends_are_off_by_different_shifts_is_refused():
    stretched = drawn_surface(floor(0, along=(-15, 5)), floor(0, (2, 0, 0), along=(45, 65)))
    with pytest.raises(RoadError, match=r"bent or stretched, .* stay 1\.\d m apart"):
        register(drawn_surface(floor(0, along=(-15, 65))), stretched)
