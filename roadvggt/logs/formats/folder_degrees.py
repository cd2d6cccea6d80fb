"""Telling whether a trajectory's x and y are degrees, and which of them is the latitude."""

from typing import Literal, NamedTuple

import numpy as np

from roadvggt.logs.earth import MAX_LATITUDE, MAX_LONGITUDE
from roadvggt.logs.trajectory import PoseTable

Order = Literal["longitude first", "latitude first"]

_DEGREE_M = 111_200
"""Of latitude, near enough to judge a speed or a heading."""
_STEP_S = 0.5
"""Rows are compared this far apart, so that their steps are more than noise."""
_MIN_SPEED_M_S = 0.5
_MAX_SPEED_M_S = 100.0
"""As metres, degrees that give such speeds would be under a millimetre a second."""
_MIN_SMOOTH_COSINE = 0.8
"""A car's steps follow one another within 37 degrees. The jitter of a parked one does not."""
_LOCAL_ORIGIN_DEGREES = 1.0
"""A track this near 0, 0 is in a frame of its own: on the Earth, it would be far out at sea."""
_MAX_HEADING_ERROR = np.radians(20)
_CLEARLY_WORSE_ERROR = np.radians(5)
"""An order is ruled out if the car's way strays from its heading by this more than in the other, and twice as much."""


class _Steps(NamedTuple):
    """From row to row of a trajectory, in its x and y."""

    places: np.ndarray
    """[N,2] where each ends."""
    changes: np.ndarray
    """[N,2]."""
    ahead: np.ndarray
    """[N,2] the way that the car faces meanwhile."""

    def is_a_drive(self) -> bool:
        if len(self.changes) < 2:
            return False
        return bool(np.median(_cosines(self.changes[:-1], self.changes[1:])) > _MIN_SMOOTH_COSINE)


def looks_like_degrees(table: PoseTable) -> bool:
    """Whether a table of poses in time order is a drive in degrees, and none in metres."""
    in_degrees = _driven_steps(table, _DEGREE_M)
    if not in_degrees.is_a_drive() or _driven_steps(table, 1.0).is_a_drive():
        return False
    shorter, longer = np.sort(np.abs(np.median(in_degrees.places, axis=0)))
    return bool(_LOCAL_ORIGIN_DEGREES < longer <= MAX_LONGITUDE and shorter <= MAX_LATITUDE)


def looks_like_metres(table: PoseTable) -> bool:
    """Whether a table of poses in time order is a drive in metres, and none in degrees."""
    return _driven_steps(table, 1.0).is_a_drive() and not _driven_steps(table, _DEGREE_M).is_a_drive()


def find_order(table: PoseTable) -> Order | None:
    """The one in which the car goes the way that it faces, or None if both would do or neither."""
    steps = _driven_steps(table, _DEGREE_M)
    x, y = np.abs(np.median(steps.places if len(steps.places) else table.positions[:, :2], axis=0))
    if max(x, y) > MAX_LATITUDE:
        return "longitude first" if x > y else "latitude first"
    if not len(steps.places):
        return None

    as_written = _heading_error(steps.changes, steps.ahead, latitude=y)
    swapped = _heading_error(steps.changes[:, ::-1], steps.ahead, latitude=x)
    better, worse = sorted([as_written, swapped])
    if not (better < _MAX_HEADING_ERROR and worse > max(2 * better, better + _CLEARLY_WORSE_ERROR)):
        return None
    return "longitude first" if as_written < swapped else "latitude first"


def _driven_steps(table: PoseTable, unit_m: float) -> _Steps:
    """Those at a car's speed, if x and y are in this unit. That leaves out stops, and jumps to and from wrong fixes."""
    _, rows = np.unique(table.times_s // _STEP_S, return_index=True)
    table = table.take(rows)
    places = table.positions[:, :2]
    changes = np.diff(places, axis=0)
    ahead = table.rotations().apply((1, 0, 0))[:, :2]
    speeds_m_s = unit_m * np.linalg.norm(changes, axis=1) / np.diff(table.times_s)
    is_driven = (speeds_m_s > _MIN_SPEED_M_S) & (speeds_m_s < _MAX_SPEED_M_S)
    return _Steps(places[1:][is_driven], changes[is_driven], (ahead[1:] + ahead[:-1])[is_driven])


def _heading_error(lon_lat_changes: np.ndarray, ahead: np.ndarray, latitude: float) -> float:
    """The usual angle between [N,2] steps in degrees and the [N,2] directions east and north that the car faces."""
    east_and_north = lon_lat_changes * (np.cos(np.radians(latitude)), 1)
    return float(np.median(np.arccos(_cosines(east_and_north, ahead))))


def _cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[N] of the angles between two sets of [N,2] vectors."""
    return np.cos(np.arctan2(first[:, 1], first[:, 0]) - np.arctan2(second[:, 1], second[:, 0]))
