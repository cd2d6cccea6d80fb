"""Two browsers, a busy viewer, and a hasty hand."""

import numpy as np
import pytest
from browser import until
from clicking import annotating

from roadvggt import Workspace
from roadvggt.cli.main import main

# Metres along and across the street.
EDGE_LINE = (8, -3.52)
CENTRE_LINE = (8, 0)


@pytest.fixture
def stored(own_map):
    """A function that reads the features in the map's folder."""
    annotations = Workspace(own_map).stored
    return lambda: list(annotations.features.values())


def across_m(street, feature):
    """[N] how far each of its points lies to the left of the street's middle."""
    _, across = street.coordinates(np.array(feature.points))
    return across


def test_each_browser_has_its_own_selection_tool_points_and_undo(visit, join, own_map, short_street, stored):
    app, first = visit(map=own_map)
    second = join(app)
    first.text("1 other browser is connected").wait_for()
    click_first = annotating(first, short_street, "Edit")
    click_second = annotating(second, short_street, "Edit")

    click_first(*EDGE_LINE)
    first.text("line, proposed").wait_for()
    first.press("Move vertex")
    click_first(*EDGE_LINE)
    first.text("Click where it belongs").wait_for()
    click_second(*CENTRE_LINE)
    second.text("line, proposed").wait_for()
    assert stored() == []
    first.press("Reject")
    (rejected,) = until(stored)
    assert across_m(short_street, rejected).mean() == pytest.approx(EDGE_LINE[1], abs=0.1)

    first.choose("Click to", "Draw")
    assert second.value("Click to") == "Edit"
    second.choose("Click to", "Draw")
    for along in (6, 10):
        click_first(along, -2)
        click_second(along, 1)
    for page in (first, second):
        page.text("2 points clicked").wait_for()
        page.press("Finish")
        page.text("0 points clicked").wait_for()
    assert [feature.shape.length for feature in stored()[1:]] == pytest.approx([4, 4], abs=0.2)
    first.press("Undo")
    first.text("Undo step 2").wait_for()
    assert across_m(short_street, stored()[1]) == pytest.approx([1, 1], abs=0.1)

    first.text("Everyone's steps").click()
    first.choose("Edit or import", f"3: Draw {stored()[1].title}")
    first.press("Undo this step")
    until(lambda: stored() == [rejected])
    second.page.close()
    first.text("other browser").wait_for(state="detached")


def test_a_reloaded_page_carries_on_and_shows_what_other_programs_do(visit, own_map, short_street, stored):
    _, page = visit(map=own_map)
    click = annotating(page, short_street, "Draw")
    for place in ((6, 0), (9, 0)):
        click(*place)
    page.press("Finish")
    click(6, 1)
    page.text("1 points clicked").wait_for()
    page.page.reload()
    page.tab("Annotate")
    page.text("1 points clicked").wait_for()
    page.press("Undo")
    until(lambda: not stored())
    page.text(", 0 yours").wait_for()
    main(["redo", "--map", str(own_map)])
    page.text(", 1 yours").wait_for()


def test_presses_that_wait_keep_their_values(visit, own_map, short_street, stored):
    app, page = visit(map=own_map)
    click = annotating(page, short_street, "Edit")
    page.press("Next")
    page.text(", proposed").wait_for()
    with app._scene._workspace.working():  # as during a long export
        page.enter("Comment", "first")
        for button in ("Accept", "Next"):
            page.press(button)
        page.enter("Comment", "second")
        for button in ("Reject", "Next", "Accept", "Undo", "Redo"):
            page.press(button)
        page.page.wait_for_timeout(300)
    page.text("Redo step 3").wait_for()
    reviewed = [(feature.status, feature.text) for feature in stored()]
    assert reviewed == [("accepted", "first"), ("rejected", "second"), ("accepted", "")]

    click = annotating(page, short_street, "Draw")
    page.choose("Draw", "note")
    with app._scene._workspace.working():
        page.enter("Text", "one")
        click(6, 0)
        page.choose("Draw", "flag")
        page.enter("Text", "two")
        click(8, 0)
        page.choose("Draw", "kerb")
        page.enter("Text", "three")
        for place in ((6, 1), (8, 1), (9, 1)):
            click(*place)
        for button in ("Back one", "Finish", "Discard"):
            page.press(button)
        page.tab("Film")
        page.choose("Path", "Keyframes")
        for seconds in (1, 3, 5):
            page.enter("Seconds to it", seconds)
            page.press("Add")
        page.press("Remove last")
        page.page.wait_for_timeout(300)
    until(lambda: [keyframe.time_s for keyframe in app.state.now.keyframes] == [0, 3])
    drawn = [(feature.kind, feature.text, len(feature.points)) for feature in stored()[3:]]
    assert drawn == [("note", "one", 1), ("flag", "two", 1), ("kerb", "three", 2)]


def test_a_reload_neither_drops_nor_waits_for_what_was_pressed(visit, own_map, short_street, stored, capfd):
    app, page = visit(map=own_map)
    annotating(page, short_street, "Edit")
    with app._scene._workspace.working():
        for button in ("Next", "Reject", "Next", "Accept"):
            page.press(button)
        page.page.wait_for_timeout(300)
        page.page.reload()
        page.tab("Annotate")
        page.press("Undo")
    page.text("Undo step 2 (Accept").wait_for()
    assert [feature.status for feature in stored()] == ["rejected"]
    assert page.errors() == []
    assert "Traceback" not in capfd.readouterr().err


def test_a_selection_and_its_comment_outlast_a_new_fusion(visit, own_map, short_street, stored):
    _, page = visit(map=own_map)
    annotating(page, short_street, "Edit")(*EDGE_LINE)
    page.text("line, proposed").wait_for()
    page.enter("Comment", "typed")
    page.enter("Grid resolution", 0.04)
    page.wait_for_map(0.04)
    page.press("Reject")
    (line,) = until(stored)
    assert (line.kind, line.text, line.status) == ("line", "typed", "rejected")


def test_a_folder_that_is_moved_away_is_not_written_to_again(visit, own_map, short_street, tmp_path):
    _, page = visit(map=own_map)
    click = annotating(page, short_street, "Draw")
    page.choose("Draw", "note")
    own_map.rename("moved")
    page.text("was moved or replaced").wait_for()
    click(6, 0)
    page.text(f"Each change is saved in {tmp_path}/short-map").wait_for()
    until(lambda: len(Workspace("short-map").stored.kept()) == 1)
    assert not own_map.exists()


def test_the_form_follows_what_is_stored_and_saves_only_what_was_typed(visit, own_map, short_street, stored):
    _, page = visit(map=own_map)
    click = annotating(page, short_street, "Edit")
    page.press("Reject")
    until(lambda: page.errors() == ["Click a feature first."])
    click(*EDGE_LINE)
    page.text("line, proposed").wait_for()
    until(lambda: not page.errors())

    page.choose("Colour", "yellow")
    page.press("Set attributes")
    page.text("line, accepted").wait_for()
    page.press("Undo")
    until(lambda: page.value("Colour") == "white")
    page.enter("Comment", "typed")
    page.press("Accept")
    (line,) = until(stored)
    assert (line.color, line.text, line.status) == ("white", "typed", "accepted")

    page.enter("Comment", "not yet saved")
    Workspace(own_map).stored.set(line.id, pattern="dashed")
    until(lambda: page.value("Pattern") == "dashed")
    page.press("Set attributes")
    until(lambda: stored() == [line.changed(pattern="dashed", text="not yet saved")])


def test_a_double_click_is_one_click_firstnd_nothing_carries_over_to_the_next_item(
    visit, own_map, short_street, stored
):
    app, page = visit(map=own_map)
    click = annotating(page, short_street, "Draw")
    page.choose("Draw", "note")
    page.enter("Text", "once")
    click(6, 0, times=2)
    until(lambda: page.value("Text") == "")
    click(6, 0)  # the second half of a slow one
    page.choose("Draw", "line")
    click(8, 0, times=2)
    page.text("1 points clicked").wait_for()
    page.press("Finish")
    page.text("needs at least 2 points").wait_for()

    page.choose("Draw", "crosswalk")
    for place in ((11, 0), (8, 2), (11, 2)):
        click(*place)
    page.press("Finish")
    page.text("would cross itself").wait_for()
    page.press("Back one")
    page.press("Finish")
    page.text("0 points clicked").wait_for()
    assert [(feature.kind, feature.text) for feature in stored()] == [("note", "once"), ("crosswalk", "")]

    page.choose("Click to", "Measure")
    page.enter("Name", "lane")
    for place in ((6, -1), (6, 1)):
        click(*place)
    page.press("Keep and start another")
    until(lambda: page.value("Name") == "")
    assert [measurement.name for measurement in app.state.now.measurements] == ["lane"]
