"""Reading KITTI odometry and SemanticKITTI sequences. The world is the first camera's frame, turned so that Z is up."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.poses import EGO_FROM_OPENCV, rigid
from roadvggt.logs.files import first_file, folders_holding, parse_numbers, record_id
from roadvggt.logs.formats.kitti import (
    COLOR_CAMERAS,
    GREY_CAMERAS,
    Calibration,
    FrameTable,
    RectifiedCamera,
    numbered_files,
)
from roadvggt.logs.loaders import PictureFile, PointFile
from roadvggt.logs.log import Frame, Log, Sweep, View
from roadvggt.logs.reader import ReadOptions, Scenes

DESCRIPTION = "KITTI odometry (calib.txt)"
MARK = "calib.txt"
IS_ONE_FILE = False

_EGO_FROM_RECTIFIED = rigid(EGO_FROM_OPENCV, (0, 0, 1.65))
"""The cameras are 1.65 m above the ground, and look along the car."""
_FRAME_PERIOD_S = 0.1037
"""For a sequence without `times.txt`. KITTI records at just under 10 Hz."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _CameraFiles:
    """One camera and its pictures."""

    name: str
    calibration: RectifiedCamera
    pictures: dict[int, Path]
    """By frame number."""
    label_folder: Path


def scenes(path: Path) -> Scenes:
    folders = [folder for folder in folders_holding(path, MARK) if any(folder.glob("image_[0-3]"))]
    return {folder.name: partial(_read_scene, path, folder) for folder in folders}


def _read_scene(root: Path, folder: Path, _options: ReadOptions) -> Log:
    pose_file = _find_poses(folder)
    calibration = Calibration(folder / MARK)
    poses = FrameTable.read(pose_file)
    times = FrameTable.read(folder / "times.txt") if (folder / "times.txt").exists() else None
    cameras = _find_cameras(folder, calibration)
    scans = numbered_files(folder / "velodyne", (".bin",))
    rectified_from_lidar = _lidar_mounting(folder, calibration) if scans else np.eye(4)
    frame_numbers = set(scans).union(*(camera.pictures for camera in cameras))

    frames = []
    warnings = []
    for number in sorted(frame_numbers):
        try:
            first_from_rectified = poses.get(number, _parse_pose)
            time_s = times.get(number, _parse_time) if times else number * _FRAME_PERIOD_S
        except RoadError as error:
            warnings.append(f"{error} Frame {number} is left out.")
            continue
        world_from_rectified = _EGO_FROM_RECTIFIED @ first_from_rectified
        world_from_ego = world_from_rectified @ np.linalg.inv(_EGO_FROM_RECTIFIED)
        world_from_lidar = world_from_rectified @ rectified_from_lidar
        present = [camera for camera in cameras if number in camera.pictures]
        views = tuple(_view(root, camera, number, time_s, world_from_rectified) for camera in present)
        sweeps = (_sweep(root, scans[number], time_s, world_from_lidar),) if number in scans else ()
        frames.append(Frame(time_s, world_from_ego, views, sweeps))
    return Log(root=root, format="kitti-odometry", scene=folder.name, frames=frames, warnings=warnings)


def _find_poses(folder: Path) -> Path:
    """SemanticKITTI keeps them in the sequence, and KITTI beside `sequences/`."""
    kitti_poses = folder.parent.parent / "poses"
    path = first_file(folder / "poses.txt", kitti_poses / f"{folder.name}.txt")
    if path is None:
        raise RoadError(f"{folder}: has no poses.txt, and {kitti_poses} has no {folder.name}.txt.")
    return path


def _lidar_mounting(folder: Path, calibration: Calibration) -> np.ndarray:
    """[4,4] `rectified_from_lidar`."""
    if not calibration.has("Tr"):
        raise RoadError(
            f"{folder / MARK}: has no line for Tr, which places the LiDAR. The file that comes with KITTI's pictures "
            "lacks it. Replace it with the one in data_odometry_calib.zip, the odometry set's calibration download."
        )
    return _whole_pose(calibration.matrix("Tr", 3, 4))


def _find_cameras(folder: Path, calibration: Calibration) -> list[_CameraFiles]:
    """The colour cameras that have pictures, or else the grey ones."""
    pictures = {number: numbered_files(folder / f"image_{number}") for number in GREY_CAMERAS + COLOR_CAMERAS}
    has_color = any(pictures[number] for number in COLOR_CAMERAS)
    chosen = COLOR_CAMERAS if has_color else GREY_CAMERAS
    return [
        _CameraFiles(
            name=f"image_{number}",
            calibration=calibration.camera(f"P{number}"),
            pictures=pictures[number],
            label_folder=folder.parent.parent / "seg_sequences" / folder.name / f"image_{number}",
        )
        for number in chosen
        if pictures[number]
    ]


def _whole_pose(top_rows: np.ndarray) -> np.ndarray:
    """[4,4] from the [3,4] that KITTI writes."""
    return rigid(top_rows[:, :3], top_rows[:, 3])


def _parse_pose(text: str, where: str) -> np.ndarray:
    """[4,4] from camera 0 at this frame to camera 0 at the first."""
    return _whole_pose(parse_numbers(text, 3 * 4, where).reshape(3, 4))


def _parse_time(text: str, where: str) -> float:
    return parse_numbers(text, 1, where).item()


def _view(root: Path, camera: _CameraFiles, number: int, time_s: float, world_from_rectified: np.ndarray) -> View:
    """A camera's picture in the frame of this number, in which camera 0 has this [4,4] pose."""
    path = camera.pictures[number]
    return View(
        id=record_id(root, path),
        loader=PictureFile(path),
        camera=camera.name,
        time_s=time_s,
        intrinsics=camera.calibration.intrinsics,
        world_from_camera=world_from_rectified @ camera.calibration.rectified_from_camera,
        labels=first_file(camera.label_folder / f"{path.stem}.png"),
    )


def _sweep(root: Path, path: Path, time_s: float, world_from_lidar: np.ndarray) -> Sweep:
    """With this [4,4] pose. These sequences' points are already corrected for motion."""
    return Sweep(id=record_id(root, path), loader=PointFile(path), time_s=time_s, world_from_lidar=world_from_lidar)
