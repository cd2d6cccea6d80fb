"""Proposals and measurements, against the generated street's truth and a real drive."""

from collections import Counter

import numpy as np
import pytest
from street_truth import line_figures

from roadvggt import Workspace, measure, open_log, reconstruct
from roadvggt.core import classes
from roadvggt.demo.street import Street

STREET = Street()


@pytest.fixture(scope="module")
def work(street_map):
    return Workspace(street_map)


def test_centrelines_are_within_10_cm(work):
    assert min(line_figures(work, STREET).values()) >= 0.95


def test_each_line_is_one_feature_with_its_attributes(work):
    features = work.annotations.kept()
    lines = [feature for feature in features if feature.kind == "line"]
    assert Counter((line.color, line.pattern) for line in lines) == {
        ("white", "solid"): 6,  # four edge lines and two stop lines
        ("yellow", "dashed"): 2,
        ("yellow", "solid"): 2,
    }
    assert sorted(line.width_m for line in lines) == pytest.approx([0.16] * 8 + [0.4] * 2, abs=0.025)
    (zebra,) = (f for f in features if f.kind == "crosswalk")
    assert zebra.shape.area == pytest.approx(30, rel=0.05)
    assert sum(f.kind == "kerb" and f.shape.length > 70 for f in features) == 2
    points = np.concatenate([line.points for line in lines])
    true_heights = STREET.truth(points)[0]
    assert np.percentile(np.abs(points[:, 2] - true_heights), 90) < 0.02


def test_a_real_dashed_line_is_one_feature(real_data, tmp_path):
    reconstruct(open_log(real_data / "kitti-raw"), frames="6:16").save(tmp_path)
    lines = [feature for feature in Workspace(tmp_path).annotations.kept() if feature.kind == "line"]
    longest = max(lines, key=lambda line: line.shape.length)
    assert (longest.pattern, longest.color) == ("dashed", "white")
    assert longest.shape.length > 30


def test_a_section_that_starts_or_ends_on_paint_gives_no_width_for_it(work):
    on_edge_line, beyond_it = STREET.point(np.array([5.0, 5]), np.array([-3.52, -2.5]))
    assert work.rasters.labels.at(on_edge_line[None])[0] == classes.MARKING
    for points in ((on_edge_line, beyond_it), (beyond_it, on_edge_line)):
        assert "paint_1_width_m" not in measure(work.rasters, np.array(points))


def test_measurements_match_the_street(work):
    section = measure(work.rasters, STREET.point(np.array([5.0, 5]), np.array([-5.0, -1])))
    assert section["length_m"] == pytest.approx(4, abs=0.01)
    assert section["kerb_1_height_m"] == pytest.approx(0.14, abs=0.02)
    assert section["paint_1_width_m"] == pytest.approx(0.16, abs=0.05)
    assert section["crossfall_percent"] == pytest.approx(2, abs=0.3)
    assert measure(work.rasters, np.array([(0, 0, 0), (4, 0, 0), (4, 3, 0)])) == {"length_m": 7, "area_m2": 6}
