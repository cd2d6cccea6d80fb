"""The names of the files in a map folder. docs/maps.md describes them."""

from enum import StrEnum
from pathlib import Path

import msgspec

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_json


class Raster(StrEnum):
    """The bird's-eye rasters, each a GeoTIFF in `RASTER_FOLDER`."""

    RGB = "rgb"
    SEMANTIC = "semantic"
    ELEVATION = "elevation"
    VIEWS = "views"
    FOOTPRINT = "footprint"
    DISAGREEMENT = "disagreement"

    @property
    def file_name(self) -> str:
        return f"{self}.tif"


MANIFEST = "manifest.json"
GAUSSIANS = "gaussians.npz"
POSES = "poses.json"
TRAJECTORY = "trajectory.json"
RASTER_FOLDER = "bev"
MAP_FILES = (*(f"{RASTER_FOLDER}/{raster.file_name}" for raster in Raster), GAUSSIANS, POSES, TRAJECTORY, MANIFEST)
"""Every release has written all of these."""
IDENTITY = "drive-identity.json"

ANNOTATIONS = "annotations.json"
HISTORY = "history"
HANDOVERS = "cvat"
"""A folder with a record of each export to CVAT, and of each import."""
USERS_WORK = (ANNOTATIONS, HISTORY, HANDOVERS)
"""What a map folder holds beside the map."""
ANNOTATIONS_VERSION = 1


def check_annotations_file(path: Path) -> None:
    """Refuse another program's file of the name that ours has, or a later release's."""
    fields = read_json(path, dict[str, msgspec.Raw])  # the features are left undecoded
    version = msgspec.json.decode(fields.get("format_version", b"null"))
    if version is None:
        raise RoadError(f"{path}: is not a file of RoadVGGT's annotations.")
    if version != ANNOTATIONS_VERSION:
        raise RoadError(
            f"{path}: has format version {version}, and this release reads {ANNOTATIONS_VERSION}. Upgrade RoadVGGT."
        )
