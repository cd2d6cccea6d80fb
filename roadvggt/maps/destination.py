"""The files of a map folder, and what saving a map may replace there."""

import os
from itertools import count
from pathlib import Path

from roadvggt.core.errors import OtherDriveError, RoadError
from roadvggt.core.files import read_json
from roadvggt.maps.files import (
    ANNOTATIONS,
    IDENTITY,
    MANIFEST,
    MAP_FILES,
    TRAJECTORY,
    USERS_WORK,
    check_annotations_file,
)
from roadvggt.maps.identity import DriveIdentity, track_of
from roadvggt.maps.manifest import read_manifest
from roadvggt.maps.survey import TrajectoryRow
from roadvggt.runtime.atomic import SetAside, complete_stopped_write


def read_identity(folder: Path) -> DriveIdentity:
    """The drive of a saved map. One that did not record it is known by its own frames."""
    if (folder / IDENTITY).exists():
        return read_json(folder / IDENTITY, DriveIdentity)
    source = read_manifest(folder).source
    stops = read_json(folder / TRAJECTORY, list[TrajectoryRow])
    track = track_of([stop.time_s for stop in stops], [stop.world_from_ego for stop in stops])
    return DriveIdentity(source.path, source.format, source.scene, track)


def check_destination(
    folder: Path, drive: DriveIdentity, overwrite: bool = False, *, vouched: DriveIdentity | None = None
) -> SetAside | None:
    """Refuse a place where saving would fail, or replace another drive's map or files that are not a map's.

    With `overwrite` another drive's map may go. If anyone has worked on it, this returns where it is to be kept.
    `vouched` is the record of a map that the user has opened with this drive's log, which settles any doubt.
    """
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise RoadError(f"{existing}: is not a folder that can be written to.")
    complete_stopped_write(folder)
    if not (folder / MANIFEST).exists():
        for name in (*MAP_FILES, IDENTITY):
            if (folder / name).exists():
                raise RoadError(
                    f"{folder}: is not a map folder, and saving would replace its {name}. Choose another folder."
                )
        if (folder / ANNOTATIONS).exists():
            check_annotations_file(folder / ANNOTATIONS)
        return None

    source = read_manifest(folder).source
    try:
        earlier = read_identity(folder)
        likeness = "same" if earlier == vouched else earlier.compare(drive)
    except RoadError:  # the map there is damaged, and making it again must be possible
        likeness = "same" if (source.path, source.scene) == (drive.path, drive.scene) else "unsure"
    if likeness == "same":
        return None
    worked_on = any((folder / name).exists() for name in USERS_WORK)
    if not overwrite:
        what = "the map and annotations" if worked_on else "the map"
        whose = "another drive" if likeness == "different" else "what may be another drive"
        raise OtherDriveError(f"{folder}: holds {what} of {whose} ({source.scene}, from {source.path}).")
    if not worked_on:
        return None
    unused = next(name for number in count(1) if not (folder / (name := f"replaced-{number}")).exists())
    return SetAside(USERS_WORK, into=unused)
