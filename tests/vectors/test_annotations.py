"""One editor's edits: saving them, undoing them, and keeping them over a new reconstruction."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from roadvggt import RoadError, Workspace, open_log, reconstruct
from roadvggt.core import classes
from roadvggt.core.poses import nudge, transform
from roadvggt.pipeline import workspace
from roadvggt.vectors.placement import Placement


def edge_line(work):
    return max((f for f in work.annotations.features.values() if f.kind == "line"), key=lambda f: f.shape.length)


def count(work, kind="line"):
    return sum(f.kind == kind for f in work.annotations.features.values())


def test_every_edit_is_saved_at_once_and_can_be_undone(own_map):
    work = Workspace(own_map)
    notes = work.annotations
    line = edge_line(work)
    middle = np.array(line.points[len(line.points) // 2])

    def other_half():
        return next(f.id for f in notes.features.values() if f.status == "accepted" and f.id != line.id)

    edits = [
        lambda: notes.set(line.id, color="yellow", text='a, "b"\n<c> é'),
        lambda: notes.move_vertex(line.id, 0, np.array(line.points[0]) + 0.1),
        lambda: notes.split(line.id, middle),
        lambda: notes.join(line.id, other_half()),
        lambda: notes.add("flag", middle[None]),
        lambda: notes.delete(line.id),
    ]
    history = [notes.features]
    for edit in edits:
        edit()
        assert notes.features != history[-1]
        history.append(notes.features)
    _, recoloured, moved, split, joined, flagged, deleted = history
    assert recoloured[line.id] == line.changed(status="accepted", color="yellow", text='a, "b"\n<c> é')
    np.testing.assert_allclose(moved[line.id].points, [np.add(line.points[0], 0.1), *line.points[1:]], atol=1e-4)
    assert split[line.id].points[-1] == pytest.approx(middle, abs=1e-3)
    assert joined[line.id].shape.length == pytest.approx(moved[line.id].shape.length, abs=0.01)
    assert [flagged[identity].kind for identity in flagged.keys() - joined.keys()] == ["flag"]
    assert flagged.keys() - deleted.keys() == {line.id}
    assert Workspace(own_map).annotations.features == history[-1]
    for expected in history[-2::-1]:
        assert notes.undo()
        assert notes.features == expected
    assert not notes.undo()
    assert notes.redo()
    assert Workspace(own_map).annotations.features == history[1]


def test_edits_survive_a_new_reconstruction_and_follow_their_frames(own_map, short_log):
    work = Workspace(own_map)
    line = edge_line(work)
    line_count = count(work)
    work.annotations.set(line.id, status="rejected")
    log = open_log(short_log)
    motion = nudge(shift=(0.6, -0.4, 0.2), rotvec=(0, 0, 0.01))
    moved_log = replace(log, frames=[frame.moved(motion) for frame in log.frames])
    reconstruct(moved_log, resolution=0.04).save(own_map)
    again = Workspace(own_map)
    np.testing.assert_allclose(again.annotations[line.id].points, transform(motion, np.array(line.points)), atol=0.03)
    assert count(again) == line_count
    assert line.id not in {f.id for f in again.annotations.kept()}


def test_two_editors_keep_each_others_work(own_map):
    first = Workspace(own_map).stored
    second = Workspace(own_map).stored
    first.add("note", np.zeros((1, 3)), text="one")
    second.add("note", np.ones((1, 3)), text="two")
    first.undo()
    assert [f.text for f in Workspace(own_map).stored.kept()] == ["two"]


def test_a_correction_changes_the_class_inside_it_only(own_map, short_street):
    work = Workspace(own_map)
    outline = short_street.point(along=np.array([6.0, 9, 9, 6]), across=np.array([-3.0, -3, -1, -1]))
    work.stored.add("correction", outline, label="terrain")
    inside, outside = work.rasters.labels.at(short_street.point(np.array([7.5, 9.5]), np.array([-2.5, -2.5])))
    assert (inside, outside) == (classes.TERRAIN, classes.ROAD)
    work.stored.undo()
    assert work.rasters.surface is work.road.surface


@pytest.mark.parametrize(
    ("kind", "points", "fields"), [("line", 1, {}), ("correction", 3, {"label": "lava"}), ("line", 2, {"color": "red"})]
)
def test_an_impossible_feature_is_refused(kind, points, fields, own_map):
    with pytest.raises(RoadError):
        Workspace(own_map).stored.add(kind, np.eye(3)[:points], **fields)
    assert not (own_map / "annotations.json").exists()


def test_an_edit_reads_the_drive_once_and_places_the_entries_once(own_map, monkeypatch):
    notes = Workspace(own_map).stored
    calls = []

    def record_calls(owner, name):
        function = getattr(owner, name)

        def recorded(*arguments):
            calls.append(name)
            return function(*arguments)

        monkeypatch.setattr(owner, name, recorded)

    record_calls(workspace, "read_identity")
    record_calls(Placement, "place")
    notes.add("note", np.zeros((1, 3)))
    notes.add("note", np.ones((1, 3)))
    assert calls == ["read_identity", "place"] * 2


def test_an_edit_does_not_make_a_folder_again_that_was_moved_away(own_map):
    notes = Workspace(own_map).stored
    shutil.move(own_map, "elsewhere")
    with pytest.raises(RoadError, match="has been moved"):
        notes.add("note", np.zeros((1, 3)))
    assert not own_map.exists()
