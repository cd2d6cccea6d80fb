"""KITTI raw's GPS/IMU records (OXTS), as poses in the UTM zone where a drive starts."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_text
from roadvggt.core.poses import nudge, rigid
from roadvggt.logs.files import parse_numbers
from roadvggt.logs.formats.kitti import FrameTable, numbered_files

if TYPE_CHECKING:
    import pyproj

_MAX_LATITUDE = 84
"""Degrees. UTM ends here."""
_MAX_LONGITUDE = 180
_ZONE_DEGREES = 6
_ZONES = 60
_FIRST_NORTHERN_EPSG = 32601
_FIRST_SOUTHERN_EPSG = 32701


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
        return is_finite and abs(self.latitude) <= _MAX_LATITUDE and abs(self.longitude) <= _MAX_LONGITUDE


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
    import pyproj  # only georeferenced logs need it

    times = FrameTable.read(folder / "timestamps.txt")
    fixes = {}
    crs = None
    for number, path in numbered_files(folder / "data", (".txt",)).items():
        try:
            record = _Record(*parse_numbers(read_text(path), len(_Record._fields), str(path)))
            time_s = times.get(number, parse_timestamp)
            if time_s is None or not record.holds_position():
                raise RoadError(f"{path}: holds no position, or has no timestamp.")
        except RoadError as error:
            warnings.append(str(error))
            continue
        if crs is None:
            crs = _utm_zone(record.latitude, record.longitude)
            projection = pyproj.Proj(crs)
        fixes[number] = _project_record(record, time_s, projection)
    return Track(fixes, crs)


def parse_timestamp(text: str, where: str) -> float:
    """Seconds since 1970, from a row of any `timestamps.txt`."""
    try:
        return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise RoadError(f"{where}: {text!r} is not a time such as 2011-09-26 13:10:51.168593664.") from None


def _utm_zone(latitude: float, longitude: float) -> str:
    first_code = _FIRST_NORTHERN_EPSG if latitude >= 0 else _FIRST_SOUTHERN_EPSG
    zone_index = int((longitude + _MAX_LONGITUDE) // _ZONE_DEGREES) % _ZONES
    return f"EPSG:{first_code + zone_index}"


def _project_record(record: _Record, time_s: float, projection: "pyproj.Proj") -> Fix:
    compass_from_imu = Rotation.from_euler("xyz", [record.roll, record.pitch, record.yaw])
    # Yaw is measured from true east, which is not the grid's east away from the zone's central meridian.
    convergence = projection.get_factors(record.longitude, record.latitude).meridian_convergence
    grid_from_compass = Rotation.from_euler("z", convergence, degrees=True)
    east, north = projection(record.longitude, record.latitude)
    return Fix(
        time_s=time_s,
        world_from_imu=rigid((grid_from_compass * compass_from_imu).as_matrix(), (east, north, record.altitude)),
        velocity=compass_from_imu.inv().apply([record.velocity_east, record.velocity_north, record.velocity_up]),
        turn_rate=np.array([record.turn_rate_x, record.turn_rate_y, record.turn_rate_z]),
    )
