"""What saving a map may replace in a folder: an earlier map of the same drive, and nothing else unasked."""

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
from roadvggt.maps.identity import DriveIdentity, DriveMatch, track_of
from roadvggt.maps.manifest import Source, read_manifest
from roadvggt.maps.survey import TrajectoryRow
from roadvggt.runtime.atomic import SetAside, complete_stopped_write


def read_identity(folder: Path) -> DriveIdentity:
    """The drive of a saved map. One that did not record it is known by its own frames."""
    if (folder / IDENTITY).exists():
        return read_json(folder / IDENTITY, DriveIdentity)
    source = read_manifest(folder).source
    frames = read_json(folder / TRAJECTORY, list[TrajectoryRow])
    track = track_of([frame.time_s for frame in frames], [frame.world_from_ego for frame in frames])
    return DriveIdentity(path=source.path, format=source.format, scene=source.scene, track=track)


def check_destination(
    folder: Path, drive: DriveIdentity, overwrite: bool = False, *, vouched: DriveIdentity | None = None
) -> SetAside | None:
    """Refuse a place where saving would fail, or replace another drive's map or files that are not a map's.

    With `overwrite` another drive's map may go. If anyone has worked on it, this returns where it is to be kept.
    `vouched` is the record of a map that the user has opened with this drive's log, which settles any doubt.
    """
    _check_writable(folder)
    complete_stopped_write(folder)
    if not (folder / MANIFEST).exists():
        _refuse_foreign_files(folder)
        return None

    source = read_manifest(folder).source
    match = _compare_saved_drive(folder, source, drive, vouched)
    if match == "same":
        return None
    is_worked_on = any((folder / name).exists() for name in USERS_WORK)
    if not overwrite:
        what = "the map and annotations" if is_worked_on else "the map"
        whose = "another drive" if match == "different" else "what may be another drive"
        raise OtherDriveError(f"{folder}: holds {what} of {whose} ({source.scene}, from {source.path}).")
    return SetAside(USERS_WORK, into=_unused_backup_name(folder)) if is_worked_on else None


def _check_writable(folder: Path) -> None:
    """A folder that does not exist yet is judged by the nearest one above it that does."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise RoadError(f"{existing}: is not a folder that can be written to.")


def _refuse_foreign_files(folder: Path) -> None:
    """In a folder with no manifest, a file with one of a map's names is someone else's."""
    for name in (*MAP_FILES, IDENTITY):
        if (folder / name).exists():
            raise RoadError(
                f"{folder}: is not a map folder, and saving would replace its {name}. Choose another folder."
            )
    if (folder / ANNOTATIONS).exists():
        check_annotations_file(folder / ANNOTATIONS)


def _compare_saved_drive(
    folder: Path, source: Source, drive: DriveIdentity, vouched: DriveIdentity | None
) -> DriveMatch:
    try:
        saved = read_identity(folder)
    except RoadError:  # the map there is damaged, and making it again must be possible
        is_same_log = (source.path, source.scene) == (drive.path, drive.scene)
        return "same" if is_same_log else "unsure"
    return "same" if saved == vouched else saved.compare(drive)


def _unused_backup_name(folder: Path) -> str:
    names = (f"replaced-{number}" for number in count(1))
    return next(name for name in names if not (folder / name).exists())
