"""Other people's vectors, to lay over a map: each a list of [N,2] lines in the map's world."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_json, read_text
from roadvggt.maps.road import RoadMap

_MARGIN_M = 40.0
"""An overlay may cover a city, so it is cut to the drive's bounding box and this much around it."""
_MAX_VERTEX_SPACING_M = 1.0
"""Overlays have no heights, so they need vertices this close to be draped over the ground."""
_POINT_RADIUS_M = 0.25
"""A point is drawn as an octagon of this radius."""
_FAR_AWAY_M = 1e9
"""Stands for the infinite coordinate of a point that the map's CRS cannot hold, so that it is simply cut off."""
_GEOJSON_CRS = "OGC:CRS84"
"""WGS84 with the longitude first, which GeoJSON is in unless it says otherwise."""
_MALFORMED = (shapely.errors.ShapelyError, pyproj.exceptions.ProjError, KeyError, TypeError, ValueError, AttributeError)
"""What reading raises for JSON that is not shaped as GeoJSON, or that names an unknown CRS."""


def read_geojson(path: Path, road: RoadMap) -> list[np.ndarray]:
    """[N,2] lines near the drive. The file is in WGS84 or a CRS that it names; for a map with no CRS, in its metres."""
    content = read_json(path, dict[str, Any])
    try:
        geometry = shapely.GeometryCollection(_geometries_in(content, path))
        if road.crs:
            geometry = _reproject(geometry, from_crs=_crs_of(content), to_crs=road.crs)
        lines = lines_near(geometry, road)
    except _MALFORMED as error:
        raise RoadError(f"{path}: is not GeoJSON that can be placed ({error}).") from error
    if not lines:
        units = "longitude and latitude" if road.crs else "this map's own metres, as it has no CRS"
        raise RoadError(f"{path}: nothing in it lies near this drive. Its coordinates should be {units}.")
    return lines


def lines_near(shape: shapely.Geometry, road: RoadMap) -> list[np.ndarray]:
    """The outlines of any geometry as [N,2] lines, cut to the drive's surroundings."""
    positions = np.array(road.survey.trajectory)[:, :2, 3]
    west, south = positions.min(axis=0) - _MARGIN_M
    east, north = positions.max(axis=0) + _MARGIN_M
    lines = []
    for outline in _outlines(shape):
        parts = shapely.get_parts(shapely.clip_by_rect(outline, west, south, east, north))
        lines += [shapely.get_coordinates(part.segmentize(_MAX_VERTEX_SPACING_M)) for part in parts if part.length > 0]
    return lines


def _outlines(shape: shapely.Geometry) -> Iterator[shapely.Geometry]:
    """What is drawn for each point, line and polygon in a geometry, however deeply it is nested."""
    if shape.geom_type.startswith(("Multi", "Geometry")):
        for part in shapely.get_parts(shape):
            yield from _outlines(part)
    elif shape.geom_type == "Point":
        yield shape.buffer(_POINT_RADIUS_M, quad_segs=2).boundary
    elif shape.geom_type == "Polygon":
        yield shape.boundary
    else:
        yield shape


def _geometries_in(content: dict[str, Any], path: Path) -> list[shapely.Geometry]:
    """Of a GeoJSON file that holds a collection of features, one feature or a bare geometry."""
    features = content.get("features")
    if "features" not in content and content.get("type") == "Feature":
        features = [content]
    if features is None:
        return [shapely.from_geojson(read_text(path))]
    return [shapely.geometry.shape(feature["geometry"]) for feature in features if feature["geometry"]]


def _crs_of(content: dict[str, Any]) -> str:
    crs = content.get("crs") or {}
    return crs.get("properties", {}).get("name", _GEOJSON_CRS)


def _reproject(geometry: shapely.Geometry, *, from_crs: str, to_crs: str) -> shapely.Geometry:
    transformer = pyproj.Transformer.from_crs(from_crs, to_crs, always_xy=True)

    def reproject_points(xy: np.ndarray) -> np.ndarray:
        """[N,2] to [N,2]."""
        x, y = transformer.transform(*xy.T)
        return np.nan_to_num(np.column_stack([x, y]), posinf=_FAR_AWAY_M)

    return shapely.transform(geometry, reproject_points)
