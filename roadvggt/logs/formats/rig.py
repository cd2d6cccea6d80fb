"""`rig.json`: a plain folder's sensors."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_text
from roadvggt.core.poses import from_wxyz
from roadvggt.logs.lens import Distortion

_Pixels = Annotated[int, msgspec.Meta(ge=1, le=20_000)]


class Mounting(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    position: tuple[float, float, float]
    wxyz: tuple[float, float, float, float]

    def __post_init__(self) -> None:
        if not abs(np.linalg.norm(self.wxyz) - 1) < 0.1:
            raise ValueError("wxyz is not a unit quaternion")

    def ego_from_sensor(self) -> np.ndarray:
        return from_wxyz(self.wxyz, self.position)


class RigCamera(Mounting):
    width: _Pixels
    height: _Pixels
    fx: float
    fy: float
    cx: float
    cy: float
    model: Literal["pinhole", "fisheye"] = "pinhole"
    distortion: tuple[float, ...] = ()
    depth_unit_m: float = 0.001

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.distortion) not in ((0, 4) if self.model == "fisheye" else (0, 4, 5, 8)):
            raise ValueError("distortion is k1 to k4 for a fisheye, else k1, k2, p1, p2 and optionally k3 or k3 to k6")

    def intrinsics(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def lens(self) -> Distortion | None:
        fisheye = self.model == "fisheye"
        return Distortion(self.distortion or (0.0,) * 4, fisheye) if fisheye or any(self.distortion) else None


class RigLidar(Mounting):
    columns: Annotated[int, msgspec.Meta(ge=3, le=64)] = 4


class Rig(msgspec.Struct, forbid_unknown_fields=True):
    cameras: dict[str, RigCamera]
    lidars: dict[str, RigLidar] = {}
    crs: str | None = None

    def __post_init__(self) -> None:
        if self.crs is not None:
            import pyproj

            try:
                crs = pyproj.CRS(self.crs)
            except pyproj.exceptions.CRSError:
                raise ValueError(f'{self.crs!r} is not a coordinate system such as "EPSG:32632"') from None
            if not crs.is_projected or crs.axis_info[0].unit_name != "metre":
                raise ValueError(f"{self.crs} is not a projected coordinate system in metres")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Fields in any letter case. Sensors, which are the objects that have a position, keep their names as written."""
    content = {
        name if isinstance(value, dict) and "position" in value else name.strip().lower(): value
        for name, value in pairs
    }
    if len(content) < len(pairs):
        raise ValueError(f"a name stands twice among {', '.join(name for name, _ in pairs)}")
    return content


def read_rig(path: Path) -> Rig:
    try:
        return msgspec.convert(json.loads(read_text(path), object_pairs_hook=_object), Rig, strict=False)
    except json.JSONDecodeError as error:
        advice = "JSON takes decimal points, straight double quotes, and no comma before a closing bracket"
        raise RoadError(f"{path}, line {error.lineno}: {error.msg}. {advice}.") from error
    except (ValueError, RecursionError) as error:
        raise RoadError(f"{path}: {error}.") from error
