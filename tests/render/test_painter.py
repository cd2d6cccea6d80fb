"""Finished pictures of the synthetic street."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import roadvggt
from roadvggt.core import classes
from roadvggt.core.pictures import read_ids, read_rgb
from roadvggt.maps import viewpoints
from roadvggt.render.backend import Rasterizer
from roadvggt.render.detail import Pyramid
from roadvggt.render.painter import BACKGROUND, Painter, Style
from roadvggt.runtime.context import default_runtime


@pytest.fixture(scope="module")
def painter(short_road):
    return Painter(short_road.surface, "upper", Rasterizer(default_runtime()))


@pytest.fixture(scope="module")
def front(short_log):
    """One picture of the log: its camera, photo and labels, and a mask of the ground near the car."""
    view = roadvggt.open_log(short_log).frames[1].views[0]
    labels = classes.FROM_VISTAS[read_ids(view.labels)]
    near_ground = np.isin(labels, classes.GROUND)
    near_ground[:140] = False
    return SimpleNamespace(camera=view.pinhole(), photo=read_rgb(view.loader.file), labels=labels, ground=near_ground)


def test_a_render_from_a_cameras_place_looks_like_its_photo(painter, front):
    render = painter.paint(front.camera, Style())
    assert np.corrcoef(render[front.ground].ravel(), front.photo[front.ground].ravel())[0, 1] > 0.9


@pytest.mark.parametrize("style", [Style("Semantic"), Style(overlay="Semantic", opacity=1)])
def test_classes_show_alike_as_a_layer_and_as_an_overlay(painter, front, style):
    expected = classes.COLORS[front.labels[front.ground]].astype(int)
    errors = np.abs(painter.paint(front.camera, style)[front.ground] - expected).max(1)
    assert (errors < 30).mean() > 0.85


def test_a_kerbs_face_is_not_a_gap(painter, short_street):
    camera = viewpoints.driver(short_street.pose(3, -1.75)).camera(640, 360)
    face = short_street.point(np.linspace(9, 14, 200), np.full(200, -4.0)) - (0, 0, 0.07)
    assert painter.paint(camera, Style())[camera.project(face).nearest_pixels()].min() > 45


def test_a_distant_view_draws_few_gaussians_and_the_same_outline(short_road, painter):
    camera = viewpoints.top(np.array(short_road.survey.trajectory), 1).camera(200, 200)
    few = Pyramid(short_road.surface, painter.overlay.palette).visible(camera)
    assert len(few) < len(short_road.gaussians) / 10
    drawn = (painter.paint(camera, Style()) != BACKGROUND).any(2)
    whole = Rasterizer(default_runtime())(short_road.gaussians, camera)[..., 4] > 0.5
    assert (drawn & whole).sum() / (drawn | whole).sum() > 0.9


def test_a_map_is_let_go_as_soon_as_nothing_shows_it(short_map, front):
    painter = Painter(roadvggt.open_map(short_map).surface, "upper", Rasterizer(default_runtime()))
    painter.pyramid.prepare()
    painter.paint(front.camera, Style(overlay="Elevation"))
    held = [weakref.ref(part) for part in (painter.rasters, painter.rasters.surface, painter.rasters.surface.coarser)]
    gc.disable()
    try:
        del painter
        assert [part() for part in held] == [None] * 3
    finally:
        gc.enable()
