"""Reading the plain folder: a rig, a trajectory, and files named by their times. See docs/own-rig.md."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import SUFFIXES, files_in
from roadvggt.logs.files import record_id
from roadvggt.logs.formats.folder_clock import file_ticks, trajectory_ticks
from roadvggt.logs.formats.folder_files import child, find_mask, match_labels, time_in_name, unclaimed_warnings
from roadvggt.logs.formats.folder_points import CLOUD_SUFFIXES, cloud_loader, depth_loader
from roadvggt.logs.formats.folder_world import to_true_metres
from roadvggt.logs.formats.rig import Mounting, read_rig
from roadvggt.logs.grouping import EgoPose, busiest_camera_times, group_into_frames
from roadvggt.logs.loaders import PictureFile, PointLoader
from roadvggt.logs.log import Log, Sweep, View, WrittenFix
from roadvggt.logs.reader import ReadOptions, Scenes
from roadvggt.logs.trajectory import PosedFile, Trajectory
from roadvggt.logs.trajectory_file import read_trajectory_file

DESCRIPTION = "a plain folder (rig.json)"
MARK = "rig.json"
IS_ONE_FILE = False

_TRAJECTORY_NAMES = ("trajectory.csv", "trajectory.tum", "trajectory.txt")


def scenes(path: Path) -> Scenes:
    rig_files = [path / MARK] if (path / MARK).exists() else sorted(path.glob(f"*/{MARK}"))
    return {file.parent.name: partial(_read_scene, path, file.parent) for file in rig_files}


def _read_scene(root: Path, folder: Path, _options: ReadOptions) -> Log:
    return _Scene(root, folder).read()


class _Scene:
    """`folder` holds the rig, and is `root` or lies in it. The trajectory's vehicle frame is the ego frame here."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root = root
        self._folder = folder
        self._rig = read_rig(folder / MARK)
        self._warnings = unclaimed_warnings(folder, self._rig.cameras, self._rig.lidars)
        self._pictures = {name: self._files("cameras", name, SUFFIXES, is_expected=True) for name in self._rig.cameras}

        table, stated = read_trajectory_file(_find_trajectory(folder))
        self._written = table.poses_in_order(self._warnings)
        """The trajectory in its file's own units."""
        most_pictures = max(self._pictures.values(), key=len, default=[])
        self._ticks = stated.ticks or trajectory_ticks(self._written, _times_in_names(most_pictures))
        in_seconds = replace(self._written, times_s=self._written.times_s / self._ticks)
        in_metres, self._crs = to_true_metres(in_seconds, stated, self._rig.crs_name(), self._warnings)
        self._trajectory = Trajectory(in_metres, self._warnings)

    def read(self) -> Log:
        views = []
        sweeps = []
        picture_at = {}
        for name, camera in self._rig.cameras.items():
            pictures = self._pose_files(self._pictures[name], camera.middle_line_delay_s())
            views += self._views(name, pictures)
            picture_at.update({file.time_s: file for file in pictures})
            depth_maps = self._pose_files(self._files("depth", name, (".png",)), camera.middle_line_delay_s())
            sweeps += [self._sweep(file, camera, depth_loader(file.path, camera)) for file in depth_maps]
        for name, lidar in self._rig.lidars.items():
            clouds = self._pose_files(self._files("lidar", name, CLOUD_SUFFIXES, is_expected=True))
            sweeps += [self._sweep(file, lidar, cloud_loader(file.path, lidar)) for file in clouds]

        frame_files = [picture_at[time_s] for time_s in sorted(busiest_camera_times(views))]
        ego_poses = [EgoPose(file.time_s, file.world_from_vehicle) for file in frame_files]
        return Log(
            root=self._root,
            format="folder",
            scene=self._folder.name,
            frames=group_into_frames(ego_poses, views, sweeps),
            crs=self._crs,
            warnings=self._warnings,
            as_written=self._as_written(frame_files),
        )

    def _files(self, kind: str, sensor: str, suffixes: tuple[str, ...], *, is_expected: bool = False) -> list[Path]:
        """One sensor's, with a warning if there are none though some are expected."""
        folder = child(child(self._folder, kind), sensor)
        paths = files_in(folder, suffixes)
        if is_expected and not paths:
            self._warnings.append(f"{folder}: is named in rig.json, but holds no {' or '.join(suffixes)} file.")
        return paths

    def _pose_files(self, paths: list[Path], delay_s: float = 0.0) -> list[PosedFile]:
        """One sensor's files, each at a time that is `delay_s` after its name's."""
        ticks = file_ticks(_times_in_names(paths), self._trajectory.table.times_s)
        return self._trajectory.pose_files({path: time_in_name(path) / ticks + delay_s for path in paths})

    def _views(self, name: str, pictures: list[PosedFile]) -> list[View]:
        """Of one camera."""
        camera = self._rig.cameras[name]
        size = (camera.width, camera.height)
        labels = match_labels(self._pictures[name], self._files("labels", name, (".png",)), self._warnings)
        mask = find_mask(self._folder, name)
        return [
            View(
                id=record_id(self._root, file.path),
                loader=PictureFile(file.path, calibrated_size=size),
                camera=name,
                time_s=file.time_s,
                intrinsics=camera.intrinsics(),
                world_from_camera=file.world_from_vehicle @ camera.ego_from_sensor(),
                size=size,
                labels=labels.get(file.path),
                distortion=camera.lens(),
                mask=mask,
                shutter=camera.rolling_shutter(),
            )
            for file in pictures
        ]

    def _sweep(self, file: PosedFile, sensor: Mounting, loader: PointLoader) -> Sweep:
        return Sweep(
            id=record_id(self._root, file.path),
            loader=loader,
            time_s=file.time_s,
            world_from_lidar=file.world_from_vehicle @ sensor.ego_from_sensor(),
        )

    def _as_written(self, frame_files: list[PosedFile]) -> dict[float, WrittenFix]:
        """For `Log.as_written`, from the pictures that give the frames their times."""
        used = self._trajectory.table
        written = self._written.take(np.isin(self._written.line_numbers, used.line_numbers))
        has_own_times = all(time_in_name(file.path) == file.time_s for file in frame_files)
        if has_own_times and np.array_equal(written.positions, used.positions):
            return {}
        times_s = [file.time_s for file in frame_files]
        xs, ys = (np.interp(times_s, used.times_s, axis) for axis in written.positions[:, :2].T)
        return {
            file.time_s: WrittenFix(time_in_name(file.path), x, y)
            for file, x, y in zip(frame_files, xs, ys, strict=True)
        }


def _find_trajectory(folder: Path) -> Path:
    found = [path for path in folder.iterdir() if path.name.lower() in _TRAJECTORY_NAMES]
    if len(found) != 1:
        raise RoadError(f"{folder}: needs exactly one of {', '.join(_TRAJECTORY_NAMES)}, and has {len(found)}.")
    return found[0]


def _times_in_names(paths: list[Path]) -> np.ndarray:
    """[N] of the files that are named by a time."""
    times = np.array([time_in_name(path) for path in paths])
    return times[np.isfinite(times)]
