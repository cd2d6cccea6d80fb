"""Reading the Waymo Open Dataset v1: a TFRecord file for each segment, with a record for each frame.

A `message` here is a record's `Frame`, with the fields that `waymo_tfrecord.py` lists.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import files_in
from roadvggt.logs.formats.waymo import (
    TOP_LIDAR,
    CameraCalibration,
    Exposure,
    FramePlace,
    LidarCalibration,
    as_written,
    pose_matrix,
    pose_time_s,
)
from roadvggt.logs.formats.waymo_tfrecord import Record, find_records, unpack_matrix
from roadvggt.logs.log import Frame, Log, Sweep, View
from roadvggt.logs.reader import ReadOptions, Scenes

DESCRIPTION = "Waymo v1 (*.tfrecord)"
MARK = "*.tfrecord"
IS_ONE_FILE = True


def scenes(path: Path) -> Scenes:
    is_segment = path.suffix.lower() == ".tfrecord" and path.is_file()
    files = [path] if is_segment else files_in(path, (".tfrecord",))
    return {file.stem: partial(_read_scene, file) for file in files}


def _read_scene(path: Path, _options: ReadOptions) -> Log:
    stamped_frames = []
    warnings: list[str] = []
    try:
        for number, record in enumerate(find_records(path, warnings)):
            try:
                stamped_frames.append(_read_frame(record))
            except (ValueError, KeyError):
                warnings.append(f"{path}: record {number} is not a whole Waymo frame, and is left out.")
    except OSError as error:
        raise RoadError(f"{path}: cannot be read ({error.strerror}).") from error
    return Log(
        root=path.parent,
        format="waymo-v1",
        scene=path.stem,
        frames=[frame for _, frame in stamped_frames],
        warnings=warnings,
        as_written=as_written(dict(stamped_frames)),
    )


def _read_frame(record: Record) -> tuple[int, Frame]:
    """With its stamp. The loaders read the record again, so that a segment is never all in memory."""
    message = record.read_frame()
    place = FramePlace(root=record.path.parent, file=record.path, stamp_us=message.timestamp_micros)
    return place.stamp_us, Frame(
        time_s=pose_time_s(place.stamp_us),
        world_from_ego=pose_matrix(message.pose.transform),
        views=_views(message, record, place),
        sweeps=_sweeps(message, record, place),
    )


def _views(message: Any, record: Record, place: FramePlace) -> tuple[View, ...]:
    cameras = {
        camera.name: CameraCalibration(
            number=camera.name,
            intrinsic=list(camera.intrinsic),
            extrinsic=list(camera.extrinsic.transform),
            size=(camera.width, camera.height),
            readout_direction=camera.readout,
        )
        for camera in message.context.cameras
    }
    return tuple(
        cameras[image.name].view(place, _exposure(message, image), fetch=partial(_read_jpeg, record, index))
        for index, image in enumerate(message.images)
    )


def _exposure(message: Any, image: Any) -> Exposure:
    """A picture without a pose of its own has its frame's."""
    has_own_pose = image.pose.transform and image.pose_timestamp
    velocity = image.velocity
    return Exposure(
        pose_time_s=image.pose_timestamp if has_own_pose else pose_time_s(message.timestamp_micros),
        world_from_ego=pose_matrix(image.pose.transform or message.pose.transform),
        velocity=np.array([velocity.x, velocity.y, velocity.z]),
        turn_rate=np.array([velocity.about_x, velocity.about_y, velocity.about_z]),
        line_s=image.shutter,
        trigger_s=image.trigger_time,
        done_s=image.readout_done_time,
    )


def _sweeps(message: Any, record: Record, place: FramePlace) -> tuple[Sweep, ...]:
    sweeps = []
    for index, laser in enumerate(message.lasers):
        if laser.name == TOP_LIDAR and laser.first_return.ranges:
            lidar = _top_lidar(message)
            decode = partial(_read_points, record, index, lidar)
            sweeps.append(lidar.sweep(place, world_from_ego=pose_matrix(message.pose.transform), decode=decode))
    return tuple(sweeps)


def _top_lidar(message: Any) -> LidarCalibration:
    lasers = {laser.name: laser for laser in message.context.lasers}
    top = lasers[TOP_LIDAR]
    return LidarCalibration(
        ego_from_lidar=pose_matrix(top.extrinsic.transform),
        inclinations=list(top.beams),
        inclination_range=(top.lowest, top.highest),
    )


def _read_jpeg(record: Record, index: int) -> bytes:
    return record.read_frame().images[index].image


def _read_points(record: Record, index: int, lidar: LidarCalibration) -> np.ndarray:
    """[N,3] metres in the sensor's frame."""
    message = record.read_frame()
    first_return = message.lasers[index].first_return
    image = unpack_matrix(first_return.ranges)
    pixel_poses = unpack_matrix(first_return.poses) if first_return.poses else None
    return lidar.points(image, pixel_poses, pose_matrix(message.pose.transform))
