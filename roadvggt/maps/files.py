"""The names of the files in a map folder. docs/maps.md describes them."""

from pathlib import Path

import msgspec

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_json

MANIFEST = "manifest.json"
GAUSSIANS = "gaussians.npz"
POSES = "poses.json"
TRAJECTORY = "trajectory.json"
RASTER_FOLDER = "bev"
RASTERS = ("rgb", "semantic", "elevation", "views", "footprint", "disagreement")
MAP_FILES = (*(f"{RASTER_FOLDER}/{name}.tif" for name in RASTERS), GAUSSIANS, POSES, TRAJECTORY, MANIFEST)
"""Every release has written all of these."""
IDENTITY = "drive-identity.json"

ANNOTATIONS = "annotations.json"
HISTORY = "history"
HANDOVERS = "cvat"
USERS_WORK = (ANNOTATIONS, HISTORY, HANDOVERS)
"""What a map folder holds beside the map."""
ANNOTATIONS_VERSION = 1


def check_annotations_file(path: Path) -> None:
    """Refuse another program's file of the name that ours has, or a later release's."""
    fields = read_json(path, dict[str, msgspec.Raw])
    version = msgspec.json.decode(fields.get("format_version", b"null"))
    if version is None:
        raise RoadError(f"{path}: is not a file of RoadVGGT's annotations.")
    if version != ANNOTATIONS_VERSION:
        raise RoadError(
            f"{path}: has format version {version}, and this release reads {ANNOTATIONS_VERSION}. Upgrade RoadVGGT."
        )
