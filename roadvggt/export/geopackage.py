"""Vectors as a GeoPackage, with one layer for each kind."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import shapely

from roadvggt.core.errors import RoadError
from roadvggt.export.geojson import LOCAL_CRS
from roadvggt.runtime.destinations import MAKER
from roadvggt.vectors.feature import AREAS, KINDS, LINES, PROPERTIES, Feature

_SIDECAR_ENDINGS = ("-wal", "-journal")
"""SQLite removes these files when the last program lets go. Left beside a new database, they would damage it."""


def write_geopackage(features: list[Feature], crs: str | None, path: Path, earlier: Path) -> None:
    """`earlier` is the export that this is to replace, if it exists. Layers that its user has added are kept."""
    from pyogrio.errors import DataLayerError, DataSourceError

    # pyogrio reads a path as a URL, in which `!` names a member of an archive. So it is never given a user's path.
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder) / "features.gpkg"
        try:
            if earlier.exists() and earlier.stat().st_size:
                _copy_database(earlier, package)
                _refuse_open_database(earlier)
                _refuse_clashing_layers(package, earlier)
            for kind in KINDS:
                _write_layer(package, kind, [feature for feature in features if feature.kind == kind], crs)
            _check_counts(package, features)
        except (DataSourceError, DataLayerError, sqlite3.Error) as error:
            raise RoadError(f"{earlier}: cannot be written, by way of {Path(folder).parent} ({error}).") from error
        shutil.copyfile(package, path)


def _copy_database(source: Path, copy: Path) -> None:
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(copy)) as duplicate:
        original.backup(duplicate)


def _refuse_open_database(path: Path) -> None:
    real = path.resolve()
    if any(real.with_name(real.name + ending).exists() for ending in _SIDECAR_ENDINGS):
        raise RoadError(f"{path}: is open in another program. Close it there, or choose another name.")


def _refuse_clashing_layers(package: Path, earlier: Path) -> None:
    with closing(sqlite3.connect(package)) as database:
        for name, description in database.execute("select table_name, description from gpkg_contents"):
            if name.lower() in KINDS and description != MAKER:
                raise RoadError(f"{earlier}: has a layer {name!r} that is not ours. Rename it, or choose another name.")


def _write_layer(package: Path, kind: str, features: list[Feature], crs: str | None) -> None:
    from pyogrio.raw import write

    shapes = np.array([feature.shape for feature in features], object)
    write(
        package,
        geometry=shapely.to_wkb(shapes),
        field_data=[_column(features, name) for name in PROPERTIES],
        fields=PROPERTIES,
        layer=kind,
        driver="GPKG",
        geometry_type=_geometry_type(kind),
        crs=crs or LOCAL_CRS,
        layer_metadata={"DESCRIPTION": MAKER},
    )


def _column(features: list[Feature], name: str) -> np.ndarray:
    """[N] values of one property. The type is stated, so that an empty layer has the same columns as any other."""
    dtype = float if name == "width_m" else object
    return np.array([getattr(feature, name) for feature in features], dtype)


def _geometry_type(kind: str) -> str:
    if kind in LINES:
        return "LineString Z"
    return "Polygon Z" if kind in AREAS else "Point Z"


def _check_counts(package: Path, features: list[Feature]) -> None:
    """GDAL writes a layer as it closes the file, and does not report a failure there."""
    written = 0
    with closing(sqlite3.connect(package)) as database:
        for kind in KINDS:
            (count,) = database.execute(f'select count(*) from "{kind}"').fetchone()
            written += count
    if written != len(features):
        raise sqlite3.DatabaseError(f"only {written} of {len(features)} features were written")
