"""Saving, exporting and importing from the page."""

import json
import math
import shutil
from threading import Event
from xml.etree import ElementTree

import imageio_ffmpeg
import pytest
from browser import until
from support import files, shift_trajectory

from roadvggt import CameraPath, Workspace, export_map, open_log, open_map, reconstruct
from roadvggt.pipeline import reconstruction


@pytest.mark.parametrize("opened", ["log", "map"])
def test_saving_during_a_fusion_saves_what_the_controls_showed(opened, visit, short_log, own_map, monkeypatch):
    _, page = visit(**{opened: own_map if opened == "map" else short_log})
    page.wait_for_map(0.05)
    page.tab("Files")
    go_on = Event()
    fuse = reconstruction.Reconstruction.fuse
    monkeypatch.setattr(reconstruction.Reconstruction, "fuse", lambda *args: go_on.wait(60) and fuse(*args))
    page.enter("Grid resolution", 0.2)
    page.enter("Folder", "saved")
    page.press("Save map")
    page.text("Working").wait_for()
    page.enter("Grid resolution", 0.3)
    page.page.wait_for_timeout(300)
    go_on.set()
    page.text("with the settings that it had then").wait_for()
    assert open_map("saved").surface.resolution == 0.2
    page.enter("Grid resolution", 0.4)
    page.text("Saved to").wait_for(state="detached")


def test_another_drives_map_is_replaced_only_after_a_question(visit, own_map, own_log, tmp_path):
    shift_trajectory(own_log, 5000, 3000)
    reconstruct(open_log(own_log), frames=":1").save("other")
    before = files(tmp_path / "other")
    _, page = visit(map=own_map)
    page.tab("Files")
    page.enter("Folder", "other")
    page.press("Save map")
    page.text("holds the map of another drive").wait_for()
    page.press("Cancel")
    page.text("holds the map of another drive").wait_for(state="detached")
    assert files(tmp_path / "other") == before
    page.press("Save map")
    page.press("Replace it")
    page.text("Saved to").wait_for()
    assert open_map("other").origin == (0, 0, 0)


def test_a_second_take_gets_a_second_name_and_a_typed_name_a_question(visit, own_map, tmp_path):
    _, page = visit(map=own_map)
    page.wait_for_map(0.05)
    page.tab("Film")
    page.choose("Size", "640 x 360")
    for name, shift in (("short", 0), ("short-2", 2)):
        page.enter("Lane shift", shift)
        page.press("Save path")
        page.press("Render video")
        page.text(f"Saved to {tmp_path}/{name}.mp4").wait_for()
    first = CameraPath.load("short-path.json").keyframes
    second = CameraPath.load("short-2-path.json").keyframes
    assert math.dist(first[0].eye, second[0].eye) == pytest.approx(2, abs=0.01)
    assert {imageio_ffmpeg.count_frames_and_secs(path)[0] for path in tmp_path.glob("*.mp4")} == {46}

    page.enter("Path file", "short-path.json")
    page.press("Save path")
    page.text("already exists").wait_for()
    assert CameraPath.load("short-path.json").keyframes == first
    page.press("Replace it")
    until(lambda: CameraPath.load("short-path.json").keyframes == second)

    page.tab("Files")
    page.enter("Export to", "mine.ply")
    page.choose("Format", "geojson")
    page.press_export()
    page.text(f"Saved to {tmp_path}/mine.geojson").wait_for()
    exported = json.loads((tmp_path / "mine.geojson").read_text())["features"]
    assert "line" in {feature["properties"]["kind"] for feature in exported}


def test_an_import_asks_before_a_mass_deletion_and_about_conflicts(visit, own_map):
    work = Workspace(own_map)
    line = next(feature for feature in work.annotations.kept() if feature.kind == "line")
    export_map(work, "cvat", "task")
    work.annotations.set(line.id, text="here")
    before = work.annotations.features
    shutil.copytree("task", "empty")
    tree = ElementTree.parse("task/annotations.xml")
    for shape in tree.iterfind("image/*"):
        if shape.findtext("attribute[@name='id']") == line.id:
            shape.find("attribute[@name='text']").text = "<b>there"
    tree.write("task/annotations.xml")
    for image in tree.iter("image"):
        image[:] = []
    tree.write("empty/annotations.xml")

    _, page = visit(map=own_map)
    page.tab("Files")
    page.enter("Read from", "empty")
    page.press("Import from CVAT")
    page.text("was annotations.xml uploaded").wait_for()
    page.press("Cancel")
    assert work.annotations.features == before
    page.enter("Read from", "task")
    page.press("Import from CVAT")
    page.text("text is 'here' here and '<b>there' in CVAT").wait_for()
    page.press("Take CVAT's")
    page.text("0 added, 1 changed, 0 deleted").wait_for()
    assert work.annotations[line.id].text == "<b>there"


def test_an_export_stays_confirmed_until_an_edit_outdates_it(visit, own_map):
    app, page = visit(map=own_map)
    page.wait_for_map(0.05)
    page.tab("Files")
    page.choose("Format", "geojson")
    page.press_export()
    proposals = until(lambda: app.state.now.features)  # the export has found them
    page.page.wait_for_timeout(1000)
    page.text("Saved to").wait_for(timeout=10_000)

    Workspace(own_map).annotations.set(proposals[0].id, text="worn")
    page.text("Saved to").wait_for(state="detached")
