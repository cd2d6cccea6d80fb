"""Bringing a plain folder's poses into true metres, from whatever coordinate system and units they are written in."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.core.errors import RoadError
from roadvggt.logs import earth
from roadvggt.logs.formats.folder_degrees import find_order, looks_like_degrees, looks_like_metres
from roadvggt.logs.trajectory import PoseTable
from roadvggt.logs.trajectory_header import StatedUnits

_MAX_CLIMB_MISFIT = 0.4
"""Heights in the right unit follow the car's pitch to within this share of the climb. Feet miss by 0.7 or more."""


class MetricPoses(NamedTuple):
    """Poses in metres, and their coordinate system if they are placed on the Earth."""

    table: PoseTable
    crs: str | None


def to_true_metres(table: PoseTable, stated: StatedUnits, crs: str | None, warnings: list[str]) -> MetricPoses:
    """`table` holds only poses, in time order. `crs` is the one that rig.json names.

    A system that is true to scale is kept. Any other gives way to the UTM zone where the drive starts.
    """
    if _is_geographic(crs):
        table = _with_longitude_first(table, stated, is_named=True)
    elif stated.is_degrees or looks_like_degrees(table):
        table = _with_longitude_first(table, stated, is_named=False)
        crs = earth.WGS84
    if crs is None:
        horizontal_m = stated.horizontal_m or 1.0
        unit_m = np.array([horizontal_m, horizontal_m, stated.vertical_m or horizontal_m])
        return MetricPoses(replace(table, positions=table.positions * unit_m), crs=None)

    import pyproj  # only georeferenced logs need it

    if pyproj.CRS(crs).is_geocentric:
        table = _from_geocentric(table, crs)
        crs = earth.WGS84
    metric = _project(table, crs)
    x, y, z = metric.table.positions.T
    heights_m = z * (stated.vertical_m or _height_unit_m(metric.table, crs, warnings))
    return metric._replace(table=replace(metric.table, positions=np.c_[x, y, heights_m]))


def _is_geographic(crs: str | None) -> bool:
    if crs is None:
        return False
    import pyproj

    return pyproj.CRS(crs).is_geographic


def _with_longitude_first(table: PoseTable, stated: StatedUnits, *, is_named: bool) -> PoseTable:
    """`is_named` if rig.json names a system in degrees. Then x is the longitude, unless the drive shows otherwise."""
    if looks_like_metres(table):
        raise RoadError(f"{table.path}: x and y should be degrees, but change too fast. Check `crs` in rig.json.")
    order = "longitude first" if stated.names_latitude else find_order(table)
    if order is None and not is_named:
        raise RoadError(
            f"{table.path}: x and y seem to be degrees, and the car's heading does not show which is the latitude. "
            "Name those columns `lat` and `lon`. The quaternions take the car's axes to east, north and up."
        )
    return replace(table, positions=table.positions[:, [1, 0, 2]]) if order == "latitude first" else table


def _from_geocentric(table: PoseTable, crs: str) -> PoseTable:
    """As longitude, latitude and height, with rotations to east, north and up."""
    positions = earth.convert(table.positions, crs, earth.WGS84_WITH_HEIGHT)
    return _moved(table, positions, earth.compass_from_geocentric(positions[:, :2]))


def _project(table: PoseTable, crs: str) -> MetricPoses:
    """Heights are left as they are."""
    lon_lat = earth.convert(table.positions[:, :2], crs, earth.WGS84)
    start = earth.drive_start(table.times_s, lon_lat)
    if start is None:
        raise RoadError(f"{table.path}: its positions lie outside {crs}. Check their units, and `crs` in rig.json.")
    is_geographic = _is_geographic(crs)
    if not is_geographic and earth.is_true_to_scale(crs, start):
        return MetricPoses(table, crs)

    zone = earth.utm_zone(*start)
    turns = earth.grid_from_compass(lon_lat, zone)
    if not is_geographic:
        turns *= earth.grid_from_compass(lon_lat, crs).inv()
    positions = np.c_[earth.convert(lon_lat, earth.WGS84, zone), table.positions[:, 2]]
    return MetricPoses(_moved(table, positions, turns), zone)


def _moved(table: PoseTable, positions: np.ndarray, turns: Rotation) -> PoseTable:
    """With [N,3] other positions, and its rotations after [N] turns of the world."""
    xyzw = (turns * table.rotations()).as_quat()
    return replace(table, positions=positions, wxyz=np.roll(xyzw, 1, axis=1))


def _height_unit_m(table: PoseTable, crs: str, warnings: list[str]) -> float:
    """Of a table whose x and y are already metres, and were written in `crs`.

    A grid in feet does not say what heights are in, and both are usual. The car's pitch tells, where the road climbs.
    """
    import pyproj

    x_axis, _, *z_axis = pyproj.CRS(crs).axis_info
    if z_axis:
        return z_axis[0].unit_conversion_factor
    if _is_geographic(crs) or x_axis.unit_conversion_factor == 1:
        return 1.0
    for unit_m in (x_axis.unit_conversion_factor, 1.0):
        if _climbs_as_pitched(table, unit_m):
            return unit_m
    warnings.append(
        f"{table.path}: z is taken to be in the unit of x and y ({x_axis.unit_name}). "
        "Head its column `z (m)` or `z (ft)` to say which it is."
    )
    return x_axis.unit_conversion_factor


def _climbs_as_pitched(table: PoseTable, unit_m: float) -> bool:
    """Whether heights in this unit rise and fall as the car's nose does."""
    table = table.take(table.holds_pose())
    table = table.take(~table.strays())
    steps_m = np.linalg.norm(np.diff(table.positions[:, :2], axis=0), axis=1)
    slopes = table.rotations().apply((1, 0, 0))[:, 2]
    pitched_m = np.r_[0, np.cumsum(steps_m * (slopes[1:] + slopes[:-1]) / 2)]
    misfit_m = np.std(table.positions[:, 2] * unit_m - pitched_m)
    return bool(misfit_m < _MAX_CLIMB_MISFIT * np.std(pitched_m))
