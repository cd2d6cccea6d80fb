"""The raster cells of one class: their centres, their outlines, and the 3D proposals that are laid on them."""

from typing import Any

import numpy as np
import shapely
from scipy.spatial import KDTree

from roadvggt.fusion.rows import BLOCK
from roadvggt.maps.rasters import Rasters
from roadvggt.vectors.chaining import Chain, centreline
from roadvggt.vectors.feature import Feature, Kind, Points, as_points, content_id, open_ring

_HEIGHT_CELLS = 5
"""A vertex takes the median height of this many nearest cells, so that one stray cell does not move it."""
_LINE_TOLERANCE_M = 0.02
"""How far simplifying may move a centreline. It leaves a straight stretch few vertices to edit."""
_MAX_VERTEX_SPACING_M = 4.0
"""Simplifying looks only from above, so long edges get vertices again, to follow the road's height."""


class ClassCells:
    """The cells of one class in a map's rasters. Everything but the proposals is relative to the local origin."""

    def __init__(self, rasters: Rasters, class_id: int, *, min_area_m2: float | None = None) -> None:
        """Only with `min_area_m2` are `outlines` found: those of the connected patches that are at least so large."""
        self.rasters = rasters
        self.cell_m = rasters.surface.resolution

        centres = [np.empty((0, 2))]
        patches: list[shapely.Polygon] = []
        for key, block in rasters.blocks():
            mask = block.labels == class_id
            if not mask.any():
                continue
            corner = BLOCK * np.array(key)
            columns_and_rows = np.argwhere(mask)[:, ::-1]
            centres.append(columns_and_rows + corner + 0.5)
            if min_area_m2 is not None:
                patches += _patches_in_block(mask, corner)

        self.centres = self._local_from_cells(np.concatenate(centres))
        """[N,2] metres."""
        self._tree = KDTree(self.centres)
        self._heights = rasters.heights.at(self.centres)

        # In whole cells the pieces from neighbouring blocks meet exactly, so they are joined before they are scaled.
        joined = shapely.get_parts(shapely.union_all(patches))
        outlines = shapely.transform(joined, self._local_from_cells)
        self.outlines: list[shapely.Polygon] = [outline for outline in outlines if outline.area >= min_area_m2]

    def inside(self, polygon: shapely.Polygon) -> np.ndarray:
        """[M] indices of the cells whose centres lie in a polygon."""
        low, high = np.reshape(polygon.bounds, (2, 2))
        half_side_m = (high - low).max() / 2
        in_square = np.array(self._tree.query_ball_point((low + high) / 2, half_side_m, p=np.inf), int)
        x, y = self.centres[in_square].T
        return in_square[shapely.contains_xy(polygon, x, y)]

    def propose_area(self, kind: Kind, polygon: shapely.Polygon, **attributes: Any) -> Feature:
        """The proposal with a polygon's outline and holes, less the staircase of the cells."""
        simplified = polygon.simplify(self.cell_m).segmentize(_MAX_VERTEX_SPACING_M)
        points = self._on_ground(open_ring(simplified.exterior))
        holes = tuple(self._on_ground(open_ring(hole)) for hole in simplified.interiors)
        return Feature(content_id(kind, points), kind, points, holes=holes, **attributes)

    def propose_line(self, kind: Kind, chain: Chain, **attributes: Any) -> Feature:
        """The proposal that runs along a chain of strokes, and across its gaps."""
        simplified = centreline(chain).simplify(_LINE_TOLERANCE_M).segmentize(_MAX_VERTEX_SPACING_M)
        points = self._on_ground(shapely.get_coordinates(simplified))
        return Feature(content_id(kind, points), kind, points, **attributes)

    def _local_from_cells(self, xy: np.ndarray) -> np.ndarray:
        """[N,2] local metres of [N,2] positions that count cells from the world's origin."""
        return xy * self.cell_m - self.rasters.surface.origin[:2]

    def _on_ground(self, xy: np.ndarray) -> Points:
        """World points for [N,2] local ones, at the height of the nearest cells."""
        count = min(_HEIGHT_CELLS, len(self.centres))
        ranks = list(range(1, count + 1))  # given a list, the tree keeps that axis even for one neighbour
        _, nearest = self._tree.query(xy, ranks)
        heights = np.median(self._heights[nearest], axis=1)
        return as_points(np.c_[xy, heights] + self.rasters.surface.origin)


def _patches_in_block(mask: np.ndarray, corner: np.ndarray) -> list[shapely.Polygon]:
    """The connected patches of a block's [BLOCK,BLOCK] mask, in cells. `corner` is the block's first cell, [2]."""
    from rasterio.features import shapes  # GDAL is slow to import

    patches = []
    for geometry, _ in shapes(mask.astype(np.uint8), mask):
        outline, *holes = geometry["coordinates"]
        patches.append(shapely.Polygon(outline + corner, [hole + corner for hole in holes]))
    return patches
