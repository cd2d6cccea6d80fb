"""Vectors as GeoJSON."""

import json
from pathlib import Path

import numpy as np
import pyproj
import shapely

from roadvggt.runtime.destinations import MAKER
from roadvggt.vectors.feature import AREAS, Feature

LOCAL_CRS = 'LOCAL_CS["The log\'s own frame",UNIT["metre",1],AXIS["x",EAST],AXIS["y",NORTH]]'


def write_geojson(features: list[Feature], crs: str | None, path: Path) -> None:
    shapes = np.array([feature.shape for feature in features], object)
    about: dict[str, object] = {"generator": MAKER}
    if crs:
        project = pyproj.Transformer.from_crs(crs, "OGC:CRS84", always_xy=True).transform
        shapes = shapely.transform(
            shapes, lambda p: np.c_[*project(p[:, 0], p[:, 1]), p[:, 2]].round(9), include_z=True
        )
    else:
        about |= {
            "coordinate_system": "Local metres of the log, not WGS84",
            "crs": {"type": "name", "properties": {"name": LOCAL_CRS}},
        }
    rows = [
        {
            "type": "Feature",
            "id": f.id,
            "properties": f.properties,
            "geometry": shapely.geometry.mapping(shapely.geometry.polygon.orient(s) if f.kind in AREAS else s),
        }
        for f, s in zip(features, shapes, strict=True)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", **about, "features": rows}), "utf-8")
