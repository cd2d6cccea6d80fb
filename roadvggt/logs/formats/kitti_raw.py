"""KITTI raw drives (synced and rectified), placed in the UTM zone where they start."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_text
from roadvggt.core.poses import nudge, rigid
from roadvggt.logs.files import first_file, folders_holding, numbers, record_id
from roadvggt.logs.formats.kitti import Calibration, FrameTable, numbered
from roadvggt.logs.loaders import PictureFile, PointFile
from roadvggt.logs.log import Frame, Log, Sweep, View
from roadvggt.logs.reader import ReadOptions, Scenes

DESCRIPTION = "KITTI raw (oxts/)"
MARK = "oxts"
IS_ONE_FILE = False

_IMU_FROM_EGO = rigid(None, (0, 0, -0.93))
_SPIN_S = 0.1035


@dataclass(frozen=True)
class _Fix:
    """One record of the GPS/IMU, with the velocities that carry it to each sensor's own time."""

    time_s: float
    world_from_imu: np.ndarray
    velocity: np.ndarray
    turn_rate: np.ndarray

    def at(self, time_s: float) -> np.ndarray:
        elapsed = time_s - self.time_s
        return self.world_from_imu @ nudge(self.velocity * elapsed, self.turn_rate * elapsed)


def scenes(path: Path) -> Scenes:
    return {folder.name: partial(_read, path, folder) for folder in folders_holding(path, "oxts")}


def _seconds(text: str, where: str) -> float:
    try:
        return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise RoadError(f"{where}: {text!r} is not a time such as 2011-09-26 13:10:51.168593664.") from None


def _calibration(drive: Path, name: str) -> Calibration:
    path = first_file(*(folder / f"calib_{name}.txt" for folder in (drive, drive.parent)))
    if path is None:
        raise RoadError(f"{drive.parent}: calib_{name}.txt is missing. KITTI offers it as the day's calibration.")
    return Calibration(path)


def _mounting(drive: Path, name: str) -> np.ndarray:
    calibration = _calibration(drive, name)
    return rigid(calibration.matrix("R", 3, 3), calibration.matrix("T", 1, 3)[0])


def _fixes(drive: Path, warnings: list[str]) -> tuple[dict[int, _Fix], str | None]:
    import pyproj  # only georeferenced logs need it

    times, fixes, crs = FrameTable.read(drive / "oxts/timestamps.txt"), {}, None
    for number, path in numbered(drive / "oxts/data", (".txt",)).items():
        try:
            record, time = numbers(read_text(path), 20, str(path)), times.get(number, _seconds)
            latitude, longitude, altitude, roll, pitch, yaw, north, east = record[:8]
            if time is None or not np.isfinite(record).all() or abs(latitude) > 84 or abs(longitude) > 180:
                raise RoadError(f"{path}: holds no position, or has no timestamp.")
        except RoadError as error:
            warnings.append(str(error))
            continue
        if crs is None:
            crs = f"EPSG:{(32601 if latitude >= 0 else 32701) + int((longitude + 180) // 6) % 60}"
            project = pyproj.Proj(crs)
        true = Rotation.from_euler("xyz", [roll, pitch, yaw])
        # Yaw is measured from true east, which is not the grid's east away from the zone's central meridian.
        grid = Rotation.from_euler("z", project.get_factors(longitude, latitude).meridian_convergence, degrees=True)
        pose = rigid((grid * true).as_matrix(), (*project(longitude, latitude), altitude))
        fixes[number] = _Fix(time, pose, true.inv().apply([east, north, record[10]]), record[17:20])
    return fixes, crs


def _read(root: Path, drive: Path, _options: ReadOptions) -> Log:
    optics, lidar_from_imu = _calibration(drive, "cam_to_cam"), _mounting(drive, "imu_to_velo")
    rectified_from_imu = rigid(optics.matrix("R_rect_00", 3, 3)) @ _mounting(drive, "velo_to_cam") @ lidar_from_imu
    imu_from_lidar = np.linalg.inv(lidar_from_imu)
    warnings: list[str] = []
    fixes, crs = _fixes(drive, warnings)

    def timed(sensor: str, files: dict[int, Path]) -> list[tuple[int, Path, float]]:
        times = FrameTable.read(drive / sensor / "timestamps.txt") if files else None
        rows = [(n, path, times.get(n, _seconds) if times and n in fixes else None) for n, path in files.items()]
        warnings.extend(f"{path}: has no GPS record or timestamp, and is left out." for _, path, t in rows if t is None)
        return [(n, path, time) for n, path, time in rows if time is not None]

    views: dict[int, list[View]] = {number: [] for number in fixes}
    for n in (2, 3) if any(drive.glob("image_0[23]")) else (0, 1):
        name = f"image_0{n}"
        if pictures := timed(name, numbered(drive / name / "data")):
            intrinsics, rectified_from_camera = optics.camera(f"P_rect_0{n}")
            width, height = optics.matrix(f"S_rect_0{n}", 1, 2)[0].astype(int).tolist()
            imu_from_camera = np.linalg.inv(rectified_from_imu) @ rectified_from_camera
            for number, path, time in pictures:
                labels = first_file(drive / f"seg_{name}" / "data" / f"{path.stem}.png")
                pose = fixes[number].at(time) @ imu_from_camera
                views[number].append(
                    View(
                        id=record_id(root, path),
                        loader=PictureFile(path),
                        camera=name,
                        time_s=time,
                        intrinsics=intrinsics,
                        world_from_camera=pose,
                        size=(width, height),
                        labels=labels,
                    )
                )

    sweeps: dict[int, tuple[Sweep, ...]] = {}
    for number, path, time in timed("velodyne_points", numbered(drive / "velodyne_points/data", (".bin",))):
        fix = fixes[number]
        rates = np.array([fix.velocity + np.cross(fix.turn_rate, imu_from_lidar[:3, 3]), fix.turn_rate])
        motion = _SPIN_S * (rates @ lidar_from_imu[:3, :3].T).ravel()
        sweeps[number] = (
            Sweep(
                id=record_id(root, path),
                loader=PointFile(path),
                time_s=time,
                world_from_lidar=fix.at(time) @ imu_from_lidar,
                motion=motion,
            ),
        )

    frames = [
        Frame(fix.time_s, fix.world_from_imu @ _IMU_FROM_EGO, tuple(views[number]), sweeps.get(number, ()))
        for number, fix in sorted(fixes.items())
    ]
    return Log(root, "kitti-raw", drive.name, frames, crs, warnings=warnings)
