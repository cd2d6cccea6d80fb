"""A second scene, and back to the first, on real drives."""

import json

from browser import until
from clicking import click_at, show_map_view

from roadvggt import Workspace
from roadvggt.core.settings import FusionSettings, PredictionSettings


def go_to(page, scene):
    """Open a scene in the map view, and give a function that clicks the road so many metres ahead of the car."""
    page.choose("Scene", scene)
    until(lambda: page.app.state.now.title == scene and page.app.state.now.is_final, seconds=180)
    page.wait_for_map(0.05)
    show_map_view(page)
    local_from_ego = page.app.state.now.shown.road.local_trajectory()[0]
    page.tab("Annotate")
    return lambda ahead_m: click_at(page, local_from_ego[:3] @ (ahead_m, 0, 0, 1))


def work_in_the_first_scene(app, page):
    click = go_to(page, "scene-0103")
    assert app.state.now.shown.road.fusion_settings.cameras_off == ("CAM_BACK",)
    click(12)
    page.text("CAM_FRONT at").wait_for()
    page.choose("Click to", "Measure")
    click(10)
    click(14)
    page.press("Keep and start another")
    page.text("1 kept").wait_for()
    page.choose("Click to", "Draw")
    click(10)
    click(14)
    page.press("Finish")
    click(16)
    page.text("1 points clicked").wait_for()
    page.tab("Film")
    page.choose("Path", "Keyframes")
    page.press("Add")
    page.tab("Files")
    page.choose("Format", "geojson")
    page.press("Save map")
    page.text("Saved to").wait_for()
    until(lambda: all(trial.score for trial in app.state.now.trials.values()))


def check_that_the_second_scene_starts_afresh(app, page, folder):
    click = go_to(page, "scene-0757")
    page.text("this scene has no CAM_BACK").wait_for()
    page.text("0 points clicked").wait_for()
    page.choose("Click to", "Measure")
    page.text("0 kept").wait_for()
    page.choose("Click to", "Inspect")
    assert not page.text("CAM_FRONT at").is_visible()
    click(12)
    page.text("CAM_FRONT at").wait_for()
    page.tab("Compare")
    page.text("--scene scene-0757").wait_for()
    until(lambda: [trial.score is not None for trial in app.state.now.trials.values()] == [True])
    assert app.state.now.keyframes == ()
    page.tab("Files")
    assert not page.text("Saved to").count()
    assert page.value("Format") == "ply"
    assert page.value("Export to") == str(folder / "scene-0757.ply")
    page.choose("Format", "geojson")
    page.press_export()
    page.text("Saved to").wait_for()
    assert json.loads((folder / "scene-0757.geojson").read_text())["features"]
    assert page.errors() == []


def check_that_leaving_waits_for_what_was_pressed_before_and_meanwhile(app, page):
    page.tab("Annotate")
    second = app.state
    with app._scene._workspace.working():
        page.press("Next")
        page.choose("Scene", "scene-0103")
        page.text("This scene closes once").wait_for()
        page.choose("Click to", "Edit")
        page.press("Reject")
        page.page.wait_for_timeout(300)
    until(lambda: app.state is not second)
    stored = Workspace("scene-0757-map").stored.features.values()
    assert [feature.status for feature in stored] == ["rejected"]


def check_that_the_first_scene_is_as_it_was_left(app, page, folder):
    click = go_to(page, "scene-0103")
    page.text(", 1 yours").wait_for()
    page.choose("Click to", "Measure")
    page.text("1 kept").wait_for()
    page.choose("Click to", "Draw")
    page.text("1 points clicked").wait_for()
    click(18)
    page.press("Finish")
    page.text(", 2 yours").wait_for()
    assert [path.name for path in folder.glob("scene-0103*")] == ["scene-0103-map"]
    assert len(Workspace("scene-0103-map").stored.kept()) == 2
    page.press("Undo")
    page.press("Undo")
    page.text(", 0 yours").wait_for()
    assert len(app.state.now.keyframes) == 1
    assert page.errors() == []


def test_each_scene_has_its_own_state(visit, real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app, page = visit(
        log=real_data / "nuscenes",
        prediction=PredictionSettings(frames=":4"),
        fusion=FusionSettings(cameras_off=("CAM_BACK",)),
    )
    work_in_the_first_scene(app, page)
    check_that_the_second_scene_starts_afresh(app, page, tmp_path)
    check_that_leaving_waits_for_what_was_pressed_before_and_meanwhile(app, page)
    check_that_the_first_scene_is_as_it_was_left(app, page, tmp_path)
