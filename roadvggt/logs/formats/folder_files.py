"""Finding a plain folder's files in any letter case, and saying which of them rig.json has no use for."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from roadvggt.core.pictures import SUFFIXES, files_in
from roadvggt.logs.files import first_few, path_inside


def child(folder: Path, name: str) -> Path:
    """What a folder holds under this name, or else under the same in another letter case. It need not exist."""
    path = path_inside(folder, name)
    if path.exists():
        return path
    return next((other for other in sorted(folder.glob("*")) if other.name.lower() == name.lower()), path)


def time_in_name(path: Path) -> float:
    """In the log's own unit, or NaN if the name is no plain number."""
    is_number = path.stem.replace(".", "", 1).isdecimal()
    return float(path.stem) if is_number else np.nan


def find_mask(folder: Path, camera: str) -> Path | None:
    """`folder` is the log's."""
    masks = [path for path in files_in(child(folder, "masks"), SUFFIXES) if path.stem.lower() == camera.lower()]
    return min(masks, key=lambda path: (path.stem != camera, path.suffix.lower() != ".png"), default=None)


def match_labels(pictures: list[Path], labels: list[Path], warnings: list[str]) -> dict[Path, Path]:
    """One camera's label files by their pictures. They are named by the same times, however those are spelled."""
    labels_by_time = {time_in_name(path): path for path in labels}
    matches = {path: labels_by_time[time_in_name(path)] for path in pictures if time_in_name(path) in labels_by_time}
    spare = sorted(path.name for path in set(labels) - set(matches.values()))
    if spare and len(matches) < len(pictures):
        warnings.append(f"{labels[0].parent}: no picture has the time of {first_few(spare)}, so they are not used.")
    return matches


def unclaimed_warnings(folder: Path, cameras: Collection[str], lidars: Collection[str]) -> list[str]:
    """Of the sensors' folders and the masks in a log's folder that belong to none of these sensors."""
    warnings = [_unclaimed_warning(path, cameras) for path in _other_folders(child(folder, "cameras"), cameras)]
    warnings += [_unclaimed_warning(path, lidars) for path in _other_folders(child(folder, "lidar"), lidars)]

    known = [*cameras, *(path.name for path in child(folder, "cameras").glob("*/"))]  # one warning for each is enough
    others = _other_folders(child(folder, "labels"), known) + _other_folders(child(folder, "depth"), known)
    known_stems = {name.lower() for name in known}
    others += [path for path in files_in(child(folder, "masks")) if path.stem.lower() not in known_stems]
    return warnings + [_unclaimed_warning(path, cameras) for path in others]


def _other_folders(parent: Path, sensors: Collection[str]) -> list[Path]:
    claimed = [child(parent, name) for name in sensors]
    return [path for path in sorted(parent.glob("[!.]*/")) if not any(own.is_relative_to(path) for own in claimed)]


def _unclaimed_warning(path: Path, sensors: Collection[str]) -> str:
    return f"{path}: is not used, as rig.json has no sensor of that name. It names {', '.join(sensors) or 'none'}."
