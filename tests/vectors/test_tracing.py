"""Tracing and chaining bands of cells whose true centrelines are known."""

import numpy as np
import pytest

from roadvggt.vectors.chaining import centreline, chain_strokes
from roadvggt.vectors.tracing import Stroke, trace_strokes

CELL_M = 0.05


def band(length_m, width_m):
    """The centres of the cells of a band that starts at the origin and runs along x."""
    x, y = np.meshgrid(np.arange(round(length_m / CELL_M)), np.arange(round(width_m / CELL_M)))
    return (np.c_[x.ravel(), y.ravel()] + 0.5) * CELL_M - (0, width_m / 2)


def dash(start, end):
    return Stroke(np.linspace(start, end, 8), width_m=0.15, cells=np.empty(0, int))


def test_a_band_gives_one_stroke_of_its_length_and_width():
    cells = band(length_m=6, width_m=0.2)
    (stroke,) = trace_strokes(cells, CELL_M)
    assert stroke.length_m == pytest.approx(6, abs=0.1)
    assert stroke.width_m == pytest.approx(0.2, abs=0.01)
    assert np.abs(stroke.points[:, 1]).max() < 0.02


def test_dashes_in_line_are_chained_in_order_whichever_way_they_face():
    in_line = [dash((0, 0), (3, 0)), dash((18, 0), (21, 0)), dash((12, 0), (9, 0))]
    in_next_lane = dash((24, 3), (27, 3))
    line, other = chain_strokes([*in_line, in_next_lane], max_gap_m=10)
    assert [stroke.points[0, 0] for stroke in line] == [0, 9, 18]
    assert centreline(line).length == pytest.approx(21)
    assert other == [in_next_lane]
