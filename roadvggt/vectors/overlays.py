"""Other people's vectors, to lay over a map: each a list of [N,2] lines in the map's world."""

from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_json, read_text
from roadvggt.maps.road import RoadMap

_MARGIN_M = 40.0


def _bounds(road: RoadMap) -> tuple[float, ...]:
    xy = np.array(road.survey.trajectory)[:, :2, 3]
    return (*(xy.min(0) - _MARGIN_M).tolist(), *(xy.max(0) + _MARGIN_M).tolist())


def lines_near(shape: shapely.Geometry, road: RoadMap) -> list[np.ndarray]:
    """The outlines of any geometry, cut to the drive's surroundings."""
    if shape.geom_type.startswith(("Multi", "Geometry")):
        return [line for part in shapely.get_parts(shape) for line in lines_near(part, road)]
    outline = (
        shape.buffer(0.25, quad_segs=2).boundary
        if shape.geom_type == "Point"
        else shape.boundary
        if shape.geom_type == "Polygon"
        else shape
    )
    parts = shapely.get_parts(shapely.clip_by_rect(outline, *_bounds(road)))
    return [shapely.get_coordinates(part.segmentize(1)) for part in parts if part.length > 0]


def read_geojson(path: Path, road: RoadMap) -> list[np.ndarray]:
    """In WGS84 or the CRS that the file names; for a map with no CRS, in that map's metres."""
    content = read_json(path, dict[str, Any])
    try:
        features = content.get("features", [content] if content.get("type") == "Feature" else None)
        shapes = (
            [shapely.from_geojson(read_text(path))]
            if features is None
            else [shapely.geometry.shape(f["geometry"]) for f in features if f["geometry"]]
        )
        whole = shapely.GeometryCollection(shapes)
        if road.crs:
            source = (content.get("crs") or {}).get("properties", {}).get("name", "OGC:CRS84")
            project = pyproj.Transformer.from_crs(source, road.crs, always_xy=True).transform
            whole = shapely.transform(whole, lambda xy: np.nan_to_num(np.column_stack(project(*xy.T)), posinf=1e9))
        lines = lines_near(whole, road)
    except (
        shapely.errors.ShapelyError,
        pyproj.exceptions.ProjError,
        KeyError,
        TypeError,
        ValueError,
        AttributeError,
    ) as error:
        raise RoadError(f"{path}: is not GeoJSON that can be placed ({error}).") from error
    if not lines:
        units = "longitude and latitude" if road.crs else "this map's own metres, as it has no CRS"
        raise RoadError(f"{path}: nothing in it lies near this drive. Its coordinates should be {units}.")
    return lines
