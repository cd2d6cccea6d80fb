"""The record of what one export sent to CVAT, and how its features lie on its tiles."""

import re
from pathlib import Path

import msgspec
import numpy as np
import shapely

from roadvggt.fusion.rows import BLOCK
from roadvggt.maps.files import HANDOVERS
from roadvggt.vectors.feature import AREAS, LINES, Feature, Kind

Tile = tuple[int, int]
"""How many tiles east and north of the world's origin."""
OFF_THE_TILES: Tile = (10**10, 10**10)
"""The tile of a part of a feature that lies where there is no road, and so is not sent. No real tile is so far out."""
BLOCKS_PER_TILE = 4
"""Along a side."""
TILE_PX = BLOCKS_PER_TILE * BLOCK
ATTRIBUTES = ("id", "pattern", "color", "label", "width_m", "text")
"""The fields of a feature that its shapes carry in CVAT."""

_ROUNDING_PX = 0.02
"""CVAT's files give pixels to two decimals."""
_FLIP_NORTH = (1, -1)
"""A picture's rows run south."""
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def cvat_type(kind: str) -> str:
    """CVAT's name for the shape of a kind of feature."""
    if kind in LINES:
        return "polyline"
    return "polygon" if kind in AREAS else "points"


def handover_file(map_folder: Path, export_id: str) -> Path:
    return map_folder / HANDOVERS / f"{export_id}.json"


class Piece(msgspec.Struct, frozen=True):
    """One shape in CVAT: a feature's part in one tile."""

    tile: Tile
    kind: Kind
    xy: list[tuple[float, float]]
    """In the world as it was at the export."""
    attributes: dict[str, str]
    """Those of `ATTRIBUTES` that it has."""

    @classmethod
    def of(cls, tile: Tile, kind: Kind, xy: np.ndarray, attributes: dict[str, str]) -> "Piece":
        """From [N,2] vertices."""
        return cls(tile, kind, [(x, y) for x, y in xy.tolist()], attributes)

    @property
    def id(self) -> str:
        """As CVAT has it. A copied shape keeps its original's, and a new one may have none."""
        return self.attributes.get("id", "")

    @property
    def shape(self) -> shapely.Geometry:
        if self.kind in AREAS:
            return shapely.make_valid(shapely.Polygon(self.xy))
        return shapely.LineString(self.xy) if self.kind in LINES else shapely.Point(self.xy[0])


class Handover(msgspec.Struct):
    """What one export sent. It is kept in the map's folder, and each import compares the task with it."""

    resolution: float
    """Metres in a pixel."""
    tiles: list[Tile]
    features: list[Feature]
    times_s: list[float] = []
    trajectory: list[list[list[float]]] = []
    """The map's frames then, so that edits follow their paint if it is reconstructed again meanwhile."""
    recuts: list[str] = []
    """The ids of the steps of history that split or joined lines, and were in force."""

    @property
    def tolerance_m(self) -> float:
        """How far a vertex that nobody touched may have moved on its way through CVAT."""
        return _ROUNDING_PX * self.resolution

    def to_pixels(self, xy: np.ndarray, tile: Tile) -> np.ndarray:
        """[...,2] pixels right and down in a tile, of [...,2] world points."""
        return (xy / self.resolution - _top_left_px(tile)) * _FLIP_NORTH

    def to_world(self, pixels: np.ndarray, tile: Tile) -> np.ndarray:
        """[...,2] world points of a tile's [...,2] pixels."""
        return (pixels * _FLIP_NORTH + _top_left_px(tile)) * self.resolution

    def cut_into_pieces(self) -> dict[str, list[Piece]]:
        """Each feature that is on a tile, cut along the tiles' borders, by its id."""
        boxes = [self._box(tile) for tile in self.tiles]
        tree = shapely.STRtree(boxes)
        pieces = {}
        for feature in self.features:
            shape = _without_holes(feature)
            on_tiles = []
            outside = shape
            for number in sorted(tree.query(shape).tolist()):
                box = boxes[number]
                inside = shape if box.covers(shape) else shape.intersection(box)  # intersecting may reorder vertices
                on_tiles += _pieces_of(feature, self.tiles[number], inside)
                outside = outside.difference(box)
            if on_tiles:
                pieces[feature.id] = on_tiles + _pieces_of(feature, OFF_THE_TILES, outside)
        return pieces

    def _box(self, tile: Tile) -> shapely.Polygon:
        x, y = tile
        side_m = self.resolution * TILE_PX
        return shapely.box(side_m * x, side_m * y, side_m * (x + 1), side_m * (y + 1))


def _without_holes(feature: Feature) -> shapely.Geometry:
    """CVAT's polygons have none."""
    return shapely.make_valid(shapely.Polygon(feature.points)) if feature.kind in AREAS else feature.shape


def _pieces_of(feature: Feature, tile: Tile, geometry: shapely.Geometry) -> list[Piece]:
    """A piece for each part of `geometry`, but for the points and lines left where a feature only touches a border."""
    attributes = {name: _attribute_text(getattr(feature, name)) for name in ATTRIBUTES}
    pieces = []
    for part in shapely.get_parts(geometry):
        if part.is_empty or part.geom_type != feature.shape.geom_type:
            continue
        xy = shapely.get_coordinates(part.exterior)[:-1] if feature.kind in AREAS else shapely.get_coordinates(part)
        pieces.append(Piece.of(tile, feature.kind, xy, attributes))
    return pieces


def _attribute_text(value: object) -> str:
    """As it will come back from CVAT, so that it does not look changed then."""
    return _NOT_XML.sub("", str(value)).strip()


def _top_left_px(tile: Tile) -> np.ndarray:
    """[2] pixels east and north of the world's origin."""
    x, y = tile
    return TILE_PX * np.array([x, y + 1])
