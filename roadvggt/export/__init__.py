"""A map in other programs' formats.

`export_map` chooses among `splats` (PLY), `mesh` (GLB), `geopackage`, `geojson` and `cvat`. Beside those, `labels`
projects the map's classes into its pictures, and `video` renders a flythrough through `ffmpeg`.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from roadvggt.core.errors import RoadError

if TYPE_CHECKING:
    from roadvggt.pipeline.workspace import Workspace
    from roadvggt.vectors.feature import Feature

Format = Literal["ply", "glb", "gpkg", "geojson", "cvat"]


def export_map(work: "Workspace", kind: Format, out: str | Path) -> None:
    """Write a map in one of the formats, with its class corrections and all features but the rejected."""
    # The command line imports this module for `Format`, so each writer's libraries load only when it is used.
    from roadvggt.runtime.destinations import export_file

    if kind not in get_args(Format):
        raise RoadError(f"The format is one of {', '.join(get_args(Format))}; got {kind!r}.")
    if kind == "cvat":
        from roadvggt.export.cvat.write import write_cvat

        write_cvat(work, Path(out))
        return
    with export_file(Path(out), kind) as draft:
        if kind == "ply":
            from roadvggt.export.splats import write_ply

            write_ply(work.rasters.surface, work.road.crs, draft)
        elif kind == "glb":
            from roadvggt.export.mesh import write_glb

            write_glb(work.rasters, work.road.crs, draft)
        elif kind == "gpkg":
            from roadvggt.export.geopackage import write_geopackage

            write_geopackage(_valid_features(work), work.road.crs, draft, earlier=Path(out))
        else:
            from roadvggt.export.geojson import write_geojson

            write_geojson(_valid_features(work), work.road.crs, draft)


def _valid_features(work: "Workspace") -> "list[Feature]":
    """GIS programs refuse an outline that crosses itself, so such a feature goes as its loops."""
    return [part for feature in work.annotations.kept() for part in feature.valid_parts()]
