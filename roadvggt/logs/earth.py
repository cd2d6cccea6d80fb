"""Placing poses on the Earth, in a coordinate system whose metres are true. pyproj is imported on first use."""

import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.logs.reach import Track

WGS84 = "EPSG:4326"
"""Here every system has its longitude or easting first, whatever order its definition gives."""
WGS84_WITH_HEIGHT = "EPSG:4979"
MAX_LONGITUDE = 180
MAX_LATITUDE = 90

_GEOCENTRIC = "EPSG:4978"
_ZONE_DEGREES = 6
_ZONES = 60
_FIRST_NORTHERN_EPSG = 32601
_FIRST_SOUTHERN_EPSG = 32701
_MAX_SCALE_ERROR = 0.003
"""1 cm in a lane's width. UTM and the national grids stay within it in their own areas, and Web Mercator nowhere."""
_SMALL_STEP = 1e-5
"""A step in degrees, of about a metre, over which any projection is linear."""


def convert(points: np.ndarray, from_crs: str, to_crs: str) -> np.ndarray:
    """[N,2] or [N,3] points in another system. One that either system cannot hold becomes infinite."""
    import pyproj

    transformer = pyproj.Transformer.from_crs(from_crs, to_crs, always_xy=True)
    return np.column_stack(transformer.transform(*points.T.tolist()))


def drive_start(times_s: np.ndarray, lon_lat: np.ndarray) -> np.ndarray | None:
    """[2] the first of [N,2] longitudes and latitudes that is a part of the drive. None if none is on the Earth."""
    geocentric = convert(np.c_[lon_lat, np.zeros(len(lon_lat))], WGS84_WITH_HEIGHT, _GEOCENTRIC)
    rows = np.flatnonzero(np.isfinite(geocentric).all(1))
    if not len(rows):
        return None
    is_stray = Track(times_s[rows], geocentric[rows]).strays()
    return lon_lat[rows[~is_stray][0]]


def utm_zone(longitude: float, latitude: float) -> str:
    first_code = _FIRST_NORTHERN_EPSG if latitude >= 0 else _FIRST_SOUTHERN_EPSG
    zone_index = int((longitude + MAX_LONGITUDE) // _ZONE_DEGREES) % _ZONES
    return f"EPSG:{first_code + zone_index}"


def is_true_to_scale(crs: str, lon_lat: np.ndarray) -> bool:
    """Whether a projected system's unit is a metre on the ground, in every direction, at a [2] place."""
    import pyproj

    longitude, latitude = lon_lat
    azimuths_degrees = [90, 0]
    east_and_north = [pyproj.Geod(ellps="WGS84").fwd(longitude, latitude, way, 1.0)[:2] for way in azimuths_degrees]
    here, *a_metre_away = convert(np.array([lon_lat, *east_and_north]), WGS84, crs)
    scales = np.linalg.svd(np.array(a_metre_away) - here, compute_uv=False)
    return bool((np.abs(scales - 1) < _MAX_SCALE_ERROR).all())


def grid_from_compass(lon_lat: np.ndarray, crs: str) -> Rotation:
    """[N] turns from east, north and up to a system's own axes, at [N,2] places. There is none where it has no axes.

    A grid's north is true north only along its central meridian.
    """
    further_north = lon_lat + np.array([0, _SMALL_STEP])
    with np.errstate(invalid="ignore"):
        x, y = (convert(further_north, WGS84, crs) - convert(lon_lat, WGS84, crs)).T
    yaws = np.nan_to_num(np.arctan2(-x, y))
    return Rotation.from_rotvec(np.outer(yaws, (0, 0, 1)))


def compass_from_geocentric(lon_lat: np.ndarray) -> Rotation:
    """[N] turns from the Earth's own axes to east, north and up, at [N,2] places."""
    longitude, latitude = np.nan_to_num(lon_lat, posinf=0, neginf=0).T
    return Rotation.from_euler("ZX", np.c_[90 + longitude, 90 - latitude], degrees=True).inv()
