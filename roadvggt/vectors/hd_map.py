"""nuScenes' HD map, from the map expansion in a log's folder, as lines to overlay.

The records here have the names and the fields of nuScenes' own tables, which refer to each other by tokens.
"""

from pathlib import Path

import msgspec
import numpy as np
import shapely

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_json
from roadvggt.maps.road import RoadMap
from roadvggt.vectors.overlays import lines_near


class _Scene(msgspec.Struct):
    """A row of `scene.json`."""

    name: str
    log_token: str


class _Log(msgspec.Struct):
    """A row of `log.json`."""

    token: str
    location: str


class _Node(msgspec.Struct):
    """A vertex, in the world's metres."""

    token: str
    x: float
    y: float


class _Line(msgspec.Struct):
    node_tokens: list[str]
    token: str = ""
    """A polygon's hole has none."""


class _Polygon(msgspec.Struct):
    token: str | None
    exterior_node_tokens: list[str]
    holes: list[_Line] = []


class _Divider(msgspec.Struct):
    line_token: str


class _Area(msgspec.Struct):
    polygon_token: str


class _Expansion(msgspec.Struct):
    """The layers that we draw of one location's map, and the geometry that they refer to."""

    node: list[_Node]
    line: list[_Line]
    polygon: list[_Polygon]
    road_divider: list[_Divider]
    lane_divider: list[_Divider]
    ped_crossing: list[_Area]
    stop_line: list[_Area]
    walkway: list[_Area]


def read_hd_map(road: RoadMap, root: Path) -> list[np.ndarray]:
    """[N,2] lines near the drive: dividers, and the outlines of crossings, stop lines and walkways.

    `root` is the folder of the drive's log.
    """
    if road.source.format != "nuscenes":
        raise RoadError("Only a nuScenes drive has a nuScenes HD map.")
    file = _find_expansion(root, road.source.scene)
    expansion = read_json(file, _Expansion)
    position_of = {node.token: (node.x, node.y) for node in expansion.node}
    try:
        node_lists = _divider_nodes(expansion) + _outline_nodes(expansion)
        lines = [[position_of[token] for token in node_tokens] for node_tokens in node_lists]
    except KeyError as error:
        raise RoadError(f"{file}: refers to the token {error}, which it does not hold.") from None
    drawable = [line for line in lines if len(line) >= 2]
    return lines_near(shapely.MultiLineString(drawable), road)


def _find_expansion(root: Path, scene_name: str) -> Path:
    """The expansion has a file for each location, such as `boston-seaport.json`."""
    locations = _locations_of(root, scene_name)
    for file in root.glob("maps/expansion/*.json"):
        if file.stem in locations:
            return file
    raise RoadError(f"{root / 'maps/expansion'}: has no map of this scene. Unpack nuScenes' map expansion there.")


def _locations_of(root: Path, scene_name: str) -> set[str]:
    """Where a scene was recorded, by the tables of each version of the data set that has it."""
    locations = set()
    for scene_table in root.glob("*/scene.json"):
        scenes = read_json(scene_table, list[_Scene])
        log_tokens = {scene.log_token for scene in scenes if scene.name == scene_name}
        if log_tokens:
            logs = read_json(scene_table.with_name("log.json"), list[_Log])
            locations |= {log.location for log in logs if log.token in log_tokens}
    return locations


def _divider_nodes(expansion: _Expansion) -> list[list[str]]:
    """The tokens of the nodes along each divider."""
    lines = {line.token: line for line in expansion.line}
    dividers = expansion.road_divider + expansion.lane_divider
    return [lines[divider.line_token].node_tokens for divider in dividers]


def _outline_nodes(expansion: _Expansion) -> list[list[str]]:
    """The tokens of the nodes around each area and each of its holes, back to the first."""
    polygons = {polygon.token: polygon for polygon in expansion.polygon}
    rings = []
    for area in expansion.ped_crossing + expansion.stop_line + expansion.walkway:
        polygon = polygons[area.polygon_token]
        rings.append(polygon.exterior_node_tokens)
        rings += [hole.node_tokens for hole in polygon.holes]
    return [ring + ring[:1] for ring in rings]
