"""Reading Argoverse 2 sensor logs. Their pictures are already undistorted, and their sweeps corrected for motion.

Argoverse's own car frame, which its poses, mountings and LiDAR points are in, is called `axle` here.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from roadvggt.core.camera import intrinsic_matrix
from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import SUFFIXES, files_in
from roadvggt.core.poses import from_wxyz, rigid
from roadvggt.logs.files import first_file, folders_holding, path_inside, record_id
from roadvggt.logs.grouping import EgoPose, group_into_frames
from roadvggt.logs.loaders import DecodedPoints, PictureFile
from roadvggt.logs.log import Log, Sweep, View
from roadvggt.logs.reader import ReadOptions, Scenes
from roadvggt.logs.tables import read_feather
from roadvggt.logs.trajectory import PosedFile, PoseTable, Trajectory

DESCRIPTION = "Argoverse 2 (city_SE3_egovehicle.feather)"
MARK = "city_SE3_egovehicle.feather"
IS_ONE_FILE = False

_AXLE_FROM_EGO = rigid(None, (0, 0, -0.33))
"""Their origin is the centre of the rear axle, and ours is the ground under it."""
_NS_PER_S = 1e9
_POSITION = ["tx_m", "ty_m", "tz_m"]
_WXYZ = ["qw", "qx", "qy", "qz"]


@dataclass(frozen=True, eq=False, kw_only=True)
class _RingCamera:
    """One of the cameras that look all round. The stereo pair is not used."""

    name: str
    intrinsics: np.ndarray
    """[3,3]."""
    size: tuple[int, int]


def scenes(path: Path) -> Scenes:
    return {folder.name: partial(_read_scene, path, folder) for folder in folders_holding(path, MARK)}


def _read_scene(root: Path, folder: Path, options: ReadOptions) -> Log:
    warnings: list[str] = []
    trajectory = Trajectory(_read_poses(folder / MARK), warnings)
    lidar_files = _pose_files(trajectory, folder / "sensors/lidar", (".feather",))
    sweeps = [_sweep(root, file) for file in lidar_files]
    axle_from_sensor = _read_mountings(folder / "calibration/egovehicle_SE3_sensor.feather")

    views = []
    frame_files = lidar_files
    for camera in _read_ring_cameras(folder / "calibration/intrinsics.feather"):
        files = _pose_files(trajectory, path_inside(folder, f"sensors/cameras/{camera.name}"), SUFFIXES)
        if not files:
            continue
        if camera.name not in axle_from_sensor:
            raise RoadError(f"{folder / 'calibration'}: has no mounting for {camera.name}.")
        if sweeps and not options.sweeps:  # the cameras run at twice the LiDAR's rate
            files = _nearest_to_each_sweep(files, sweeps)
        views += [_view(root, file, camera, axle_from_sensor[camera.name]) for file in files]
        frame_files = frame_files or files  # without LiDAR, the first camera sets the frames

    ego_poses = [EgoPose(file.time_s, file.world_from_vehicle @ _AXLE_FROM_EGO) for file in frame_files]
    frames = group_into_frames(ego_poses, views, sweeps)
    return Log(root=root, format="argoverse2", scene=folder.name, frames=frames, warnings=warnings)


def _read_poses(path: Path) -> PoseTable:
    columns = read_feather(path, ["timestamp_ns", *_POSITION, *_WXYZ])
    times_s = columns["timestamp_ns"] / _NS_PER_S
    return PoseTable(
        path=path,
        line_numbers=np.arange(len(times_s)) + 1,
        times_s=times_s,
        positions=_stack(columns, _POSITION),
        wxyz=_stack(columns, _WXYZ),
    )


def _read_mountings(path: Path) -> dict[str, np.ndarray]:
    """Each sensor's [4,4] `axle_from_sensor`, by its name."""
    columns = read_feather(path, ["sensor_name", *_WXYZ, *_POSITION])
    rows = zip(columns["sensor_name"], _stack(columns, _WXYZ), _stack(columns, _POSITION), strict=True)
    return {name: from_wxyz(wxyz, position) for name, wxyz, position in rows}


def _read_ring_cameras(path: Path) -> list[_RingCamera]:
    columns = read_feather(path, ["sensor_name", "fx_px", "fy_px", "cx_px", "cy_px", "width_px", "height_px"])
    return [
        _RingCamera(name=name, intrinsics=intrinsic_matrix(fx, fy, cx, cy), size=(int(width), int(height)))
        for name, fx, fy, cx, cy, width, height in zip(*columns.values(), strict=True)
        if name.startswith("ring")
    ]


def _read_points(path: Path) -> np.ndarray:
    """[N,3] metres in the axle's frame."""
    axes = ["x", "y", "z"]
    return _stack(read_feather(path, axes), axes)


def _stack(columns: dict[str, np.ndarray], names: list[str]) -> np.ndarray:
    """[N,len(names)]."""
    return np.column_stack([columns[name] for name in names])


def _pose_files(trajectory: Trajectory, folder: Path, suffixes: tuple[str, ...]) -> list[PosedFile]:
    """One sensor's files, each named by its time in nanoseconds."""
    paths = [path for path in files_in(folder, suffixes) if path.stem.isdecimal()]
    return trajectory.pose_files({path: int(path.stem) / _NS_PER_S for path in paths})


def _nearest_to_each_sweep(files: list[PosedFile], sweeps: list[Sweep]) -> list[PosedFile]:
    times_s = np.array([file.time_s for file in files])
    nearest = {int(np.abs(times_s - sweep.time_s).argmin()) for sweep in sweeps}
    return [files[i] for i in sorted(nearest)]


def _sweep(root: Path, file: PosedFile) -> Sweep:
    return Sweep(
        id=record_id(root, file.path),
        loader=DecodedPoints(file.path, decode=partial(_read_points, file.path)),
        time_s=file.time_s,
        world_from_lidar=file.world_from_vehicle,
    )


def _view(root: Path, file: PosedFile, camera: _RingCamera, axle_from_camera: np.ndarray) -> View:
    """Of a camera with this [4,4] mounting."""
    label_folder = file.path.parent.with_name(f"seg_{camera.name}")
    return View(
        id=record_id(root, file.path),
        loader=PictureFile(file.path),
        camera=camera.name,
        time_s=file.time_s,
        intrinsics=camera.intrinsics,
        world_from_camera=file.world_from_vehicle @ axle_from_camera,
        size=camera.size,
        labels=first_file(label_folder / f"{file.path.stem}.png"),
    )
