"""Proposing vectors from a map's rasters."""

from itertools import groupby

import numpy as np
import shapely
from scipy.spatial import KDTree

from roadvggt.core import classes as c
from roadvggt.fusion.rows import BLOCK
from roadvggt.maps.rasters import Rasters
from roadvggt.vectors.feature import Color, Feature, Kind, as_points, content_id
from roadvggt.vectors.tracing import Stroke, chains, trace

_MIN_AREA_M2 = {c.MARKING: 0.06, c.CROSSWALK: 2.0}
_DASH_M, _DASH_GAP_M, _WEAR_GAP_M = 7.0, 10.0, 2.5
_MIN_LINE_M, _MIN_KERB_M = 1.5, 2.0
_VERTEX_EVERY_M = 4.0


class _Band:
    """The cells of one class, relative to the local origin."""

    def __init__(self, rasters: Rasters, label: int) -> None:
        from rasterio.features import shapes  # GDAL is slow to import

        self.rasters, surface, cells, pieces = rasters, rasters.surface, [np.empty((0, 2))], []
        for key, block in rasters.blocks():
            if (mask := block.labels == label).any():
                corner = BLOCK * np.array(key)
                cells.append(np.argwhere(mask)[:, ::-1] + corner + 0.5)
                if label in _MIN_AREA_M2:
                    outlines = (shape["coordinates"] for shape, _ in shapes(mask.astype(np.uint8), mask))
                    pieces += [
                        shapely.Polygon(outer + corner, [hole + corner for hole in holes]) for outer, *holes in outlines
                    ]

        def local(points: np.ndarray) -> np.ndarray:
            return points * surface.resolution - surface.origin[:2]

        self.cells = local(np.concatenate(cells))
        self._tree, self._heights = KDTree(self.cells), rasters.heights.at(self.cells)
        areas = shapely.transform(shapely.get_parts(shapely.union_all(pieces)), local)
        self.areas = [area for area in areas if area.area >= _MIN_AREA_M2[label]]

    def raised(self, xy: np.ndarray) -> np.ndarray:
        """World points at the height of the nearest cells."""
        nearest = self._tree.query(xy, [1, 2, 3, 4, 5][: len(self.cells)])[1]
        return np.c_[xy, np.median(self._heights[nearest], 1)] + self.rasters.surface.origin

    def color(self, cells: np.ndarray) -> Color:
        """Yellow paint is much poorer in blue than the road around it, whatever the light."""
        paint = self.cells[cells]
        around = np.concatenate([paint[::5] + offset for offset in ((0.4, 0), (0, 0.4), (-0.4, 0), (0, -0.4))])
        around = around[self.rasters.labels.at(around) == c.ROAD]
        own, road = (self.rasters.rgba.at(points)[:, :3].sum(0, float) + 1 for points in (paint, around))
        return "yellow" if own[0] / own[2] > 1.15 * road[0] / road[2] else "white"

    def feature(self, kind: Kind, xy: np.ndarray, **fields: object) -> Feature:
        points = as_points(self.raised(xy))
        return Feature(content_id(kind, points), kind, points).changed(**fields)

    def area(self, kind: Kind, polygon: shapely.Polygon, **fields: object) -> Feature:
        polygon = polygon.simplify(self.rasters.surface.resolution).segmentize(_VERTEX_EVERY_M)
        rings = [shapely.get_coordinates(ring)[:-1] for ring in (polygon.exterior, *polygon.interiors)]
        return self.feature(kind, rings[0], holes=tuple(as_points(self.raised(ring)) for ring in rings[1:]), **fields)

    def inside(self, polygon: shapely.Polygon) -> np.ndarray:
        low, high = np.reshape(polygon.bounds, (2, 2))
        near = np.array(self._tree.query_ball_point((low + high) / 2, (high - low).max() / 2, p=np.inf), int)
        return near[shapely.contains_xy(polygon, *self.cells[near].T)]

    def line(self, kind: Kind, chain: list[Stroke], **fields: object) -> Feature:
        line = (
            shapely.LineString(np.concatenate([stroke.points for stroke in chain]))
            .simplify(0.02)
            .segmentize(_VERTEX_EVERY_M)
        )
        return self.feature(kind, shapely.get_coordinates(line), **fields)


def _is_symbol(cells: np.ndarray, cell_m: float) -> bool:
    """An arrow or a letter: short, and of very uneven width."""
    centred = cells - cells.mean(0)
    along, across = np.linalg.svd(centred, full_matrices=False)[2] @ centred.T if len(cells) > 2 else np.zeros((2, 1))
    if not 0.5 < np.ptp(along) < 6.5 or np.ptp(across) > 2:
        return False
    steps = ((along - along.min()) / max(0.3, 3 * cell_m)).astype(int)
    widths = [np.ptp(across[steps == step]) + cell_m for step in np.unique(steps)]
    return bool(max(widths) > max(2 * np.percentile(widths, 40), 0.4))


def _is_dashed(chain: list[Stroke]) -> bool:
    lengths, whole = (
        [stroke.length_m for stroke in chain],
        shapely.LineString(np.concatenate([s.points for s in chain])),
    )
    return max(lengths) < _DASH_M and sum(lengths) < 0.75 * whole.length


def _of_one_pattern(chain: list[Stroke]) -> list[list[Stroke]]:
    """Cut where dashes give way to a solid line. A solid line's worn stretches stay with it."""
    runs: list[list[Stroke]] = [[]]
    for _, group in groupby(chain, lambda stroke: stroke.length_m < _DASH_M):
        strokes = list(group)
        if len(strokes) > 2 and _is_dashed(strokes):
            runs += [strokes, []]
        else:
            runs[-1] += strokes
    return [run for run in runs if run]


def _markings(paint: _Band) -> list[Feature]:
    cell_m, features, lined = paint.rasters.surface.resolution, [], [np.empty(0, int)]
    for polygon in paint.areas:
        cells = paint.inside(polygon)
        features.append(paint.area("paint", polygon, color=paint.color(cells)))
        if not _is_symbol(paint.cells[cells], cell_m):
            lined.append(cells)
    index = np.concatenate(lined)
    strokes = [Stroke(s.points, s.width_m, index[s.cells]) for s in trace(paint.cells[index], cell_m)]

    def belong(a: Stroke, b: Stroke, ends: np.ndarray) -> bool:
        between = paint.rasters.labels.at(np.linspace(ends[0], ends[1], 20))
        if paint.color(a.cells) != paint.color(b.cells) or (between == c.CROSSWALK).any():
            return False
        return bool(
            max(a.length_m, b.length_m) < _DASH_M
            or np.linalg.norm(ends[1] - ends[0]) * (between > 0).mean() < _WEAR_GAP_M
        )

    for chain in (run for whole in chains(strokes, _DASH_GAP_M, belong) for run in _of_one_pattern(whole)):
        lengths = [stroke.length_m for stroke in chain]
        if sum(lengths) >= _MIN_LINE_M:
            color = paint.color(np.concatenate([stroke.cells for stroke in chain]))
            width = round(float(np.average([stroke.width_m for stroke in chain], weights=lengths)), 2)
            features.append(
                paint.line(
                    "line", chain, pattern="dashed" if _is_dashed(chain) else "solid", color=color, width_m=width
                )
            )
    return features


def extract(rasters: Rasters) -> list[Feature]:
    """Paint as areas and as centrelines, crosswalks, and the centrelines of kerbs. The same map gives the same ids."""
    paint, zebras, kerbs = (_Band(rasters, label) for label in (c.MARKING, c.CROSSWALK, c.CURB))
    runs = chains(trace(kerbs.cells, rasters.surface.resolution), _WEAR_GAP_M, lambda *_: True)
    return [
        *_markings(paint),
        *(zebras.area("crosswalk", shapely.Polygon(polygon.exterior).simplify(0.15)) for polygon in zebras.areas),
        *(kerbs.line("kerb", run) for run in runs if sum(stroke.length_m for stroke in run) >= _MIN_KERB_M),
    ]
