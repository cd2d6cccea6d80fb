"""Looking things up on a map, and looking at it, against known values."""

import csv

import numpy as np
import pytest

from roadvggt import CameraPath, Workspace, measure
from roadvggt.core.classes import MARKING, NONE, ROAD, SIDEWALK
from roadvggt.core.poses import rigid
from roadvggt.fusion.rows import BLOCK
from roadvggt.maps import viewpoints
from roadvggt.maps.measure import Section, write_csv
from roadvggt.maps.mosaic import Mosaic


@pytest.fixture(scope="module")
def rasters(short_map):
    return Workspace(short_map).rasters


def test_a_section_gives_its_crossfall_kerb_and_whole_markings():
    labels = np.repeat([NONE, MARKING, ROAD, MARKING, ROAD, SIDEWALK], [5, 4, 50, 6, 50, 40])
    distances = 0.025 * np.arange(len(labels))

    def section(heights):
        return Section(distances, np.c_[distances, np.zeros(len(labels)), heights], labels)

    kerb = np.where(labels == SIDEWALK, 0.12, 0)
    assert section(kerb).kerb_heights_m() == pytest.approx([0.12])
    assert section(kerb).paint_widths_m() == pytest.approx([0.15])
    assert section(kerb - 0.02 * distances).crossfall_percent() == pytest.approx(-2)


def test_the_csv_holds_the_figures_and_points_under_a_name_that_is_no_formula(rasters, tmp_path):
    triangle = np.array([[0.0, 0, 0], [3, 0, 0], [3, 4, 0]])
    assert measure(rasters, triangle) == {"length_m": 7, "area_m2": 6}
    write_csv(tmp_path / "a.csv", rasters, [("=1+1", triangle)])
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert {row["name"] for row in rows} == {"'=1+1"}
    assert [(row["quantity"], row["value"]) for row in rows[:2]] == [("length_m", "7.0"), ("area_m2", "6.0")]
    assert [[float(row[axis]) for axis in "xyz"] for row in rows[2:]] == triangle.tolist()


def test_a_mosaic_interpolates_a_ramp_exactly_across_the_borders_of_blocks(rasters):
    surface = rasters.surface

    def ramp(key):
        y, x = np.indices((BLOCK, BLOCK))
        return (BLOCK * key[0] + x + 2 * (BLOCK * key[1] + y)).astype(np.float32)

    mosaic = Mosaic(surface, ramp, empty=np.float32("nan"))
    cells = np.array([[BLOCK + 0.25, 0.25], [100.75, -7.5]])
    xy = cells * surface.resolution - surface.origin[:2]
    np.testing.assert_array_equal(mosaic.at(xy), np.floor(cells) @ (1, 2))
    np.testing.assert_allclose(mosaic.smooth(xy), (cells - 0.5) @ (1, 2), atol=1e-3)
    assert np.isnan(mosaic.at(xy + 1000)).all()


def test_a_ray_meets_the_ground_where_it_is_aimed(rasters):
    (target,) = rasters.on_ground(np.array([[8.02, -1.02]])) - rasters.surface.origin
    eye = target + np.array([-3, 0, 4])
    direction = (target - eye) / 5
    np.testing.assert_allclose(rasters.pick(eye, direction), target, atol=0.02)
    np.testing.assert_allclose(rasters.hits(eye, (target + 0.3 * direction)[None]), [target], atol=0.01)
    assert rasters.pick(eye, -direction) is None


def test_a_view_from_above_has_north_up_and_its_span_from_top_to_bottom():
    camera = viewpoints.above(np.zeros(3), span_m=20).camera(400, 200)
    north_east = camera.project(np.array([[10.0, 10, 0]]))
    np.testing.assert_allclose([north_east.u[0], north_east.v[0]], [299.5, -0.5], atol=0.1)


def test_a_drive_path_is_shifted_to_the_left_and_cuts_a_break_short():
    poses = np.array([rigid(None, (x, 0, 0)) for x in (0, 10, 20)])
    recorded = CameraPath.of_drive(poses, [100, 101, 500])
    shifted = CameraPath.of_drive(poses, [100, 101, 500], lane_shift=3.5, height=1)
    assert [keyframe.time_s for keyframe in shifted.keyframes] == [0, 1, 3]
    np.testing.assert_allclose(shifted.at(99).eye - recorded.at(0).eye, (20, 3.5, 1))
