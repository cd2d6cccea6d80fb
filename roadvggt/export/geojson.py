"""Vectors as GeoJSON."""

import json
from pathlib import Path

import numpy as np
import pyproj
import shapely

from roadvggt.runtime.destinations import MAKER
from roadvggt.vectors.feature import AREAS, Feature

LOCAL_CRS = 'LOCAL_CS["The log\'s own frame",UNIT["metre",1],AXIS["x",EAST],AXIS["y",NORTH]]'
"""The coordinate system, as well-known text, of a map that is not placed on the earth."""
_WGS84 = "OGC:CRS84"
"""Longitude first, as GeoJSON has it."""
_DEGREE_DECIMALS = 9
"""About 0.1 mm, as features are stored."""
_HEIGHTS = "heights_m"
_HEIGHTS_NOTE = f"Each feature's {_HEIGHTS} has one for each position, in order, above the datum of the log's heights."
"""A third coordinate would be a height above the ellipsoid (RFC 7946). A log's are seldom that, and it does not say."""


def write_geojson(features: list[Feature], crs: str | None, path: Path) -> None:
    """In WGS84, with heights as a property. A map with no `crs` is written in its own metres, and marked so."""
    shapes = np.array([feature.shape for feature in features], object)
    collection: dict[str, object] = {"type": "FeatureCollection", "generator": MAKER}
    if crs:
        shapes = _to_wgs84(shapes, crs)
        collection["heights"] = _HEIGHTS_NOTE
    else:
        collection["coordinate_system"] = "Local metres of the log, not WGS84"
        collection["crs"] = {"type": "name", "properties": {"name": LOCAL_CRS}}
    collection["features"] = [
        _feature_object(feature, shape, is_on_earth=bool(crs)) for feature, shape in zip(features, shapes, strict=True)
    ]
    path.write_text(json.dumps(collection), "utf-8")


def _to_wgs84(shapes: np.ndarray, crs: str) -> np.ndarray:
    """[N] shapes in degrees, from [N] in `crs`. Heights stay as they are."""
    transformer = pyproj.Transformer.from_crs(crs, _WGS84, always_xy=True)

    def to_degrees(points: np.ndarray) -> np.ndarray:  # [vertices,3]
        x, y, z = points.T
        longitude, latitude = transformer.transform(x, y)
        return np.c_[longitude, latitude, z].round(_DEGREE_DECIMALS)

    return shapely.transform(shapes, to_degrees, include_z=True)


def _feature_object(feature: Feature, shape: shapely.Geometry, *, is_on_earth: bool) -> dict[str, object]:
    if feature.kind in AREAS:
        shape = shapely.geometry.polygon.orient(shape)  # GeoJSON's outlines run anticlockwise
    properties = dict(feature.properties)
    if is_on_earth:
        properties[_HEIGHTS] = shapely.get_coordinates(shape, include_z=True)[:, 2].tolist()
        shape = shapely.force_2d(shape)
    return {
        "type": "Feature",
        "id": feature.id,
        "properties": properties,
        "geometry": shapely.geometry.mapping(shape),
    }
