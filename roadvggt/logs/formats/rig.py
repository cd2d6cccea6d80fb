"""Reading `rig.json`, which describes a plain folder's sensors. docs/own-rig.md explains each field."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from roadvggt.core.camera import Camera, intrinsic_matrix
from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_text
from roadvggt.core.poses import from_wxyz
from roadvggt.logs.lens import COEFFICIENT_COUNTS, FISHEYE_COEFFICIENT_COUNT, Distortion
from roadvggt.logs.log import RollingShutter
from roadvggt.logs.trajectory import QUATERNION_TOLERANCE

_Pixels = Annotated[int, msgspec.Meta(ge=1, le=20_000)]
"""A picture's side. Depth maps are resized to it, so a slip must not use up the memory."""
_ColumnCount = Annotated[int, msgspec.Meta(ge=3, le=64)]
"""x, y and z, and whatever else the sensor records."""
_Positive = Annotated[float, msgspec.Meta(gt=0)]
_Readout = Annotated[float, msgspec.Meta(ge=0, le=0.2)]
"""Seconds. No sensor is slower, so a larger number is in milliseconds."""
_CHOICES = {"model", "direction", "stamped_line"}
"""The fields that hold one of a few words."""
_READOUT_BEFORE_MIDDLE = {"first": 0.5, "middle": 0.0, "last": -0.5}
"""The share of the readout from each line to the middle one."""


class Mounting(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A sensor's position and rotation in the ego frame."""

    position: tuple[float, float, float]
    wxyz: tuple[float, float, float, float]

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if isinstance(value, float | tuple) and not np.isfinite(value).all():
                raise ValueError(f"{name} holds NaN or infinity, where a number is needed")
        if not abs(np.linalg.norm(self.wxyz) - 1) < QUATERNION_TOLERANCE:
            raise ValueError("wxyz is not a unit quaternion")

    def ego_from_sensor(self) -> np.ndarray:
        """[4,4]."""
        return from_wxyz(self.wxyz, self.position)


class RigShutter(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A rolling shutter."""

    readout_s: _Readout
    direction: Literal["down", "up", "right", "left"] = "down"
    stamped_line: Literal["first", "middle", "last"] = "middle"
    """The line whose time a picture is named by."""


class RigCamera(Mounting):
    """A camera's mounting, intrinsics and lens."""

    width: _Pixels
    height: _Pixels
    fx: _Positive
    fy: _Positive
    cx: float
    cy: float
    model: Literal["pinhole", "fisheye"] = "pinhole"
    distortion: tuple[float, ...] = ()
    depth_unit_m: _Positive = 0.001
    shutter: RigShutter | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        counts = (FISHEYE_COEFFICIENT_COUNT,) if self.model == "fisheye" else COEFFICIENT_COUNTS
        if self.distortion and len(self.distortion) not in counts:
            raise ValueError("distortion is k1 to k4 for a fisheye, else k1, k2, p1, p2 and optionally k3 or k3 to k6")

    def intrinsics(self) -> np.ndarray:
        """[3,3]."""
        return intrinsic_matrix(self.fx, self.fy, self.cx, self.cy)

    def pinhole_at_origin(self) -> Camera:
        """Without its lens or mounting, for points and rays in its own frame."""
        return Camera(np.eye(4), self.intrinsics(), self.width, self.height)

    def lens(self) -> Distortion | None:
        """None for a true pinhole. A fisheye bends lines even when all its coefficients are 0."""
        if self.model == "fisheye":
            return Distortion(self.distortion or (0.0,) * FISHEYE_COEFFICIENT_COUNT, fisheye=True)
        return Distortion(self.distortion) if any(self.distortion) else None

    def rolling_shutter(self) -> RollingShutter | None:
        """None for a global one."""
        if self.shutter is None or not self.shutter.readout_s:
            return None
        return RollingShutter(self.shutter.readout_s, self.shutter.direction)

    def middle_line_delay_s(self) -> float:
        """From the time in a picture's name to that of its middle line."""
        return self.shutter.readout_s * _READOUT_BEFORE_MIDDLE[self.shutter.stamped_line] if self.shutter else 0.0


class RigLidar(Mounting):
    """A LiDAR's mounting, and how many float32 numbers its `.bin` files hold for each point."""

    columns: _ColumnCount = 4


class Rig(msgspec.Struct, forbid_unknown_fields=True):
    """All of a car's sensors by name, and the coordinate system that its trajectory is in."""

    cameras: dict[str, RigCamera]
    lidars: dict[str, RigLidar] = {}
    crs: str | int | None = None
    """A number is an EPSG code."""

    def crs_name(self) -> str | None:
        name = str(self.crs or "").strip()
        return f"EPSG:{name}" if name.isdecimal() else name or None

    def __post_init__(self) -> None:
        if name := self.crs_name():
            _check_crs(name)


def read_rig(path: Path) -> Rig:
    try:
        content = json.loads(read_text(path), object_pairs_hook=_with_lower_case_fields)
        _check_each_sensor(content)
        return msgspec.convert(content, Rig, strict=False)
    except json.JSONDecodeError as error:
        advice = "JSON takes decimal points, straight double quotes, no comments, and no comma before a closing bracket"
        raise RoadError(f"{path}, line {error.lineno}: {error.msg}. {advice}.") from error
    except (ValueError, RecursionError) as error:
        raise RoadError(f"{path}: {error}.") from error


def _check_each_sensor(content: Any) -> None:
    """So that an error names its sensor, which msgspec's own do not."""
    for kind, shape in (("cameras", RigCamera), ("lidars", RigLidar)):
        sensors = content.get(kind) if isinstance(content, dict) else None
        for name, fields in sensors.items() if isinstance(sensors, dict) else ():
            try:
                msgspec.convert(fields, shape, strict=False)
            except msgspec.ValidationError as error:
                raise ValueError(f"in {name!r} of {kind}: {error}") from error


def _check_crs(name: str) -> None:
    import pyproj  # only georeferenced logs need it

    try:
        crs = pyproj.CRS(name)
    except pyproj.exceptions.CRSError:
        raise ValueError(f'{name!r} is not a coordinate system such as "EPSG:32632"') from None
    if not (crs.is_projected or crs.is_geographic or crs.is_geocentric):
        raise ValueError(f"{name} does not give places on the Earth. Leave `crs` out for a frame of your own")


def _with_lower_case_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object whose fields and choices may be in any letter case, and whose nulls count as left out.

    Sensors keep their names, which are also folders' names.
    """
    content = {}
    for name, value in pairs:
        is_sensor = isinstance(value, dict) and "position" in value
        content[name if is_sensor else name.strip().lower()] = value
    if len(content) < len(pairs):
        raise ValueError(f"a name stands twice among {', '.join(name for name, _ in pairs)}")
    for name in _CHOICES & set(content):
        if isinstance(content[name], str):
            content[name] = content[name].strip().lower()
    return {name: value for name, value in content.items() if value is not None}
