"""KITTI odometry and SemanticKITTI sequences. The world is the first camera's frame, turned so that Z is up."""

from functools import partial
from pathlib import Path

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.poses import EGO_FROM_OPENCV, rigid
from roadvggt.logs.files import first_file, folders_holding, numbers, record_id
from roadvggt.logs.formats.kitti import Calibration, FrameTable, numbered
from roadvggt.logs.loaders import PictureFile, PointFile
from roadvggt.logs.log import Frame, Log, Sweep, View
from roadvggt.logs.reader import ReadOptions, Scenes

DESCRIPTION = "KITTI odometry (calib.txt)"
MARK = "calib.txt"
IS_ONE_FILE = False

_EGO_FROM_RECTIFIED = rigid(EGO_FROM_OPENCV, (0, 0, 1.65))
_PERIOD_S = 0.1037


def scenes(path: Path) -> Scenes:
    folders = [folder for folder in folders_holding(path, "calib.txt") if any(folder.glob("image_[0-3]"))]
    return {folder.name: partial(_read, path, folder) for folder in folders}


def _pose(text: str, where: str) -> np.ndarray:
    return np.vstack([numbers(text, 12, where).reshape(3, 4), [0, 0, 0, 1]])


def _read(root: Path, folder: Path, _options: ReadOptions) -> Log:
    dataset = folder.parent.parent
    pose_file = first_file(folder / "poses.txt", dataset / "poses" / f"{folder.name}.txt")
    if pose_file is None:
        raise RoadError(f"{folder}: has no poses.txt, and {dataset / 'poses'} has no {folder.name}.txt.")
    calibration, poses = Calibration(folder / "calib.txt"), FrameTable.read(pose_file)
    times = FrameTable.read(folder / "times.txt") if (folder / "times.txt").exists() else None
    pictures = {n: numbered(folder / f"image_{n}") for n in range(4)}
    cameras = {
        n: calibration.camera(f"P{n}") for n in ((2, 3) if pictures[2] or pictures[3] else (0, 1)) if pictures[n]
    }
    scans = numbered(folder / "velodyne", (".bin",))
    rectified_from_lidar = np.vstack([calibration.matrix("Tr", 3, 4), [0, 0, 0, 1]]) if scans else np.eye(4)

    frames, warnings = [], []
    for number in sorted({*scans, *(number for n in cameras for number in pictures[n])}):
        pose = poses.get(number, _pose)
        time = times.get(number, lambda text, where: numbers(text, 1, where).item()) if times else number * _PERIOD_S
        if pose is None or time is None:
            warnings.append(f"{folder}: frame {number} has no row of pose or time, and is left out.")
            continue
        rectified = _EGO_FROM_RECTIFIED @ pose
        views = []
        for n, (intrinsics, rectified_from_camera) in cameras.items():
            if path := pictures[n].get(number):
                labels = first_file(dataset / "seg_sequences" / folder.name / f"image_{n}" / f"{path.stem}.png")
                views.append(
                    View(
                        id=record_id(root, path),
                        loader=PictureFile(path),
                        camera=f"image_{n}",
                        time_s=time,
                        intrinsics=intrinsics,
                        world_from_camera=rectified @ rectified_from_camera,
                        labels=labels,
                    )
                )
        sweeps = (
            (
                Sweep(
                    id=record_id(root, scans[number]),
                    loader=PointFile(scans[number]),
                    time_s=time,
                    world_from_lidar=rectified @ rectified_from_lidar,
                ),
            )
            if number in scans
            else ()
        )
        frames.append(Frame(time, rectified @ np.linalg.inv(_EGO_FROM_RECTIFIED), tuple(views), sweeps))
    return Log(root, "kitti-odometry", folder.name, frames, warnings=warnings)
