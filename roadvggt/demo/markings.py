"""Painting the demo street's markings: one block of lane lines, arrows, stop lines, a zebra and manholes, repeated."""

from typing import NamedTuple

import numpy as np

from roadvggt.core import classes
from roadvggt.demo.paving import EDGE_LINE_M, LANE_CENTRE_M, LINE_M, SIDES, Paving

_WHITE = (226, 226, 218)
_YELLOW = (222, 180, 62)
_BLOCK_M = 64.0
_CENTRE_LINE = (-LINE_M / 2, LINE_M / 2)

# Places along a block.
_ZEBRA_M = (30.0, 34.0)
_EDGE_LINES_M = ((0.0, 29.0), (35.0, _BLOCK_M))
"""They stop short of the zebra."""
_DASH_STARTS_M = (1.0, 7.0, 13.0, 47.0, 53.0, 59.0)
"""Nearer the zebra, the centre line is solid."""

_DASH_M = 3
_ZEBRA_HALF_WIDTH_M = 3.75
_STRIPE_M = 0.5
"""The zebra's gaps are as wide as its stripes."""
_STOP_LINE_M = 0.4
_STOP_LINE_ACROSS_M = (0.3, 3.2)

# Distances back from a stop line.
_SOLID_LINE_M = 9
_ARROWS_BACK_M = (8, 20)
_MANHOLE_BACK_M = 13

_MANHOLE_ACROSS_M = 2.5
_MANHOLE_CORNERS = 40
_MANHOLE_DISCS = {0.42: (128, 120, 116), 0.36: (62, 54, 50), 0.24: (78, 70, 66), 0.2: (62, 54, 50)}
"""RGB by radius in metres. Each is drawn over the last, which leaves rings."""

# Outlines in metres, ahead and to the left of an arrow's tail.
_STRAIGHT = [(0, -0.1), (2.6, -0.1), (2.6, -0.36), (4, 0), (2.6, 0.36), (2.6, 0.1), (0, 0.1)]
_TURN = [(0, -0.1), (2.5, -0.1), (3, -0.5), (2.3, -0.5), (3.1, -1), (4.3, -0.5), (3.6, -0.5), (2.8, 0.1), (0, 0.1)]


class _Approach(NamedTuple):
    """One lane as it comes up to the zebra."""

    side: int
    """The sign of its `across`, which is also the way along the street that is back from its stop line."""
    stop_line_m: float
    """Along the block."""
    arrow: list


_APPROACHES = (_Approach(side=-1, stop_line_m=28.0, arrow=_STRAIGHT), _Approach(side=1, stop_line_m=36.0, arrow=_TURN))


def paint_markings(paving: Paving) -> None:
    for block_start in np.arange(-_BLOCK_M, paving.end_m, _BLOCK_M):
        _paint_lane_lines(paving, block_start)
        _paint_zebra(paving, block_start)
        for approach in _APPROACHES:
            _paint_approach(paving, block_start, approach)


def _paint_lane_lines(paving: Paving, block_start: float) -> None:
    for start, end in _EDGE_LINES_M:
        for side in SIDES:
            across = (side * EDGE_LINE_M, side * (EDGE_LINE_M + LINE_M))
            paving.fill_rectangle((block_start + start, block_start + end), across, _WHITE, classes.MARKING)
    for start in _DASH_STARTS_M:
        along = block_start + start
        paving.fill_rectangle((along, along + _DASH_M), _CENTRE_LINE, _YELLOW, classes.MARKING)


def _paint_zebra(paving: Paving, block_start: float) -> None:
    """The asphalt between its stripes is crosswalk too."""
    start, end = _ZEBRA_M
    along = (block_start + start, block_start + end)
    paving.fill_rectangle(along, (-_ZEBRA_HALF_WIDTH_M, _ZEBRA_HALF_WIDTH_M), None, classes.CROSSWALK)
    for across in np.arange(-_ZEBRA_HALF_WIDTH_M, _ZEBRA_HALF_WIDTH_M, 2 * _STRIPE_M):
        paving.fill_rectangle(along, (across, across + _STRIPE_M), _WHITE, classes.CROSSWALK)


def _paint_approach(paving: Paving, block_start: float, approach: _Approach) -> None:
    side = approach.side
    stop = block_start + approach.stop_line_m
    inner, outer = _STOP_LINE_ACROSS_M
    paving.fill_rectangle((stop, stop + side * _SOLID_LINE_M), _CENTRE_LINE, _YELLOW, classes.MARKING)
    paving.fill_rectangle((stop, stop + side * _STOP_LINE_M), (side * inner, side * outer), _WHITE, classes.MARKING)
    for back_m in _ARROWS_BACK_M:
        tail = (stop + side * back_m, side * LANE_CENTRE_M)
        paving.fill_polygon(-side * np.array(approach.arrow) + tail, _WHITE, classes.MARKING)
    _paint_manhole(paving, along=stop + side * _MANHOLE_BACK_M, across=side * _MANHOLE_ACROSS_M)


def _paint_manhole(paving: Paving, along: float, across: float) -> None:
    angles = np.linspace(0, 2 * np.pi, _MANHOLE_CORNERS)
    unit_circle = np.column_stack([np.cos(angles), np.sin(angles)])
    for radius_m, color in _MANHOLE_DISCS.items():
        paving.fill_polygon(radius_m * unit_circle + (along, across), color, classes.MANHOLE)
