"""Opening a log: finding the reader of its format, which gives a `Log`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from roadvggt.core.errors import RoadError, SceneChoiceError
from roadvggt.logs.faults import without_faults
from roadvggt.logs.formats import argoverse, folder, kitti_odometry, kitti_raw, nuscenes, waymo_v1, waymo_v2
from roadvggt.logs.log import Log
from roadvggt.logs.reader import Reader, ReadOptions, Scenes
from roadvggt.runtime.cache import Cache

READERS: tuple[Reader, ...] = (folder, nuscenes, kitti_raw, kitti_odometry, argoverse, waymo_v1, waymo_v2)
"""The first that finds a scene is used."""
_LEVELS_ABOVE = 2
"""A user may name a folder this deep inside a log, such as one camera's."""


class _Found(NamedTuple):
    reader: Reader
    scenes: Scenes


def list_scenes(path: str | Path) -> list[str]:
    """The names of a log's scenes."""
    return list(_find_scenes(_absolute(path)))


def open_log(path: str | Path, scene: str | None = None, *, sweeps: bool = False, cache: Cache | None = None) -> Log:
    """Read one scene's poses and file names. `sweeps` adds the pictures between nuScenes' or Argoverse's keyframes."""
    path = _absolute(path)
    scenes = _find_scenes(path)
    if scene is None and len(scenes) == 1:
        scene = next(iter(scenes))
    if scene not in scenes:
        problem = f"holds {len(scenes)} scenes" if scene is None else f"has no scene named {scene!r}"
        raise SceneChoiceError(f"{path}: {problem}.", list(scenes))
    read_scene = scenes[scene]
    log = read_scene(ReadOptions(sweeps=sweeps, cache=cache or Cache.from_environment()))
    return without_faults(replace(log, options={"sweeps": sweeps}))


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  (a linked drive keeps the calibration files beside the link)


def _recognise(path: Path) -> _Found | None:
    for reader in READERS:
        if scenes := reader.scenes(path):
            return _Found(reader, scenes)
    return None


def _has_mark(path: Path, reader: Reader) -> bool:
    return any(path.glob(reader.MARK))


def _find_scenes(path: Path) -> Scenes:
    """Of the log at this path, in the folders just below it, or around it."""
    if not path.exists():
        raise RoadError(f"{path}: no such folder.")
    found = _recognise(path)
    if found and any(_has_mark(path, reader) for reader in READERS):
        return found.scenes
    # A reader also finds scenes below a path. Logs of several formats there must be refused, not left to the first.
    below = _scenes_below(path)
    if found:
        return found.scenes
    if scenes := below or _scenes_around(path):
        return scenes
    *others, last = (reader.DESCRIPTION for reader in READERS)
    raise RoadError(f"{path}: is not a log. Expected {', '.join(others)} or {last}.")


def _scenes_below(path: Path) -> Scenes:
    """Of all the logs in a folder, which must be of one format."""
    logs = {}
    try:
        for child in sorted(path.glob("[!.]*/")):
            if found := _recognise(child):
                logs[child.name] = found
    except PermissionError:
        return {}
    if len({found.reader for found in logs.values()}) > 1:
        raise RoadError(f"{path}: holds logs of several formats. Name one of {', '.join(logs)}.")
    return {name: read for found in logs.values() for name, read in found.scenes.items()}


def _scenes_around(path: Path) -> Scenes:
    """Of the nearest log that this folder is a part of."""
    for parent in path.parents[:_LEVELS_ABOVE]:
        if any(_has_mark(parent, reader) for reader in READERS if not reader.IS_ONE_FILE):
            found = _recognise(parent)
            return found.scenes if found else {}
    return {}
