"""Proposing road markings: the outline of all paint, and painted lines with their pattern, colour and width."""

from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from roadvggt.core.classes import BARE_CARRIAGEWAY, CROSSWALK, NONE
from roadvggt.vectors.chaining import Chain, centreline, chain_strokes, stroke_length_m
from roadvggt.vectors.class_cells import ClassCells
from roadvggt.vectors.feature import MIN_PROPOSED_LINE_M, Color, Feature, Pattern
from roadvggt.vectors.tracing import Stroke, trace_strokes

_MAX_DASH_M = 7.0
"""A longer stroke is a stretch of solid line."""
_MAX_DASH_GAP_M = 10.0
"""The longest gap that a line is continued across."""
_MAX_WORN_GAP_M = 2.5
"""A solid line continues across less bare road than this, which is taken for worn paint."""
_GAP_SAMPLES = 20
"""Points at which the ground in a gap is looked up: one for about each half metre of the longest."""
_MAX_DASHED_COVER = 0.75
"""A line with paint on more of its length is solid, however short its pieces."""
_MIN_DASHES = 3
"""Fewer short strokes in a row are taken for a worn stretch of the solid line that they continue."""

_ROAD_OFFSETS_M = ((0.4, 0), (0, 0.4), (-0.4, 0), (0, -0.4))
"""Where the road beside a cell of paint is looked up: beyond a line's width, and still in the same light."""
_ROAD_STRIDE = 5
"""The road's mean colour needs only a sample, so it is looked up beside one cell in this many."""
_YELLOW_RATIO = 1.15
"""Paint is yellow if its ratio of red to blue is over this many times the road's."""

_MIN_SYMBOL_LENGTH_M = 0.5
"""Shorter paint has too few slices for their widths to be compared."""
_MAX_SYMBOL_LENGTH_M = 6.5
"""Longer paint is taken for a line."""
_MAX_SYMBOL_WIDTH_M = 2.0
"""Wider paint is taken for lines that meet."""
_MIN_SLICE_M = 0.3
"""A patch's width is measured in slices along it, each this long or three cells, so that none is nearly empty."""
_SHAFT_PERCENTILE = 40
"""This percentile of the slices' widths stands for an arrow's shaft, which makes up most of its length."""
_MIN_HEAD_TO_SHAFT = 2
"""A symbol's widest slice, such as an arrow's head, is over this many times as wide as its shaft."""
_MIN_HEAD_WIDTH_M = 0.4
"""It is also wider than this, so that a thin line with a ragged edge is no symbol."""


def propose_markings(paint: ClassCells) -> list[Feature]:
    """A `paint` area for each patch of paint, and then a `line` for each painted line."""
    areas = []
    line_cells = [np.empty(0, int)]
    for outline in paint.outlines:
        cells = paint.inside(outline)
        areas.append(paint.propose_area("paint", outline, color=_color_of(paint, cells)))
        if not _is_symbol(paint.centres[cells], paint.cell_m):
            line_cells.append(cells)
    return areas + _propose_lines(paint, np.concatenate(line_cells))


def _propose_lines(paint: ClassCells, cells: np.ndarray) -> list[Feature]:
    """The lines among the cells of paint with these [N] indices."""
    traced = trace_strokes(paint.centres[cells], paint.cell_m)
    strokes = [replace(stroke, cells=cells[stroke.cells]) for stroke in traced]  # to index all the paint
    chains = chain_strokes(strokes, _MAX_DASH_GAP_M, partial(_is_one_line, paint))
    runs = [run for chain in chains for run in _split_by_pattern(chain)]
    return [_propose_line(paint, run) for run in runs if stroke_length_m(run) >= MIN_PROPOSED_LINE_M]


def _propose_line(paint: ClassCells, chain: Chain) -> Feature:
    pattern: Pattern = "dashed" if _is_dashed(chain) else "solid"
    color = _color_of(paint, np.concatenate([stroke.cells for stroke in chain]))
    widths_m = [stroke.width_m for stroke in chain]
    lengths_m = [stroke.length_m for stroke in chain]
    mean_width_m = float(np.average(widths_m, weights=lengths_m))
    return paint.propose_line("line", chain, pattern=pattern, color=color, width_m=round(mean_width_m, 2))


def _is_one_line(paint: ClassCells, first: Stroke, second: Stroke, gap_ends: np.ndarray) -> bool:
    """Whether two strokes that are in line are of one marking. `gap_ends` is [2,2]: the tips that face each other."""
    start, end = gap_ends
    gap_labels = paint.rasters.labels.at(np.linspace(start, end, _GAP_SAMPLES))
    if _color_of(paint, first.cells) != _color_of(paint, second.cells):
        return False
    if (gap_labels == CROSSWALK).any():
        return False
    if _is_dash(first) and _is_dash(second):
        return True
    bare_m = np.linalg.norm(end - start) * (gap_labels != NONE).mean()  # ground that was not seen may be painted
    return bool(bare_m < _MAX_WORN_GAP_M)


def _split_by_pattern(chain: Chain) -> list[Chain]:
    """Cut where dashes give way to a solid line. A solid line's worn stretches stay with it."""
    runs: list[Chain] = []
    solid: Chain = []
    for _, group in groupby(chain, _is_dash):
        strokes = list(group)
        if len(strokes) >= _MIN_DASHES and _is_dashed(strokes):
            runs += [solid, strokes]
            solid = []
        else:
            solid += strokes
    runs.append(solid)
    return [run for run in runs if run]


def _is_dash(stroke: Stroke) -> bool:
    return stroke.length_m < _MAX_DASH_M


def _is_dashed(chain: Chain) -> bool:
    return all(map(_is_dash, chain)) and stroke_length_m(chain) < _MAX_DASHED_COVER * centreline(chain).length


def _color_of(paint: ClassCells, cells: np.ndarray) -> Color:
    """Of the cells with these [N] indices. In any light, yellow paint is poorer in blue than the road beside it."""
    on_paint = paint.centres[cells]
    beside = np.concatenate([on_paint[::_ROAD_STRIDE] + offset for offset in _ROAD_OFFSETS_M])
    on_road = beside[np.isin(paint.rasters.labels.at(beside), BARE_CARRIAGEWAY)]
    paint_red, _, paint_blue = _summed_rgb(paint, on_paint)
    road_red, _, road_blue = _summed_rgb(paint, on_road)
    return "yellow" if paint_red / paint_blue > _YELLOW_RATIO * road_red / road_blue else "white"


def _summed_rgb(paint: ClassCells, xy: np.ndarray) -> np.ndarray:
    """[3] the sum of the map's colours at [N,2] points. It starts from 1, so that no points at all count as grey."""
    return paint.rasters.rgba.at(xy)[:, :3].sum(axis=0, dtype=float) + 1


def _is_symbol(centres: np.ndarray, cell_m: float) -> bool:
    """Whether a patch with these [N,2] cell centres is an arrow or a letter: short, and of very uneven width."""
    if len(centres) <= 2:
        return False
    offsets = centres - centres.mean(axis=0)
    _, _, principal_axes = np.linalg.svd(offsets, full_matrices=False)
    along_m, across_m = principal_axes @ offsets.T
    if not _MIN_SYMBOL_LENGTH_M < np.ptp(along_m) < _MAX_SYMBOL_LENGTH_M or np.ptp(across_m) > _MAX_SYMBOL_WIDTH_M:
        return False

    slice_m = max(_MIN_SLICE_M, 3 * cell_m)
    slices = ((along_m - along_m.min()) / slice_m).astype(int)
    widths_m = [np.ptp(across_m[slices == number]) + cell_m for number in np.unique(slices)]
    shaft_m = np.percentile(widths_m, _SHAFT_PERCENTILE)
    return bool(max(widths_m) > max(_MIN_HEAD_TO_SHAFT * shaft_m, _MIN_HEAD_WIDTH_M))
