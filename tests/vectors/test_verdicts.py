"""What a verdict does to the features around it."""

import json

import numpy as np
import pytest
import shapely

from roadvggt import RoadError, Workspace, export_map, open_log, reconstruct
from roadvggt.vectors.anchors import Anchors
from roadvggt.vectors.annotations import Annotations
from roadvggt.vectors.feature import Feature, as_points, content_id


def proposal(kind, *xy, **fields):
    points = as_points(np.c_[xy, np.zeros(len(xy))])
    return Feature(content_id(kind, points), kind, points, **fields)


def annotations_over(folder, *proposals):
    notes = Annotations(folder, Anchors([0.0], [np.eye(4)]))
    notes.follow(notes.anchors, list(proposals))
    return notes


MAIN = proposal("line", (0, 0), (20, 0), width_m=0.15)
FORK = proposal("line", (10, 0), (20, 1.2), width_m=0.15)


@pytest.mark.parametrize("status", ["accepted", "rejected", "deleted"])
def test_a_line_that_touches_stays_whole_in_this_fusion_and_the_next(status, tmp_path):
    notes = annotations_over(tmp_path, MAIN, FORK)
    notes.set(MAIN.id, status=status)
    assert notes[FORK.id] == FORK
    longer_main = proposal("line", (0, 0.04), (26, 0.04))
    fork = proposal("line", (10, 0.04), (20, 1.24))
    notes.follow(notes.anchors, [longer_main, fork])
    rest, whole = (f for f in notes.features.values() if f.status == "proposed")
    assert whole == fork
    assert rest.shape.length == pytest.approx(5.8, abs=0.01)
    notes.set(rest.id, status="rejected")
    assert [f for f in notes.features.values() if f.status == "proposed"] == [fork]


def test_no_verdict_on_a_real_drive_changes_another_feature(real_data, tmp_path):
    reconstruct(open_log(real_data / "nuscenes", "scene-0103"), frames=":14").save(tmp_path)
    notes = Workspace(tmp_path).annotations
    before = notes.features
    assert len(before) > 20
    for identity, feature in before.items():
        notes.set(identity, status="rejected")
        assert notes.features == before | {identity: feature.changed(status="rejected")}
        notes.undo()


def test_a_rejected_line_takes_its_paint_out_of_the_export(own_map):
    work = Workspace(own_map)
    line = max((f for f in work.annotations.kept() if f.kind == "line"), key=lambda f: f.shape.length)

    def exported_paint():
        export_map(work, "geojson", "a.geojson")
        rows = json.loads((own_map.parent / "a.geojson").read_text())["features"]
        outlines = [shapely.geometry.shape(row["geometry"]) for row in rows if row["properties"]["kind"] == "paint"]
        return shapely.union_all(outlines)

    before = exported_paint()
    assert before.intersection(line.shape).length > 0.8 * line.shape.length
    work.annotations.set(line.id, status="rejected")
    after = exported_paint()
    assert not after.intersects(line.shape)
    assert after.area == pytest.approx(before.difference(line.shape.buffer(0.5)).area, rel=0.05)


def test_paint_that_another_line_shares_or_that_was_accepted_stays(tmp_path):
    across = proposal("line", (20, 0), (20, 4), width_m=0.2)
    paint = proposal("paint", (0, -0.1), (20.1, -0.1), (20.1, 4), (19.9, 4), (19.9, 0.1), (0, 0.1))
    notes = annotations_over(tmp_path, MAIN, across, paint)
    notes.set(MAIN.id, status="rejected")
    (rest,) = (f for f in notes.kept() if f.kind == "paint")
    assert rest.shape.bounds == pytest.approx((19.75, -0.1, 20.1, 4), abs=0.03)
    notes.set(paint.id, status="accepted")
    assert paint.changed(status="accepted") in notes.kept()


def test_what_is_left_of_a_paint_outline_can_be_edited_piece_by_piece(tmp_path):
    bar = proposal("line", (0, 0), (6, 0), width_m=0.2)
    corners = [(0, -0.1), (6, -0.1), (6, 5), (5.8, 5), (5.8, 0.1), (0.8, 0.1), (0.8, 5), (0, 5)]
    notes = annotations_over(tmp_path, bar, proposal("paint", *corners))
    notes.set(bar.id, status="rejected")
    rests = notes.kept()
    assert len(rests) == 2
    for rest in rests:
        notes.set(rest.id, text="checked")
        assert sorted(f.shape.area for f in notes.kept()) == pytest.approx(sorted(f.shape.area for f in rests))
    assert [f.text for f in notes.kept()] == ["checked", "checked"]


def test_split_and_join_revive_no_rejected_line(tmp_path):
    notes = annotations_over(tmp_path, MAIN, FORK)
    notes.set(MAIN.id, status="rejected")
    with pytest.raises(RoadError, match="is rejected"):
        notes.join(FORK.id, MAIN.id)
    notes.split(MAIN.id, np.array([11.0, 0, 0]))
    assert notes.kept() == [FORK]
    notes.join(*(f.id for f in notes.features.values() if f.status == "rejected"))
    assert notes.kept() == [FORK]


def test_no_edit_makes_a_bow_tie_or_a_line_of_no_length(tmp_path):
    square = proposal("crosswalk", (0, 0), (2, 0), (2, 2), (0, 2))
    notes = annotations_over(tmp_path, square)
    with pytest.raises(RoadError, match="cross itself"):
        notes.add("crosswalk", np.array(square.points)[[0, 1, 3, 2]])
    with pytest.raises(RoadError, match="cross itself"):
        notes.move_vertex(square.id, 0, np.array([3.0, 1, 0]))
    with pytest.raises(RoadError, match="two points at different places"):
        notes.add("line", np.zeros((2, 3)))
    with pytest.raises(RoadError, match="cannot have these values"):
        notes.set(square.id, text=5)
    assert notes.history == []


def test_a_bow_tie_that_was_saved_earlier_is_exported_as_its_two_loops():
    loops = proposal("crosswalk", (0, 0), (2, 0), (0, 2), (2, 2)).valid_parts()
    assert [(loop.shape.is_valid, loop.shape.area) for loop in loops] == [(True, 1), (True, 1)]
    assert len({loop.id for loop in loops}) == 2
    assert proposal("crosswalk", (0, 0), (1, 0), (2, 0)).valid_parts() == []
