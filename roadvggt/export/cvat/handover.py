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
"""The tile of a part of a feature that lies where there is no road, and so is not sent."""
BLOCKS_PER_TILE = 4
TILE_PX = BLOCKS_PER_TILE * BLOCK
ATTRIBUTES = ("id", "pattern", "color", "label", "width_m", "text")
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def cvat_type(kind: str) -> str:
    return "polyline" if kind in LINES else "polygon" if kind in AREAS else "points"


class Piece(msgspec.Struct, frozen=True):
    """One shape in CVAT: a feature's part in one tile."""

    tile: Tile
    kind: Kind
    xy: list[tuple[float, float]]
    """In the world as it was at the export."""
    attributes: dict[str, str]

    @classmethod
    def of(cls, tile: Tile, kind: Kind, xy: np.ndarray, attributes: dict[str, str]) -> "Piece":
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
    resolution: float
    tiles: list[Tile]
    features: list[Feature]
    times_s: list[float] = []
    trajectory: list[list[list[float]]] = []
    """The map's frames then, so that edits follow their paint if it is reconstructed again meanwhile."""
    recuts: list[str] = []
    """The ids of the splits and joins that were in force."""

    def to_pixels(self, xy: np.ndarray, tile: Tile) -> np.ndarray:
        return (xy / self.resolution - _top_left_px(tile)) * (1, -1)

    def to_world(self, pixels: np.ndarray, tile: Tile) -> np.ndarray:
        return (pixels * (1, -1) + _top_left_px(tile)) * self.resolution

    def pieces(self) -> dict[str, list[Piece]]:
        """Each feature that is on a tile, cut along the tiles' borders, by its id."""
        side_m = self.resolution * TILE_PX
        boxes = [shapely.box(*(side_m * np.array([x, y, x + 1, y + 1]))) for x, y in self.tiles]
        tree = shapely.STRtree(boxes)
        pieces = {}
        for feature in self.features:
            shape = shapely.make_valid(shapely.Polygon(feature.points)) if feature.kind in AREAS else feature.shape
            own, outside = [], shape
            for number in sorted(tree.query(shape).tolist()):
                inside = shape if boxes[number].covers(shape) else shape.intersection(boxes[number])
                own += _pieces_of(feature, self.tiles[number], inside)
                outside = outside.difference(boxes[number])
            if own:
                pieces[feature.id] = own + _pieces_of(feature, OFF_THE_TILES, outside)
        return pieces


def _pieces_of(feature: Feature, tile: Tile, geometry: shapely.Geometry) -> list[Piece]:
    attributes = {name: _NOT_XML.sub("", str(getattr(feature, name))).strip() for name in ATTRIBUTES}
    pieces = []
    for part in shapely.get_parts(geometry):
        if not part.is_empty and part.geom_type == feature.shape.geom_type:
            xy = shapely.get_coordinates(part.exterior)[:-1] if feature.kind in AREAS else shapely.get_coordinates(part)
            pieces.append(Piece.of(tile, feature.kind, xy, attributes))
    return pieces


def handover_file(map_folder: Path, export_id: str) -> Path:
    return map_folder / HANDOVERS / f"{export_id}.json"


def _top_left_px(tile: Tile) -> np.ndarray:
    x, y = tile
    return TILE_PX * np.array([x, y + 1])
