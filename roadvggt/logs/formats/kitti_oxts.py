"""KITTI raw's GPS/IMU records (OXTS), as poses in the UTM zone where a drive starts."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_text
from roadvggt.core.poses import nudge, rigid
from roadvggt.logs import earth
from roadvggt.logs.files import parse_numbers
from roadvggt.logs.formats.kitti import FrameTable, numbered_files


class _Record(NamedTuple):
    """The first numbers of an OXTS file, in order. After the first two, they are in metres, radians and seconds."""

    latitude: float
    longitude: float
    altitude: float
    roll: float
    pitch: float
    yaw: float
    velocity_north: float
    velocity_east: float
    velocity_forward: float
    velocity_left: float
    velocity_up: float
    acceleration_x: float
    acceleration_y: float
    acceleration_z: float
    acceleration_forward: float
    acceleration_left: float
    acceleration_up: float
    turn_rate_x: float
    turn_rate_y: float
    turn_rate_z: float

    def holds_position(self) -> bool:
        is_finite = bool(np.isfinite(self).all())
        return is_finite and abs(self.latitude) <= earth.MAX_LATITUDE and abs(self.longitude) <= earth.MAX_LONGITUDE


@dataclass(frozen=True, eq=False, kw_only=True)
class Fix:
    """The GPS/IMU's pose at one time, with the velocities that carry it to each sensor's own time."""

    time_s: float
    world_from_imu: np.ndarray
    """[4,4]."""
    velocity: np.ndarray
    """[3] m/s in the IMU's axes."""
    turn_rate: np.ndarray
    """[3] rad/s about them."""

    def world_from_imu_at(self, time_s: float) -> np.ndarray:
        """[4,4] a moment earlier or later."""
        elapsed_s = time_s - self.time_s
        return self.world_from_imu @ nudge(self.velocity * elapsed_s, self.turn_rate * elapsed_s)


class Track(NamedTuple):
    """A drive's fixes by frame number, and the coordinate system that they are in, which is None if there are none."""

    fixes: dict[int, Fix]
    crs: str | None


def read_track(folder: Path, warnings: list[str]) -> Track:
    """From a drive's `oxts` folder. A record that cannot be used is left out, with a warning."""
    times = FrameTable.read(folder / "timestamps.txt")
    records = {}
    times_s = {}
    for number, path in numbered_files(folder / "data", (".txt",)).items():
        try:
            record = _Record(*parse_numbers(read_text(path), len(_Record._fields), str(path)))
            if not record.holds_position():
                raise RoadError(f"{path}: holds no position.")
            times_s[number] = times.get(number, parse_timestamp)
            records[number] = record
        except RoadError as error:
            warnings.append(str(error))

    lon_lat = np.array([(record.longitude, record.latitude) for record in records.values()]).reshape(-1, 2)
    start = earth.drive_start(np.array(list(times_s.values())), lon_lat)
    if start is None:
        return Track({}, None)
    crs = earth.utm_zone(*start)
    places = earth.convert(lon_lat, earth.WGS84, crs)
    turns = earth.grid_from_compass(lon_lat, crs)
    fixes = {
        number: _fix(record, times_s[number], places[row], turns[row])
        for row, (number, record) in enumerate(records.items())
    }
    return Track(fixes, crs)


def parse_timestamp(text: str, where: str) -> float:
    """Seconds since 1970, from a row of any `timestamps.txt`."""
    try:
        return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise RoadError(f"{where}: {text!r} is not a time such as 2011-09-26 13:10:51.168593664.") from None


def _fix(record: _Record, time_s: float, place: np.ndarray, grid_from_compass: Rotation) -> Fix:
    """At a [2] place in a grid. The record's yaw is measured from true east, which is not the grid's."""
    compass_from_imu = Rotation.from_euler("xyz", [record.roll, record.pitch, record.yaw])
    east, north = place
    return Fix(
        time_s=time_s,
        world_from_imu=rigid((grid_from_compass * compass_from_imu).as_matrix(), (east, north, record.altitude)),
        velocity=compass_from_imu.inv().apply([record.velocity_east, record.velocity_north, record.velocity_up]),
        turn_rate=np.array([record.turn_rate_x, record.turn_rate_y, record.turn_rate_z]),
    )
