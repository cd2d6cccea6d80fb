"""Vectors as GeoPackage and GeoJSON."""

import json
import warnings
from pathlib import Path

import numpy as np
import pyproj
import shapely

from roadvggt.vectors.feature import AREAS, KINDS, LINES, PROPERTIES, Feature
from roadvggt.writing import MAKER

_LOCAL = 'LOCAL_CS["The log\'s own frame",UNIT["metre",1],AXIS["x",EAST],AXIS["y",NORTH]]'


def write_geopackage(features: list[Feature], crs: str | None, path: Path) -> None:
    """One layer for each kind."""
    from pyogrio.raw import write

    for kind in KINDS:
        own = [feature for feature in features if feature.kind == kind]
        columns = [
            np.array([getattr(f, name) for f in own], float if name == "width_m" else object) for name in PROPERTIES
        ]
        geometry = "LineString Z" if kind in LINES else "Polygon Z" if kind in AREAS else "Point Z"
        shapes = shapely.to_wkb(np.array([feature.shape for feature in own], object))
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of a name without .gpkg
            write(
                path,
                shapes,
                columns,
                PROPERTIES,
                layer=kind,
                driver="GPKG",
                geometry_type=geometry,
                crs=crs or _LOCAL,
                layer_metadata={"DESCRIPTION": MAKER},
            )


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
            "crs": {"type": "name", "properties": {"name": _LOCAL}},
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
