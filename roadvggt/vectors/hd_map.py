"""nuScenes' HD map, from the map expansion in a log's folder, as lines to overlay."""

from pathlib import Path

import msgspec
import numpy as np
import shapely

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_json
from roadvggt.maps.road import RoadMap
from roadvggt.vectors.overlays import lines_near


class _Scene(msgspec.Struct):
    name: str
    log_token: str


class _Log(msgspec.Struct):
    token: str
    location: str


class _Node(msgspec.Struct):
    token: str
    x: float
    y: float


class _Line(msgspec.Struct):
    node_tokens: list[str]
    token: str = ""


class _Polygon(msgspec.Struct):
    token: str | None
    exterior_node_tokens: list[str]
    holes: list[_Line] = []


class _Divider(msgspec.Struct):
    line_token: str


class _Area(msgspec.Struct):
    polygon_token: str


class _Expansion(msgspec.Struct):
    node: list[_Node]
    line: list[_Line]
    polygon: list[_Polygon]
    road_divider: list[_Divider]
    lane_divider: list[_Divider]
    ped_crossing: list[_Area]
    stop_line: list[_Area]
    walkway: list[_Area]


def read_hd_map(road: RoadMap, root: Path) -> list[np.ndarray]:
    """[N,2] lines near the drive: dividers, and the outlines of crossings, stop lines and walkways."""
    if road.source.format != "nuscenes":
        raise RoadError("Only a nuScenes drive has a nuScenes HD map.")
    file = _expansion_file(root, road.source.scene)
    expansion = read_json(file, _Expansion)
    places = {node.token: (node.x, node.y) for node in expansion.node}
    try:
        lines = [[places[token] for token in tokens] for tokens in _node_tokens(expansion)]
    except KeyError as error:
        raise RoadError(f"{file}: refers to the token {error}, which it does not hold.") from None
    return lines_near(shapely.MultiLineString([line for line in lines if len(line) > 1]), road)


def _expansion_file(root: Path, scene_name: str) -> Path:
    locations = set()
    for table in root.glob("*/scene.json"):
        log_tokens = {scene.log_token for scene in read_json(table, list[_Scene]) if scene.name == scene_name}
        if log_tokens:
            logs = read_json(table.with_name("log.json"), list[_Log])
            locations |= {log.location for log in logs if log.token in log_tokens}
    file = next((path for path in root.glob("maps/expansion/*.json") if path.stem in locations), None)
    if file is None:
        raise RoadError(f"{root / 'maps/expansion'}: has no map of this scene. Unpack nuScenes' map expansion there.")
    return file


def _node_tokens(expansion: _Expansion) -> list[list[str]]:
    """Of each divider, and of each ring of an area, closed."""
    lines = {line.token: line for line in expansion.line}
    polygons = {polygon.token: polygon for polygon in expansion.polygon}
    tokens = [lines[divider.line_token].node_tokens for divider in expansion.road_divider + expansion.lane_divider]
    for area in expansion.ped_crossing + expansion.stop_line + expansion.walkway:
        polygon = polygons[area.polygon_token]
        rings = [polygon.exterior_node_tokens, *(hole.node_tokens for hole in polygon.holes)]
        tokens += [ring + ring[:1] for ring in rings]
    return tokens
