"""Reading the plain folder: a rig, a trajectory, and files named by their times. See docs/own-rig.md."""

from functools import partial
from pathlib import Path

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import SUFFIXES, files_in
from roadvggt.logs.files import first_file, path_inside, record_id
from roadvggt.logs.formats.folder_points import CLOUD_SUFFIXES, cloud_loader, depth_loader
from roadvggt.logs.formats.rig import Mounting, RigCamera, read_rig
from roadvggt.logs.grouping import EgoPose, busiest_camera_times, group_into_frames
from roadvggt.logs.loaders import PictureFile, PointLoader
from roadvggt.logs.log import Log, Sweep, View
from roadvggt.logs.reader import ReadOptions, Scenes
from roadvggt.logs.trajectory import PosedFile, Trajectory
from roadvggt.logs.trajectory_file import read_trajectory

DESCRIPTION = "a plain folder (rig.json)"
MARK = "rig.json"
IS_ONE_FILE = False

_TRAJECTORY_NAMES = ("trajectory.csv", "trajectory.tum", "trajectory.txt")


def scenes(path: Path) -> Scenes:
    rig_files = [path / MARK] if (path / MARK).exists() else sorted(path.glob(f"*/{MARK}"))
    return {file.parent.name: partial(_read_scene, path, file.parent) for file in rig_files}


def _read_scene(root: Path, folder: Path, _options: ReadOptions) -> Log:
    """`folder` holds the rig, and is `root` or lies in it. The trajectory's vehicle frame is the ego frame here."""
    rig = read_rig(folder / MARK)
    trajectory = read_trajectory(_find_trajectory(folder))

    views = []
    sweeps = []
    world_from_ego_at = {}
    for name, camera in rig.cameras.items():
        mask = first_file(path_inside(folder, f"masks/{name}.png"))
        label_files = files_in(path_inside(folder, f"labels/{name}"), (".png",))
        pictures = _pose_files(trajectory, path_inside(folder, f"cameras/{name}"), SUFFIXES, is_expected=True)
        views += _views(root, name, camera, pictures, label_files, mask)
        world_from_ego_at.update({file.time_s: file.world_from_vehicle for file in pictures})
        depth_maps = _pose_files(trajectory, path_inside(folder, f"depth/{name}"), (".png",), is_expected=False)
        sweeps += [_sweep(root, file, camera, depth_loader(file.path, camera)) for file in depth_maps]
    for name, lidar in rig.lidars.items():
        clouds = _pose_files(trajectory, path_inside(folder, f"lidar/{name}"), CLOUD_SUFFIXES, is_expected=True)
        sweeps += [_sweep(root, file, lidar, cloud_loader(file.path, lidar)) for file in clouds]

    ego_poses = [EgoPose(time_s, world_from_ego_at[time_s]) for time_s in busiest_camera_times(views)]
    frames = group_into_frames(ego_poses, views, sweeps)
    return Log(root=root, format="folder", scene=folder.name, frames=frames, crs=rig.crs, warnings=trajectory.warnings)


def _find_trajectory(folder: Path) -> Path:
    found = [path for path in folder.iterdir() if path.name.lower() in _TRAJECTORY_NAMES]
    if len(found) != 1:
        raise RoadError(f"{folder}: needs exactly one of {', '.join(_TRAJECTORY_NAMES)}, and has {len(found)}.")
    return found[0]


def _pose_files(
    trajectory: Trajectory, folder: Path, suffixes: tuple[str, ...], *, is_expected: bool
) -> list[PosedFile]:
    """One sensor's files, with a warning if there are none though some are expected."""
    paths = files_in(folder, suffixes)
    if is_expected and not paths:
        trajectory.warnings.append(f"{folder}: is named in rig.json, but holds no {' or '.join(suffixes)} file.")
    return trajectory.pose_files({path: _time_in_name(path) for path in paths})


def _time_in_name(path: Path) -> float:
    """Seconds, or NaN if the name is no plain number."""
    is_number = path.stem.replace(".", "", 1).isdecimal()
    return float(path.stem) if is_number else np.nan


def _views(
    root: Path, name: str, camera: RigCamera, pictures: list[PosedFile], label_files: list[Path], mask: Path | None
) -> list[View]:
    """Of one camera."""
    labels_by_stem = {path.stem: path for path in label_files}
    return [
        View(
            id=record_id(root, file.path),
            loader=PictureFile(file.path),
            camera=name,
            time_s=file.time_s,
            intrinsics=camera.intrinsics(),
            world_from_camera=file.world_from_vehicle @ camera.ego_from_sensor(),
            size=(camera.width, camera.height),
            labels=labels_by_stem.get(file.path.stem),
            distortion=camera.lens(),
            mask=mask,
        )
        for file in pictures
    ]


def _sweep(root: Path, file: PosedFile, sensor: Mounting, loader: PointLoader) -> Sweep:
    return Sweep(
        id=record_id(root, file.path),
        loader=loader,
        time_s=file.time_s,
        world_from_lidar=file.world_from_vehicle @ sensor.ego_from_sensor(),
    )
