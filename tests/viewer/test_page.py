"""Watching a road in the page: inference, fusion, layers, views and errors."""

import json
import shutil
from threading import Event

import numpy as np
from browser import until
from writers import write_nuscenes

from roadvggt import open_log, open_map, reconstruct
from roadvggt.core import classes
from roadvggt.pipeline import pose_stages, preview, reconstruction
from roadvggt.render.painter import BACKGROUND, Painter

ROAD = classes.COLORS[classes.ROAD]


def gaussians_of(log, resolution_m):
    """How many the library fuses without the viewer. The predictions are in the cache by then."""
    return reconstruct(log, resolution=resolution_m).surface.size


def test_a_log_becomes_a_road_that_is_fused_again_shown_in_layers_and_saved(visit, short_log, tmp_path):
    _, page = visit(log=short_log)
    fine = page.wait_for_map(0.05)
    until(lambda: 0.1 < page.share_of(BACKGROUND, 6) < 0.7)

    page.enter("Grid resolution", 0.2)
    coarse = page.wait_for_map(0.2)
    assert coarse < fine / 8
    page.control("Category grouping").click()
    until(lambda: page.wait_for_map(0.2) < coarse)
    ungrouped = page.wait_for_map(0.2)

    page.choose("Layer", "Semantic")
    until(lambda: page.share_of(ROAD) > 0.08)
    page.text("crosswalk").wait_for()
    page.choose("Layer", "RGB")
    until(lambda: page.share_of(ROAD) < 0.01)

    page.tab("Rasters")
    page.choose("Overlay", "Semantic")
    page.enter("Opacity", 1)
    until(lambda: page.share_of(ROAD) > 0.08)
    page.text("North up").wait_for()

    page.tab("Drive")
    page.press("Driver")
    until(lambda: (np.abs(page.picture()[-100:] - ROAD).max(2) < 20).mean() > 0.7)
    before = page.picture()
    page.enter("Frame", 3)
    until(lambda: np.abs(page.picture() - before).mean() > 1)
    page.press("Top")
    until(lambda: 0.02 < page.share_of(ROAD) < 0.2)

    page.tab("Files")
    page.enter("Folder", tmp_path / "<b>mine")
    page.press("Save map")
    page.text(f"Saved to {tmp_path}/<b>mine").wait_for()
    assert len(open_map(tmp_path / "<b>mine").gaussians) == ungrouped
    assert page.page.locator(".tabler-icon-share").count() == 0


def test_a_road_shows_during_inference_which_can_be_cancelled_and_resumed(visit, own_log, monkeypatch):
    go_on = Event()
    align_views = pose_stages.align_views
    monkeypatch.setattr(pose_stages, "align_views", lambda *args: go_on.wait(90) and align_views(*args))
    _, page = visit(log=own_log)
    page.enter("Grid resolution", 0.1)
    page.text("at 0.1 m (provisional)").wait_for()
    page.press("Cancel")
    go_on.wait(1)
    go_on.set()
    page.text("Stopped.").wait_for()
    page.press("Resume")
    assert page.wait_for_map(0.1) == gaussians_of(open_log(own_log), 0.1) > 10_000


def test_what_is_in_view_is_fused_first(visit, short_log, monkeypatch):
    monkeypatch.setattr(preview, "_FIRST_CIRCLE_GAUSSIANS", 300_000)
    app, page = visit(log=short_log)
    page.wait_for_map(0.05)
    until(lambda: page.share_of(BACKGROUND, 6) < 0.7)
    before = page.picture()
    go_on = Event()
    fuse = reconstruction.Reconstruction.fuse
    total = app.state.now.shown.road.dense_count

    def parts_only(dense, *rest):
        if len(dense.prediction.dense) == total:
            assert go_on.wait(60)
        return fuse(dense, *rest)

    monkeypatch.setattr(reconstruction.Reconstruction, "fuse", parts_only)
    page.enter("Grid resolution", 0.5)
    until(lambda: app.state.now.preview and (np.abs(page.picture() - before) > 10).sum() > 300)
    assert page.share_of(BACKGROUND, 6) < 0.7
    go_on.set()
    page.wait_for_map(0.5)
    assert app.state.now.preview is None


def test_several_scenes_give_a_list(visit, short_log, tmp_path):
    nuscenes = write_nuscenes(open_log(short_log), tmp_path)
    _, page = visit(log=nuscenes)
    page.choose("Scene", "scene-0002")
    page.text("has no usable picture").wait_for()
    page.choose("Scene", "scene-0001")
    assert page.wait_for_map(0.05) == gaussians_of(open_log(nuscenes, "scene-0001"), 0.05) > 10_000


def test_a_map_shows_without_its_log_and_says_why_it_cannot_be_fused(visit, short_map, tmp_path):
    manifest = shutil.copytree(short_map, tmp_path / "map") / "manifest.json"
    content = json.loads(manifest.read_text())
    content["source"]["path"] = str(tmp_path / "gone")
    manifest.write_text(json.dumps(content))
    _, page = visit(map=manifest.parent)
    assert page.wait_for_map(0.05) == content["counts"]["gaussians"]
    until(lambda: 0.1 < page.share_of(BACKGROUND, 6) < 0.7)
    page.text("Fusing again needs this map's log").wait_for()
    assert page.control("Category grouping").is_disabled()
    page.tab("Compare")
    page.choose("Display", "Dense")
    page.text("so this is the fused map").wait_for()
    assert not page.text("The unfused Gaussians").count()


def test_errors_in_fusion_and_rendering_show_until_their_cause_has_gone(visit, short_map, short_log, monkeypatch):
    def broken(*_):
        raise ValueError("<i>on purpose</i>")

    _, page = visit(map=short_map)
    for owner, name, message, resolution in (
        (reconstruction.Reconstruction, "fuse", "Fusion", 0.1),
        (Painter, "paint", "Rendering", 0.2),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, broken)
            page.enter("Grid resolution", resolution)
            page.text(f"{message} failed: ValueError: <i>on purpose</i>").wait_for()
    page.enter("Grid resolution", 0.3)
    page.choose("Layer", "Semantic")
    assert page.wait_for_map(0.3) == gaussians_of(open_log(short_log), 0.3) > 1000
    until(lambda: page.share_of(ROAD) > 0.08)
    until(lambda: not page.errors())
