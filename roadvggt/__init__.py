"""Turn a driving log into a compact Gaussian road surface. docs/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING

from roadvggt.core.errors import CancelledError, RoadError

if TYPE_CHECKING:
    from roadvggt.check import check_log
    from roadvggt.core.gaussians import Gaussians
    from roadvggt.export import export_map
    from roadvggt.export.cvat.importing import import_cvat
    from roadvggt.export.video import write_video
    from roadvggt.fusion import fuse
    from roadvggt.fusion.dense import DenseCache
    from roadvggt.logs import list_scenes, open_log
    from roadvggt.maps.camera_path import CameraPath
    from roadvggt.maps.measure import measure
    from roadvggt.maps.road import RoadMap, open_map
    from roadvggt.networks.omnivggt import load_omnivggt
    from roadvggt.pipeline.reconstruction import reconstruct
    from roadvggt.pipeline.workspace import Workspace

# Imported on first use: torch takes seconds, and `--help` must not wait for it.
_HOMES = {
    "DenseCache": "fusion.dense",
    "Gaussians": "core.gaussians",
    "RoadMap": "maps.road",
    "Workspace": "pipeline.workspace",
    "CameraPath": "maps.camera_path",
    "measure": "maps.measure",
    "write_video": "export.video",
    "export_map": "export",
    "import_cvat": "export.cvat.importing",
    "check_log": "check",
    "fuse": "fusion",
    "list_scenes": "logs",
    "load_omnivggt": "networks.omnivggt",
    "open_log": "logs",
    "open_map": "maps.road",
    "reconstruct": "pipeline.reconstruction",
}
__all__ = [
    "CameraPath",
    "CancelledError",
    "DenseCache",
    "Gaussians",
    "RoadError",
    "RoadMap",
    "Workspace",
    "check_log",
    "export_map",
    "fuse",
    "import_cvat",
    "list_scenes",
    "load_omnivggt",
    "measure",
    "open_log",
    "open_map",
    "reconstruct",
    "write_video",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'roadvggt' has no attribute {name!r}")
    return getattr(import_module(f"roadvggt.{_HOMES[name]}"), name)
