"""A map in other programs' formats."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from roadvggt.errors import RoadError

if TYPE_CHECKING:
    from roadvggt.maps.workspace import Workspace

Format = Literal["ply", "glb", "gpkg", "geojson", "cvat"]


def export_map(work: "Workspace", kind: Format, out: str | Path) -> None:
    """Class corrections and all features but the rejected are included. Each writer's libraries load only when used."""
    from roadvggt.writing import exporting

    if kind not in get_args(Format):
        raise RoadError(f"The format is one of {', '.join(get_args(Format))}; got {kind!r}.")
    if kind == "cvat":
        from roadvggt.export.cvat import write_cvat

        write_cvat(work.rasters, work.annotations, Path(out))
        return
    with exporting(Path(out)) as draft:
        if kind == "ply":
            from roadvggt.export.splats import write_ply

            write_ply(work.rasters.surface, work.road.crs, draft)
        elif kind == "glb":
            from roadvggt.export.mesh import write_glb

            write_glb(work.rasters, work.road.crs, draft)
        else:
            from roadvggt.export.gis import write_geojson, write_geopackage

            (write_geopackage if kind == "gpkg" else write_geojson)(work.annotations.kept(), work.road.crs, draft)
