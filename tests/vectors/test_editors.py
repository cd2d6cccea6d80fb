"""Several editors on one folder, and the history that they share."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadvggt import RoadError, Workspace, export_map, import_cvat
from roadvggt.cli.main import main
from roadvggt.vectors import annotations

SPOT = np.array([[8.0, 1.0, 0.3]])


@pytest.fixture
def editors(own_map):
    """Two editors, and a proposed line that both have seen."""
    a = Workspace(own_map).annotations
    b = Workspace(own_map).annotations
    lines = [feature for feature in a.kept() if feature.kind == "line"]
    return a, b, max(lines, key=lambda line: line.shape.length)


def beside(line, vertex):
    return np.add(line.points[vertex], (0, 0.25, 0))


def test_an_edit_changes_only_its_own_fields(editors):
    a, b, line = editors
    a.set(line.id, text="A's")
    a.move_vertex(line.id, 0, beside(line, 0))
    b.set(line.id, color="yellow")
    b.move_vertex(line.id, 2, beside(line, 2))
    assert a[line.id] == b[line.id]
    assert (a[line.id].text, a[line.id].color) == ("A's", "yellow")
    np.testing.assert_allclose(a[line.id].points[:3], [beside(line, 0), line.points[1], beside(line, 2)], atol=1e-4)


def test_undo_leaves_what_another_editor_did_later(editors):
    a, b, line = editors
    a.set(line.id, text="A's")
    a.move_vertex(line.id, 0, beside(line, 0))
    b.set(line.id, color="yellow")
    b.move_vertex(line.id, 2, beside(line, 2))
    assert a.undo() and a.undo() and not a.undo()
    assert (b[line.id].text, b[line.id].color, b[line.id].status) == ("", "yellow", "accepted")
    np.testing.assert_allclose(b[line.id].points[:3], [*line.points[:2], beside(line, 2)], atol=1e-4)
    assert b.undo() and b.undo()
    assert a[line.id] == line


def test_a_field_that_was_set_again_stays_and_the_undo_says_so(editors):
    a, b, line = editors
    a.set(line.id, text="A's")
    b.set(line.id, text="B's")
    assert "changed later by step 2" in a.undo().description
    assert a[line.id].text == "B's"
    b.undo()
    assert a[line.id] == line


def test_a_verdict_and_an_edited_drawing_outlast_the_first_editors_undo(editors):
    a, b, line = editors
    a.set(line.id, text="A's")
    note = a.add("note", SPOT, text="A's")
    b.set(line.id, status="accepted")
    b.set(note.id, text="B's")
    a.undo()
    a.undo()
    assert (b[line.id], b[note.id].text) == (line.changed(status="accepted"), "B's")


def test_a_split_that_was_built_on_is_not_half_undone(editors):
    a, b, line = editors
    a.add("note", SPOT)
    a.split(line.id, np.array(line.points[2]))
    half = next(f for f in b.kept() if f.kind == "line" and f.status == "accepted" and f.id != line.id)
    b.set(half.id, text="B's")
    before = b.features
    with pytest.raises(RoadError, match=r"step 3 .* builds on it"):
        a.undo()
    assert b.features == before
    assert "Draw note" in a.undo().description


def test_steps_across_a_split_are_undone_and_redone_in_order(editors):
    a, b, line = editors
    a.set(line.id, text="before")
    a.split(line.id, np.array(line.points[1]))
    half = next(f for f in b.kept() if f.text == "before" and f.id != line.id)
    b.delete(line.id)
    for step in (1, 2):  # the second would leave the whole line deleted
        with pytest.raises(RoadError, match="builds on it"):
            a.undo(step)
    b.undo()
    b.set(half.id, color="yellow")
    b.undo()
    a.undo()
    with pytest.raises(RoadError, match="Redo that one first"):
        b.redo()
    assert a[line.id] == line.changed(text="before", status="accepted")


def test_an_edit_does_not_revive_what_was_deleted_or_move_the_wrong_vertex(editors):
    a, b, line = editors
    a.split(line.id, np.mean(line.points[1:3], 0))
    with pytest.raises(RoadError, match="no longer has that vertex"):
        b.move_vertex(line.id, len(line.points) - 1, beside(line, -1))
    a.delete(line.id)
    with pytest.raises(RoadError, match="has been deleted"):
        b.set(line.id, color="yellow")


def test_editors_that_race_lose_nothing(own_map):
    def draw(name):
        notes = Workspace(own_map).stored
        for number in range(10):
            notes.add("note", SPOT, text=f"{name}{number}")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(draw, "abc"))
    notes = Workspace(own_map).stored
    assert len({note.text for note in notes.kept()}) == len(notes.history) == 30


def test_an_edit_keeps_a_write_that_left_the_files_stamp_alike(editors, monkeypatch):
    monkeypatch.setattr(annotations, "file_stamp", lambda _: "as on a file system with a coarse clock")
    a, b, line = editors
    assert a[line.id] == b[line.id] == line
    a.set(line.id, text="A's")
    b.set(line.id, color="yellow")
    assert b[line.id] == line.changed(status="accepted", text="A's", color="yellow")


def test_the_command_line_lists_undoes_and_redoes_anyones_steps(editors, own_map, capsys):
    a, b, line = editors

    def run(*words):
        main([*words, "--map", str(own_map)])
        return capsys.readouterr().out

    a.set(line.id, text="A's")
    b.delete(line.id)
    assert f"Undo step 2 (Delete line {line.id})" in run("undo")
    assert a[line.id].text == "A's"
    run("undo")
    assert a[line.id] == line
    with pytest.raises(SystemExit, match="nothing to undo"):
        run("undo")
    assert run("history").count("[undone]") == 2
    run("redo")
    b.set(line.id, color="yellow")
    run("undo", "--step", "1")
    assert a[line.id] == line.changed(color="yellow", status="accepted")
    with pytest.raises(SystemExit, match="no edit numbered 1 that is in force"):
        run("undo", "--step", "1")


def test_annotations_of_format_1_can_be_edited_and_come_back_exactly(tmp_path):
    notes = Workspace(shutil.copytree(Path(__file__).parent.parent / "maps/format-1", tmp_path / "map")).stored
    before = notes.features
    for identity in before:
        notes.delete(identity)
    while notes.undo():
        pass
    assert Workspace(tmp_path / "map").stored.features == before


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from(["text", "width_m", "undo", "redo"])), max_size=10))
def test_each_field_has_the_last_value_that_is_not_undone(tmp_path_factory, short_road, moves):
    folder = tmp_path_factory.mktemp("map")
    editors = [Workspace(folder, road=short_road).stored for _ in range(3)]
    note = editors[2].add("note", SPOT)
    edits = {}
    done = [[], []]
    undone = [[], []]
    for number, (who, move) in enumerate(moves, 1):
        if move == "undo":
            assert bool(editors[who].undo()) == bool(done[who])
            if done[who]:
                undone[who].append(done[who].pop())
        elif move == "redo":
            assert bool(editors[who].redo()) == bool(undone[who])
            if undone[who]:
                done[who].append(undone[who].pop())
        else:
            edits[number] = {move: str(number) if move == "text" else float(number)}
            editors[who].set(note.id, **edits[number])
            done[who].append(number)
            undone[who].clear()
        expected = {}
        for in_force in sorted(done[0] + done[1]):
            expected |= edits[in_force]
        assert editors[2][note.id] == note.changed(**expected)


def test_saving_to_a_new_folder_takes_the_history_and_the_hand_overs(own_map, tmp_path):
    work = Workspace(own_map)
    work.annotations.add("note", SPOT, text="mine")
    export_map(work, "cvat", "task")
    work.save("new")
    assert import_cvat(Workspace("new"), "task").summary == "0 added, 0 changed, 0 deleted"
    assert work.annotations.undo()
    assert Workspace("new").stored.kept() == []
    assert len(Workspace(own_map).stored.kept()) == 1


def test_saving_over_a_copy_that_was_edited_apart_keeps_both_sides_work(editors, own_map):
    a, _, line = editors
    a.set(line.id, text="shared")
    note = a.add("note", SPOT, text="shared")
    copy = Workspace(shutil.copytree(own_map, "copy")).annotations
    copy.set(line.id, text="the copy's")
    copy.add("flag", SPOT)
    a.set(line.id, color="yellow")
    a.set(note.id, text="the original's")
    Workspace(own_map).save("copy")
    assert (copy[line.id].text, copy[line.id].color, copy[note.id].text) == ("the copy's", "yellow", "the original's")
    assert sum(f.kind == "flag" for f in copy.kept()) == 1

    copy.set(note.id, text="the copy's, later")
    Workspace(own_map).save("copy")
    assert copy[note.id].text == "the copy's, later"


@pytest.mark.parametrize("left_out", [{"merged_from"}, set()], ids=["named in words only", "named by its field"])
def test_a_folder_that_was_merged_in_before_is_known_again(left_out, own_map):
    copy = Workspace(shutil.copytree(own_map, "copy")).stored
    copy.add("flag", SPOT)
    note = Workspace(own_map).stored.add("note", SPOT, text="the original's")
    Workspace(own_map).save("copy")

    step_file = Path("copy/history/000002.json")
    step = json.loads(step_file.read_text())
    step_file.write_text(json.dumps({name: step[name] for name in step.keys() - left_out}))
    assert Workspace("copy").stored.history[-1].merged_from == str(own_map.resolve())

    copy.set(note.id, text="the copy's")
    Workspace(own_map).save("copy")
    assert copy[note.id].text == "the copy's"
    assert len(copy.history) == 3


def test_saving_into_a_copy_does_not_accept_what_it_rejected(editors, own_map):
    a, _, line = editors
    copy = Workspace(shutil.copytree(own_map, "copy")).annotations
    copy.set(line.id, status="rejected")
    a.set(line.id, text="mine")
    Workspace(own_map).save("copy")
    assert copy[line.id] == line.changed(status="rejected", text="mine")
