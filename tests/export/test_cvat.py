"""The round trip through CVAT, with its XML edited as CVAT would."""

import copy
import re
import shutil
import zipfile
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from roadvggt import RoadError, Workspace, export_map, import_cvat, open_log, reconstruct
from roadvggt.cli.main import main
from roadvggt.core.poses import rigid

NOTHING = "0 added, 0 changed, 0 deleted"
PIXEL_M = 0.05
TILE_PX = 1024
TILE_M = PIXEL_M * TILE_PX


class Task:
    """An export, to edit as in CVAT. The street crosses the tiles' borders at x = 0 and y = 0."""

    def __init__(self, folder):
        self.work = Workspace(folder)
        self.notes = self.work.annotations
        self.drawn = self.notes.add("kerb", np.array([[3.0, -4, 0], [5, -2, 0], [6, 2, 0], [8, 4, 0]]), text="drawn")
        self.area = self.notes.add("crosswalk", np.array([[9.0, -1, 0], [12, -1, 0], [12, 2, 0], [9, 2, 0]]))
        self.line = longest_line(self.notes)
        export_map(self.work, "cvat", "cvat")
        self.tree = ElementTree.parse("cvat/annotations.xml")

    def image_at(self, x, y):
        ending = f"_{int(x // TILE_M)}_{int(y // TILE_M)}.png"
        return next(image for image in self.tree.iter("image") if image.get("name").endswith(ending))

    def shapes(self, feature):
        shapes = self.tree.iterfind("image/*")
        return [shape for shape in shapes if shape.findtext("attribute[@name='id']") == feature.id]

    def set(self, shape, **attributes):
        for name, value in attributes.items():
            shape.find(f"attribute[@name='{name}']").text = value

    def draw(self, tag, kind, vertices, **attributes):
        points = as_text(pixel_of(x, y) for x, y in vertices)
        shape = ElementTree.SubElement(self.image_at(*vertices[0]), tag, label=kind, points=points)
        for name in ("id", "pattern", "color", "label", "width_m", "text"):
            ElementTree.SubElement(shape, "attribute", name=name).text = attributes.get(name, "")
        return shape

    def image_of(self, shape):
        return next(image for image in self.tree.iter("image") if shape in list(image))

    def remove(self, *shapes):
        for shape in shapes:
            self.image_of(shape).remove(shape)

    def zipped(self):
        with zipfile.ZipFile("back.zip", "w") as archive:
            archive.writestr("annotations.xml", ElementTree.tostring(self.tree.getroot()))
        return "back.zip"

    def bring_back(self, **options):
        return import_cvat(self.work, self.zipped(), **options)

    def of_kind(self, kind):
        return [feature for feature in self.notes.kept() if feature.kind == kind]


@pytest.fixture
def task(own_map):
    return Task(own_map)


def longest_line(annotations):
    lines = [feature for feature in annotations.kept() if feature.kind == "line"]
    return max(lines, key=lambda line: line.shape.length)


def places(feature):
    return [(x, y) for x, y, _ in feature.points]


def pixel_of(x, y):
    """Within the tile that the place lies in."""
    return x % TILE_M / PIXEL_M, TILE_PX - y % TILE_M / PIXEL_M


def as_text(points):
    return ";".join(f"{u:.2f},{v:.2f}" for u, v in points)


def pixels(shape):
    return np.array([pair.split(",") for pair in shape.get("points").split(";")], float)


def move(shape, east_m, vertex=slice(None)):
    points = pixels(shape)
    points[vertex, 0] += east_m / PIXEL_M
    shape.set("points", as_text(points))


def vertex_at(shape, x, y):
    return int(np.linalg.norm(pixels(shape) - pixel_of(x, y), axis=1).argmin())


def natural_order(name):
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def test_lines_lie_on_the_tiles_paint_and_an_untouched_file_changes_nothing(task):
    brightness = []
    for image in task.tree.iter("image"):
        tile = np.asarray(Image.open(f"cvat/images/{image.get('name')}"))
        for shape in image.findall("polyline[@label='line']"):
            u, v = pixels(shape)[1:-1].astype(int).T
            brightness += tile[v, u, 0].tolist()
    assert np.median(brightness) > 150
    assert task.bring_back().summary == NOTHING
    assert len(task.notes.history) == 2


def test_frame_numbers_follow_the_order_of_the_names(task):
    images = list(task.tree.iter("image"))
    names = [image.get("name") for image in images]
    assert any("_-1" in name for name in names)
    assert [int(image.get("id")) for image in images] == list(range(len(images)))
    assert names == sorted(names) == sorted(names, key=natural_order)


def test_a_task_with_the_names_of_release_0_2_comes_back(task):
    for image in task.tree.iter("image"):
        image.set("name", "images/" + image.get("name").split("-", 1)[1])
    task.set(task.shapes(task.line)[0], text="checked")
    task.bring_back()
    assert task.notes[task.line.id] == task.line.changed(text="checked", status="accepted")


def test_fields_and_vertices_are_merged_three_ways(task):
    task.notes.move_vertex(task.drawn.id, 0, np.array([3.0, -5, 0]))
    task.notes.set(task.drawn.id, text="here")
    task.notes.move_vertex(task.area.id, 0, np.array([8.0, -1, 0]))
    task.notes.set(task.line.id, status="rejected")
    for feature in (task.drawn, task.line):
        task.set(task.shapes(feature)[0], color="yellow")
    _, north = task.shapes(task.drawn)
    move(north, 1, vertex_at(north, 8, 4))
    _, north = task.shapes(task.area)
    move(north, 1, vertex_at(north, 12, 2))
    assert task.bring_back().summary == "0 added, 3 changed, 0 deleted"
    drawn = task.notes[task.drawn.id]
    assert (drawn.text, drawn.color) == ("here", "yellow")
    assert places(drawn) == [(3, -5), (5, -2), (6, 2), (9, 4)]
    assert places(task.notes[task.area.id]) == [(8, -1), (12, -1), (12, 0), (13, 2), (9, 2)]
    assert task.notes[task.line.id] == task.line.changed(color="yellow", status="rejected")


def test_conflicts_are_listed_until_they_are_settled(task, capsys):
    task.notes.set(task.line.id, text="here")
    task.notes.set(task.drawn.id, color="white")
    task.notes.delete(task.area.id)
    task.set(task.shapes(task.line)[0], text="there", width_m="0,3")
    task.remove(*task.shapes(task.drawn))
    task.set(task.shapes(task.area)[0], text="there")
    main(["import", "--map", str(task.work.folder), "--cvat", task.zipped()])
    said = capsys.readouterr().out
    assert "text is 'here' here and 'there' in CVAT" in said
    assert "0 added, 1 changed, 0 deleted, 3 in conflict" in said
    assert (task.notes[task.line.id].text, task.notes[task.line.id].width_m) == ("here", 0.3)
    assert task.bring_back().summary == NOTHING + ", 3 in conflict"

    assert task.bring_back(conflicts="cvat").summary == "1 added, 1 changed, 1 deleted"
    assert task.notes[task.line.id].text == task.notes[task.area.id].text == "there"
    task.notes.undo()
    assert task.bring_back(conflicts="map").summary == task.bring_back().summary == NOTHING
    assert task.notes[task.line.id].text == "here"


def test_a_task_without_pre_labels_deletes_nothing_unless_confirmed_and_can_be_mended(task):
    before = task.notes.features
    whole = copy.deepcopy(task.tree)
    task.remove(*task.tree.iterfind("image/*"))
    with pytest.raises(RoadError, match=rf"would delete {len(before)} of the {len(before)} .*uploaded"):
        task.bring_back()
    assert len(task.bring_back(dry_run=True).deleted) == len(before)
    assert task.bring_back(deletions="skip").summary == NOTHING
    assert task.notes.features == before
    task.bring_back(deletions="apply")
    assert task.notes.features == {}
    task.tree = whole
    assert len(task.bring_back().added) == len(before)
    assert task.notes.features == before


def test_a_second_import_takes_what_changed_since_the_first(task):
    note = task.draw("points", "note", [(9, 3)], text="<worn> & faded")
    kerb = task.draw("polyline", "kerb", [(20, 20), (24, 20)])
    flag = task.draw("points", "flag", [(15, 3)])
    task.set(task.shapes(task.line)[0], color="yellow")
    assert task.bring_back().summary == "3 added, 1 changed, 0 deleted"
    assert task.bring_back().summary == NOTHING

    (added,) = task.of_kind("note")
    task.notes.set(added.id, color="white")
    move(note, 1)
    move(kerb, 6, 1)
    task.remove(flag)
    task.set(task.shapes(task.line)[0], color=task.line.color)
    assert task.bring_back().summary == "0 added, 3 changed, 1 deleted"
    (moved,) = task.of_kind("note")
    assert moved.id == added.id
    assert places(moved) == [(10, 3)]
    assert (moved.text, moved.color) == ("<worn> & faded", "white")
    assert task.notes[task.line.id].color == task.line.color


def test_an_import_that_was_undone_can_be_made_again(task):
    before = task.notes.features
    task.draw("points", "note", [(9, 3)])
    task.remove(*task.shapes(task.line))
    task.bring_back()
    main(["undo", "--map", str(task.work.folder)])
    assert task.notes.features == before
    assert task.bring_back().summary == "1 added, 0 changed, 1 deleted"


@pytest.mark.parametrize("copied", [slice(1), slice(2)])
@pytest.mark.parametrize("original", ["drawn", "area"])
def test_a_copied_shape_is_a_new_feature(original, copied, task):
    feature = getattr(task, original)
    for shape in task.shapes(feature)[copied]:
        twin = copy.deepcopy(shape)
        move(twin, 0.3)
        task.image_of(shape).insert(0, twin)
    assert task.bring_back().summary == "1 added, 0 changed, 0 deleted"
    assert task.notes[feature.id] == feature


def test_a_copy_across_a_border_or_close_beside_a_proposal_leaves_its_original(own_map):
    notes = Workspace(own_map).stored
    lane = notes.add("kerb", np.array([[20.0, 1, 0], [30, 1, 0]]))
    stripe = notes.add("paint", np.array([[32.0, 0.3, 0], [35, 0.3, 0], [35, 0.8, 0], [32, 0.8, 0]]))
    task = Task(own_map)
    task.draw("polyline", "kerb", [(20, -1), (31, -1)], id=lane.id)
    task.draw("polygon", "paint", [(32, -0.8), (35, -0.8), (35, -0.3), (32, -0.3)], id=stripe.id)
    for shape in task.shapes(task.line):
        twin = copy.deepcopy(shape)
        move(twin, 0.1)
        task.image_of(shape).append(twin)
    before = task.notes.features
    assert task.bring_back().summary == "3 added, 0 changed, 0 deleted"
    assert task.notes.features.items() >= before.items()


def test_a_shape_that_is_cut_and_pasted_into_another_tile_is_the_same_feature(own_map):
    kerb = Workspace(own_map).stored.add("kerb", np.array([[20.0, 5, 0], [30, 5, 0]]))
    task = Task(own_map)
    task.remove(*task.shapes(kerb))
    task.draw("polyline", "kerb", [(20, -5), (30, -5)], id=kerb.id)
    assert task.bring_back().summary == "0 added, 1 changed, 0 deleted"
    assert places(task.notes[kerb.id]) == [(20, -5), (30, -5)]


def test_a_line_that_was_split_here_takes_attributes_and_lists_the_rest(task):
    task.notes.split(task.drawn.id, np.array([5.0, -2, 0]))
    task.set(task.shapes(task.drawn)[0], color="yellow")
    task.bring_back()
    halves = [feature for feature in task.notes.kept() if feature.text == "drawn"]
    assert [half.color for half in halves] == ["yellow", "yellow"]
    task.remove(*task.shapes(task.drawn))
    (conflict,) = task.bring_back(conflicts="cvat").conflicts
    assert "was split or joined here" in conflict
    assert [feature for feature in task.notes.kept() if feature.text == "drawn"] == halves


def test_settling_a_vertex_for_cvat_keeps_the_maps_other_moves(task):
    task.notes.move_vertex(task.drawn.id, 0, np.array([2.0, -4, 0]))
    task.notes.move_vertex(task.drawn.id, 3, np.array([8.0, 5, 0]))
    _, north = task.shapes(task.drawn)
    move(north, 1, vertex_at(north, 8, 4))
    assert len(task.bring_back().conflicts) == 1
    task.bring_back(conflicts="cvat")
    assert places(task.notes[task.drawn.id]) == [(2, -4), (5, -2), (6, 2), (9, 4)]


def test_the_part_of_a_line_beyond_the_tiles_stays_and_goes_with_it(own_map):
    kerb = Workspace(own_map).stored.add("kerb", np.array([[20.0, 5, 0], [40, 6, 0], [70, 5, 0]]))
    task = Task(own_map)
    (shape,) = task.shapes(kerb)
    move(shape, 1, 0)
    task.bring_back()
    assert places(task.notes[kerb.id]) == [(21, 5), (40, 6), (70, 5)]
    task.remove(shape)
    assert task.bring_back().summary == "0 added, 0 changed, 1 deleted"


def test_a_task_imported_into_two_copies_gives_each_shape_once(task):
    shutil.copytree(task.work.folder, "copy")
    task.draw("points", "flag", [(9, 3)])
    task.bring_back()
    import_cvat(Workspace("copy"), "back.zip")
    task.work.save("copy")
    task.bring_back()
    assert len(task.of_kind("flag")) == 1


def test_imports_of_one_task_are_undone_newest_first(task):
    for x in (9, 10):
        task.draw("points", "flag", [(x, 3)])
        task.bring_back()
    with pytest.raises(RoadError, match="builds on it"):
        task.notes.undo(3)


def test_a_task_may_go_into_the_maps_own_cvat_folder(own_map):
    export_map(Workspace(own_map), "cvat", own_map / "cvat")
    assert import_cvat(Workspace(own_map), own_map / "cvat").summary == NOTHING


def test_new_pieces_with_one_id_are_joined(task):
    before = task.notes.features
    task.draw("polyline", "line", [(30, -6), (30, -0.5)], id="mine", color="white")
    task.draw("polyline", "line", [(35, 0.4), (35, 6), (30, 6), (30, 0.4)], id="mine")
    task.draw("polyline", "line", [(35, -0.1), (35, -6)], id="mine")
    task.draw("polygon", "paint", [(40, -2), (42, -2), (42, -0.1), (40, -0.1)], id="patch")
    task.draw("polygon", "paint", [(40, 2), (42, 2), (42, 0.1), (40, 0.1)], id="patch")
    assert task.bring_back().summary == "2 added, 0 changed, 0 deleted"
    line, patch = [feature for feature in task.notes.kept() if feature.id not in before]
    assert line.shape.length == pytest.approx(29)
    assert line.color == "white"
    assert patch.shape.area == pytest.approx(8)


def test_an_area_that_crosses_a_border_twice_keeps_its_notch(own_map):
    corners = [(20, -2), (22, -2), (22, 2), (21.2, 2), (21.2, -1), (20.8, -1), (20.8, 2), (20, 2)]
    comb = Workspace(own_map).stored.add("paint", np.c_[corners, np.zeros(8)])
    task = Task(own_map)
    south, *_ = task.shapes(comb)
    move(south, 0.1, vertex_at(south, 21.2, -1))
    task.bring_back()
    assert task.notes[comb.id].shape.area == pytest.approx(comb.shape.area - 0.05)


def test_each_point_of_a_points_shape_is_a_flag(task):
    task.draw("points", "flag", [(9, 3), (10, 3), (11, 3)], text="check")
    task.bring_back()
    flags = task.of_kind("flag")
    assert [places(flag) for flag in flags] == [[(9, 3)], [(10, 3)], [(11, 3)]]
    assert {flag.text for flag in flags} == {"check"}


def test_one_job_of_a_task_changes_only_its_tiles(task):
    south, north = task.shapes(task.drawn)
    move(north, 1, vertex_at(north, 8, 4))
    task.tree.getroot().remove(task.image_of(south))
    assert task.bring_back().summary == "0 added, 1 changed, 0 deleted"
    assert places(task.notes[task.drawn.id]) == [(3, -4), (5, -2), (6, 2), (9, 4)]


def test_edits_find_their_features_after_a_new_reconstruction(task, short_log):
    log = open_log(short_log)
    moved = replace(log, frames=[frame.moved(rigid(None, (0.6, -0.4, 0.2))) for frame in log.frames])
    reconstruct(moved, resolution=0.04).save(task.work.folder)
    task.work = Workspace(task.work.folder)
    notes = task.work.annotations
    line = longest_line(notes)
    notes.set(line.id, text="here")
    task.set(task.shapes(task.line)[0], color="yellow")
    task.draw("points", "note", [(9, 3)])
    assert task.bring_back().summary == "1 added, 1 changed, 0 deleted"
    assert notes[line.id] == line.changed(text="here", color="yellow", status="accepted")
    (note,) = [feature for feature in notes.kept() if feature.kind == "note"]
    np.testing.assert_allclose(note.points, task.work.rasters.on_ground(np.array([[9.6, 2.6]])), atol=0.03)


def test_each_shape_that_cannot_be_used_is_named_with_its_tile(task):
    task.draw("polygon", "correction", [(9, 3), (10, 3), (10, 4)])
    task.draw("polygon", "paint", [(9, -3), (10, -3), (9, -4), (10, -4)])
    task.draw("points", "note", [(9, 3)])
    with pytest.raises(RoadError) as refusal:
        task.bring_back()
    assert re.search(r"_0_0\.png, the correction at pixel 180, 964: .*class is one of", str(refusal.value))
    assert re.search(r"_0_-1\.png, the paint at pixel 180, 60: .*crosses itself", str(refusal.value))
    assert not task.of_kind("note")


def test_a_file_of_another_map_or_with_unknown_shapes_is_refused(task):
    box = ElementTree.SubElement(task.tree.find("image"), "box", label="line")
    with pytest.raises(RoadError, match=r"\.png has a box labelled 'line'"):
        task.bring_back()
    task.remove(box)
    shutil.rmtree(task.work.folder / "cvat")
    with pytest.raises(RoadError, match="was not exported from"):
        task.bring_back()
