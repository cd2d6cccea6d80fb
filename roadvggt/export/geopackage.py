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


def write_geopackage(features: list[Feature], crs: str | None, path: Path, earlier: Path) -> None:
    """`earlier` is the export that this is to replace, if it exists. Layers that its user has added are kept."""
    from pyogrio.errors import DataLayerError, DataSourceError

    # pyogrio reads a path as a URL, in which `!` names a member of an archive. So it is never given a user's path.
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder) / "features.gpkg"
        try:
            if earlier.exists() and earlier.stat().st_size:
                _copy_database(earlier, package)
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
    # SQLite removes these files when the last program lets go. Left beside a new database, they would damage it.
    real = source.resolve()
    if any(real.with_name(real.name + ending).exists() for ending in ("-wal", "-journal")):
        raise RoadError(f"{source}: is open in another program. Close it there, or choose another name.")


def _refuse_clashing_layers(package: Path, earlier: Path) -> None:
    with closing(sqlite3.connect(package)) as database:
        for name, description in database.execute("select table_name, description from gpkg_contents"):
            if name.lower() in KINDS and description != MAKER:
                raise RoadError(f"{earlier}: has a layer {name!r} that is not ours. Rename it, or choose another name.")


def _write_layer(package: Path, kind: str, features: list[Feature], crs: str | None) -> None:
    from pyogrio.raw import write

    columns = [
        np.array([getattr(feature, name) for feature in features], float if name == "width_m" else object)
        for name in PROPERTIES
    ]
    write(
        package,
        shapely.to_wkb(np.array([feature.shape for feature in features], object)),
        columns,
        PROPERTIES,
        layer=kind,
        driver="GPKG",
        geometry_type="LineString Z" if kind in LINES else "Polygon Z" if kind in AREAS else "Point Z",
        crs=crs or LOCAL_CRS,
        layer_metadata={"DESCRIPTION": MAKER},
    )


def _check_counts(package: Path, features: list[Feature]) -> None:
    """GDAL writes a layer as it closes the file, and does not report a failure there."""
    with closing(sqlite3.connect(package)) as database:
        written = sum(database.execute(f'select count(*) from "{kind}"').fetchone()[0] for kind in KINDS)
    if written != len(features):
        raise sqlite3.DatabaseError(f"only {written} of {len(features)} features were written")
