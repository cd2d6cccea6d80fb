"""Proposing vectors from a map's rasters: paint, painted lines, crosswalks and kerbs.

A proposal's id is a hash of its points, and stored annotations refer to it. So any change to the arithmetic here, or
in the modules that this calls, gives other ids on maps that are already annotated.
"""

import shapely

from roadvggt.core.classes import CROSSWALK, CURB, MARKING
from roadvggt.maps.rasters import Rasters
from roadvggt.vectors.chaining import chain_strokes, stroke_length_m
from roadvggt.vectors.class_cells import ClassCells
from roadvggt.vectors.feature import MIN_PAINT_AREA_M2, Feature
from roadvggt.vectors.markings import propose_markings
from roadvggt.vectors.tracing import trace_strokes

_MIN_CROSSWALK_AREA_M2 = 2.0
"""A smaller patch is taken for mislabelled cells."""
_CROSSWALK_TOLERANCE_M = 0.15
"""A crosswalk has straight sides, so its outline is simplified more than that of paint."""
_MAX_KERB_GAP_M = 2.5
"""Pieces of kerb that are in line are joined across a gap up to this long."""
_MIN_KERB_M = 2.0
"""A shorter kerb is taken for mislabelled cells."""


def extract(rasters: Rasters) -> list[Feature]:
    """Paint as areas and as centrelines, crosswalks, and the centrelines of kerbs. The same map gives the same ids."""
    paint = ClassCells(rasters, MARKING, min_area_m2=MIN_PAINT_AREA_M2)
    crosswalks = ClassCells(rasters, CROSSWALK, min_area_m2=_MIN_CROSSWALK_AREA_M2)
    kerbs = ClassCells(rasters, CURB)
    return [*propose_markings(paint), *_propose_crosswalks(crosswalks), *_propose_kerbs(kerbs)]


def _propose_crosswalks(cells: ClassCells) -> list[Feature]:
    without_holes = [shapely.Polygon(outline.exterior) for outline in cells.outlines]
    return [cells.propose_area("crosswalk", outline.simplify(_CROSSWALK_TOLERANCE_M)) for outline in without_holes]


def _propose_kerbs(cells: ClassCells) -> list[Feature]:
    strokes = trace_strokes(cells.centres, cells.cell_m)
    chains = chain_strokes(strokes, _MAX_KERB_GAP_M)
    return [cells.propose_line("kerb", chain) for chain in chains if stroke_length_m(chain) >= _MIN_KERB_M]
