"""The three kinds of work, each in a real browser."""

import csv
import json

import imageio_ffmpeg
import numpy as np
import pytest
from browser import until
from clicking import map_clicker, settled_camera, show_map_view

from roadvggt import Workspace
from roadvggt.core import classes
from roadvggt.evaluate.trials import CATEGORY_COLOR
from roadvggt.render.painter import BACKGROUND


def test_the_map_view_pans_and_zooms_with_north_up(visit, own_map):
    _, page = visit(map=own_map)
    show_map_view(page)
    before = settled_camera(page).position.copy()
    page.page.mouse.move(400, 400)
    page.page.mouse.down()
    page.page.mouse.move(520, 400, steps=4)
    page.page.mouse.up()
    camera = settled_camera(page)
    until(lambda: camera.position[0] < before[0] - 3)
    np.testing.assert_allclose(camera.position[1:], before[1:], atol=0.1)
    np.testing.assert_allclose(camera.look_at[:2], camera.position[:2], atol=0.1)
    page.page.mouse.wheel(0, -600)
    until(lambda: camera.position[2] < before[2] - 1)


def inspect_and_measure(page, click, folder):
    click(8, -3.52)
    page.page.get_by_role("cell", name="marking", exact=True).wait_for()
    page.text("front at 0.00 s").wait_for()

    page.choose("Click to", "Measure")
    click(8, -5)
    click(8, -2)
    page.text("kerb 1 height m").wait_for()
    page.enter("Name", "=cmd|calc")
    page.press("Save CSV")
    page.text("Saved to").wait_for()
    lines = (folder / "short-measurements.csv").read_text("utf-8-sig").splitlines()
    rows = {row["quantity"]: row for row in csv.DictReader(lines)}
    assert rows["length_m"]["name"] == "'=cmd|calc"
    assert float(rows["length_m"]["value"]) == pytest.approx(3, abs=0.1)
    assert float(rows["kerb_1_height_m"]["value"]) == pytest.approx(0.13, abs=0.03)


def edit_and_draw(app, page, click):
    def mine():
        return [feature for feature in app.state.now.features if feature.status != "proposed"]

    page.choose("Click to", "Edit")
    until(lambda: app.state.now.features)
    click(8, -3.52)
    page.text("line, proposed").wait_for()
    page.press("Split")
    click(10, -3.52)
    until(lambda: len(mine()) == 2)
    page.press("Undo")
    until(lambda: not mine())
    page.press("Reject")
    page.text("line, rejected").wait_for()

    page.choose("Click to", "Draw")
    page.choose("Draw", "note")
    page.enter("Text", "<img src=x onerror=alert(1)> worn")
    click(9, -1)
    until(lambda: len(mine()) == 2)
    page.choose("Draw", "correction")
    page.choose("New class", "manhole")
    for place in ((10, 1), (14, 1), (12, 3)):
        click(*place)
    page.text("3 points clicked").wait_for()
    page.press("Finish")
    page.choose("Layer", "Semantic")
    until(lambda: page.share_of(classes.COLORS[classes.MANHOLE], 12) > 0.002)


def review_after_a_new_fusion(page):
    page.enter("Grid resolution", 0.1)
    page.wait_for_map(0.1)
    page.choose("Review", "Notes and flags")
    page.press("Next")
    page.text("<img src=x onerror=alert(1)> worn").wait_for()
    page.choose("Review", "Disputed spots")
    page.press("Next")
    page.text("1 of").wait_for()
    page.press("Jump into photo 1")
    page.enter("Photo", 1)
    until(lambda: page.share_of(classes.COLORS[classes.ROAD]) < 0.02 and page.share_of(BACKGROUND, 6) < 0.1)


def hand_over(page, folder):
    geojson = folder / "short.geojson"
    page.tab("Files")
    page.choose("Format", "geojson")
    page.press_export()
    until(geojson.exists)
    exported = json.loads(geojson.read_text())["features"]
    assert {"note", "correction"} <= {feature["properties"]["kind"] for feature in exported}
    page.enter("Read from", geojson)
    page.press("Overlay GeoJSON")
    page.text("lines overlaid").wait_for()
    stored = Workspace(folder / "short-map").stored.features.values()
    assert sorted(feature.status for feature in stored) == ["accepted", "accepted", "rejected"]


def test_an_annotator_inspects_measures_edits_and_hands_over(visit, short_log, short_street, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app, page = visit(log=short_log)
    page.wait_for_map(0.05)
    click = map_clicker(page, short_street)
    page.tab("Annotate")
    inspect_and_measure(page, click, tmp_path)
    edit_and_draw(app, page, click)
    review_after_a_new_fusion(page)
    hand_over(page, tmp_path)
    assert page.errors() == []


def trial_psnr(page, settings):
    """From the table of trials, once it is there."""
    last_cell = page.page.get_by_role("row", name=settings).get_by_role("cell").last
    return float(last_cell.get_by_text(".").inner_text())


def test_an_engineer_compares_settings(visit, own_map):
    app, page = visit(map=own_map)
    fine = page.wait_for_map(0.05)
    page.tab("Compare")
    page.press("Pin this result")
    page.text("Pinned: the defaults").wait_for()
    page.press("Difference")
    until(lambda: page.share_of(0, 3) > 0.9)
    fine_psnr = trial_psnr(page, "defaults")
    page.enter("Grid resolution", 0.3)
    until(lambda: page.share_of(0, 3) < 0.9)
    page.page.locator(".uplot").first.wait_for(state="attached")
    assert trial_psnr(page, "resolution 0.3") < fine_psnr

    page.press("Current")
    page.choose("Display", "Protected cells")
    until(lambda: page.share_of(CATEGORY_COLOR) > 0.02)
    page.text("Fine classes").click()
    page.control("marking").click()
    page.page.get_by_text("Cameras", exact=True).click()
    page.control("back").click()
    page.text("--resolution 0.3 --fine-classes curb crosswalk manhole --cameras-off back").wait_for()
    page.choose("Display", "Dense")
    until(lambda: app.state.now.shown.painter.rasters.surface.size > fine)
    assert page.errors() == []


def test_a_film_maker_plays_lays_keyframes_and_renders(visit, own_map, tmp_path):
    app, page = visit(map=own_map)
    page.wait_for_map(0.05)
    page.tab("Film")
    page.enter("Lane shift", 3.5)
    page.press("Play")
    end = app.state.now.shown.road.drive_path(3.5).at(99).eye
    until(lambda: np.linalg.norm(settled_camera(page).position - end) < 1.5)

    page.choose("Path", "Keyframes")
    page.press("Add")
    page.text("1 keyframes").wait_for()
    page.tab("Drive")
    page.press("Top")
    settled_camera(page)
    page.tab("Film")
    page.press("Add")
    page.press("Save path")
    page.text("Saved to").wait_for()
    page.press("Clear")
    page.text("0 keyframes").wait_for()
    page.press("Load path")
    page.text("2 keyframes").wait_for()

    page.choose("Size", "1920 x 1080")
    page.press("Render video")
    page.press("Cancel video")
    page.text("No video was written").wait_for()
    assert not list(tmp_path.glob("*.mp4"))
    page.choose("Size", "640 x 360")
    page.press("Render video")
    page.text(f"Saved to {tmp_path}/short.mp4").wait_for()
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "short.mp4")[0] == 61
