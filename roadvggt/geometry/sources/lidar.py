"""The ground as a LiDAR or a depth camera measures it."""

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.findings import Finding
from roadvggt.geometry.returns import NO_POINTS, REACH_M, Returns, split_returns
from roadvggt.geometry.sources.protocol import GroundSource, Shot
from roadvggt.logs.log import Frame, travel_m
from roadvggt.runtime.memo import shared_cache
from roadvggt.runtime.progress import Report

_OWN_CAR_M = 2.6
"""Returns this near the sensor may be from the car itself."""
_MAX_GAP_M = 12.0
"""A sweep that was taken this far along the drive still covers the ground that a frame's cameras see well."""
_FRAMES_KEPT = 96
"""More than one stretch of ground is fitted to, so that no sweep is read twice for it."""


class LidarReturns:
    """Each frame's measured returns, read when they are asked for. A sweep that cannot be read is left out."""

    def __init__(self, frames: list[Frame], report: Report) -> None:
        self._frames = frames
        self._report = report
        self.broken_sweeps: set[str] = set()
        """The ids of those that were left out so far."""
        self.of_frame = shared_cache(self._read, _FRAMES_KEPT)
        """Gives a frame's `Returns` by its index."""

    def _read(self, frame_index: int) -> Returns:
        frame = self._frames[frame_index]
        clouds = [NO_POINTS]
        for sweep in frame.sweeps:
            try:
                points, sensor_position = frame.ego_points(sweep)
            except RoadError as error:
                self.broken_sweeps.add(sweep.id)
                self._report.warn(Finding(str(error), "It is left out."))
                continue
            x, y, _ = points.T
            sensor_x, sensor_y, _ = sensor_position.astype(np.float32)
            from_sensor_m = np.hypot(x - sensor_x, y - sensor_y)
            from_car_m = np.hypot(x, y)
            clouds.append(points[(from_sensor_m > _OWN_CAR_M) & (from_car_m < REACH_M)])
        return split_returns(np.concatenate(clouds))


class LidarGround:
    """A `GroundSource` of measured returns. A frame with none near it takes another source's."""

    def __init__(self, frames: list[Frame], lidar: LidarReturns, otherwise: GroundSource) -> None:
        self._frames = frames
        self._travel_m = travel_m(frames)
        self._lidar = lidar
        self._otherwise = otherwise

    @property
    def needs_pictures(self) -> bool:
        return self._otherwise.needs_pictures

    def observe(self, shots: list[Shot]) -> list[Shot]:
        return self._otherwise.observe(shots)

    def returns(self, frame_index: int) -> Returns:
        own = self._lidar.of_frame(frame_index)
        if len(own.ground) or self._is_covered(frame_index):
            return own
        return self._otherwise.returns(frame_index)

    def report(self) -> None:
        self._otherwise.report()

    def _is_covered(self, frame_index: int) -> bool:
        """Whether a frame near this one measured the ground."""
        apart_m = np.abs(self._travel_m - self._travel_m[frame_index])
        neighbours = np.flatnonzero(apart_m < _MAX_GAP_M).tolist()
        return any(self._frames[index].sweeps and len(self._lidar.of_frame(index).ground) for index in neighbours)
