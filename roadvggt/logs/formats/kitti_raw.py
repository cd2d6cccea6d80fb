"""Reading KITTI raw drives (synced and rectified), placed in the UTM zone where they start."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import SUFFIXES
from roadvggt.core.poses import rigid
from roadvggt.logs.files import first_file, folders_holding, record_id
from roadvggt.logs.formats.kitti import COLOR_CAMERAS, GREY_CAMERAS, Calibration, FrameTable, numbered_files
from roadvggt.logs.formats.kitti_oxts import Fix, parse_timestamp, read_track
from roadvggt.logs.loaders import PictureFile, PointFile
from roadvggt.logs.log import Frame, Log, SpinMotion, Sweep, View
from roadvggt.logs.reader import ReadOptions, Scenes

DESCRIPTION = "KITTI raw (oxts/)"
MARK = "oxts"
IS_ONE_FILE = False

_IMU_FROM_EGO = rigid(None, (0, 0, -0.93))
"""The IMU is 0.93 m above the ground."""
_SPIN_S = 0.1035
"""One turn of the LiDAR."""


@dataclass(frozen=True, eq=False)
class _Rig:
    """A day's calibration."""

    cameras: Calibration
    lidar_from_imu: np.ndarray
    """[4,4]."""
    rectified_from_imu: np.ndarray
    """[4,4]."""


@dataclass(frozen=True, eq=False)
class _TimedFile:
    """A picture's or a sweep's file, with its own time and its frame's fix."""

    path: Path
    time_s: float
    fix: Fix


def scenes(path: Path) -> Scenes:
    return {folder.name: partial(_read_scene, path, folder) for folder in folders_holding(path, MARK)}


def _read_scene(root: Path, drive: Path, _options: ReadOptions) -> Log:
    rig = _read_rig(drive)
    warnings: list[str] = []
    fixes, crs = read_track(drive / MARK, warnings)

    views_by_camera = []
    for camera_number in COLOR_CAMERAS if any(drive.glob("image_0[23]")) else GREY_CAMERAS:
        pictures = _time_files(drive / f"image_0{camera_number}", SUFFIXES, fixes, warnings)
        if pictures:
            views_by_camera.append(_views(root, drive, rig, camera_number, pictures))
    scans = _time_files(drive / "velodyne_points", (".bin",), fixes, warnings)

    frames = []
    for number, fix in sorted(fixes.items()):
        views = tuple(by_number[number] for by_number in views_by_camera if number in by_number)
        sweeps = (_sweep(root, rig, scans[number]),) if number in scans else ()
        frames.append(Frame(fix.time_s, fix.world_from_imu @ _IMU_FROM_EGO, views, sweeps))
    return Log(root=root, format="kitti-raw", scene=drive.name, frames=frames, crs=crs, warnings=warnings)


def _read_rig(drive: Path) -> _Rig:
    cameras = _read_calibration(drive, "cam_to_cam")
    lidar_from_imu = _read_mounting(drive, "imu_to_velo")
    rectified_from_camera_0 = rigid(cameras.matrix("R_rect_00", 3, 3))
    camera_0_from_lidar = _read_mounting(drive, "velo_to_cam")
    return _Rig(cameras, lidar_from_imu, rectified_from_camera_0 @ camera_0_from_lidar @ lidar_from_imu)


def _read_calibration(drive: Path, name: str) -> Calibration:
    file_name = f"calib_{name}.txt"
    path = first_file(drive / file_name, drive.parent / file_name)
    if path is None:
        raise RoadError(f"{drive.parent}: {file_name} is missing. KITTI offers it as the day's calibration.")
    return Calibration(path)


def _read_mounting(drive: Path, name: str) -> np.ndarray:
    """[4,4] `b_from_a`, of the calibration named `a_to_b`."""
    calibration = _read_calibration(drive, name)
    return rigid(calibration.matrix("R", 3, 3), calibration.matrix("T", 1, 3).ravel())


def _time_files(
    folder: Path, suffixes: tuple[str, ...], fixes: dict[int, Fix], warnings: list[str]
) -> dict[int, _TimedFile]:
    """One sensor's files by frame number. One without a fix or a time is left out, with a warning."""
    paths = numbered_files(folder / "data", suffixes)
    if not paths:
        return {}
    times = FrameTable.read(folder / "timestamps.txt")
    files = {}
    for number, path in paths.items():
        if number not in fixes:
            warnings.append(f"{path}: has no GPS record, and is left out.")
            continue
        try:
            files[number] = _TimedFile(path, times.get(number, parse_timestamp), fixes[number])
        except RoadError as error:
            warnings.append(f"{error} {path.name} is left out.")
    return files


def _views(root: Path, drive: Path, rig: _Rig, camera_number: int, pictures: dict[int, _TimedFile]) -> dict[int, View]:
    """One camera's, by frame number."""
    name = f"image_0{camera_number}"
    camera = rig.cameras.camera(f"P_rect_0{camera_number}")
    width, height = rig.cameras.matrix(f"S_rect_0{camera_number}", 1, 2).ravel().astype(int).tolist()
    imu_from_camera = np.linalg.inv(rig.rectified_from_imu) @ camera.rectified_from_camera
    return {
        number: View(
            id=record_id(root, file.path),
            loader=PictureFile(file.path),
            camera=name,
            time_s=file.time_s,
            intrinsics=camera.intrinsics,
            world_from_camera=file.fix.world_from_imu_at(file.time_s) @ imu_from_camera,
            size=(width, height),
            labels=first_file(drive / f"seg_{name}" / "data" / f"{file.path.stem}.png"),
        )
        for number, file in pictures.items()
    }


def _sweep(root: Path, rig: _Rig, file: _TimedFile) -> Sweep:
    """Raw sweeps are not corrected for motion, so each is told how its sensor moved."""
    fix = file.fix
    imu_from_lidar = np.linalg.inv(rig.lidar_from_imu)
    lidar_velocity = fix.velocity + np.cross(fix.turn_rate, imu_from_lidar[:3, 3])
    rates_in_lidar_axes = np.array([lidar_velocity, fix.turn_rate]) @ rig.lidar_from_imu[:3, :3].T
    shift, rotvec = _SPIN_S * rates_in_lidar_axes
    return Sweep(
        id=record_id(root, file.path),
        loader=PointFile(file.path),
        time_s=file.time_s,
        world_from_lidar=fix.world_from_imu_at(file.time_s) @ imu_from_lidar,
        motion=SpinMotion(shift, rotvec),
    )
