"""Merging maps of the generated street."""

import json
import re
import shutil

import numpy as np
import pytest
from split_merge import displaced
from street_truth import figures

from roadvggt import RoadError, Workspace, open_log, reconstruct
from roadvggt.cli.main import main
from roadvggt.core.poses import transform
from roadvggt.demo import write_demo
from roadvggt.demo.street import Street
from roadvggt.fleet.merge import merge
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
