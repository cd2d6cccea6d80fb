"""Camera paths for flythroughs, and their files."""

from pathlib import Path

import msgspec
import numpy as np
from scipy.interpolate import PchipInterpolator

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_json
from roadvggt.core.poses import rigid
from roadvggt.maps.viewpoints import Viewpoint, driver

FORMAT_VERSION = 1
MAX_SECONDS = 3600.0
_Point = tuple[float, float, float]


class Keyframe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """In the map's world."""

    time_s: float
    eye: _Point
    target: _Point

    @classmethod
    def of(cls, time_s: float, viewpoint: Viewpoint) -> "Keyframe":
        return cls(float(time_s), *(tuple(point.tolist()) for point in viewpoint))


class _File(msgspec.Struct):
    format_version: int
    keyframes: list[Keyframe]
    generator: str = ""


class CameraPath:
    """Smooth through its keyframes, without overshooting them."""

    def __init__(self, keyframes: list[Keyframe]) -> None:
        times = np.array([keyframe.time_s for keyframe in keyframes])
        if len(times) < 2 or not (np.diff(times) > 0).all() or times[-1] - times[0] > MAX_SECONDS:
            raise RoadError(f"A camera path needs two keyframes or more, at rising times within {MAX_SECONDS:g} s.")
        places = np.array([(keyframe.eye, keyframe.target) for keyframe in keyframes])
        if not np.isfinite(places).all() or not (places[:, 0] != places[:, 1]).any(1).all():
            raise RoadError("Each keyframe needs an eye and a target at two different places.")
        self.keyframes, self.seconds = keyframes, float(times[-1] - times[0])
        self._curve = PchipInterpolator(times - times[0], places)

    def at(self, seconds: float, origin: tuple[float, float, float] = (0, 0, 0)) -> Viewpoint:
        return Viewpoint(*(self._curve(min(seconds, self.seconds)) - origin))

    @classmethod
    def of_drive(
        cls, poses: np.ndarray, times_s: list[float], lane_shift: float = 0, height: float = 0
    ) -> "CameraPath":
        """The recorded drive from the driver's seat, moved to the left and up by so many metres."""
        if not max(abs(lane_shift), abs(height)) < 1000:
            raise RoadError("The lane shift and the height are in metres, under 1000.")
        times = np.r_[0, np.cumsum(np.clip(np.diff(times_s), 0.01, 2))]  # a break in the recording is cut short
        views = [driver(pose @ rigid(None, (0, lane_shift, 0)), height) for pose in poses]
        keyframes = [Keyframe.of(time, view) for time, view in zip(times, views, strict=True)]
        return cls(keyframes if len(keyframes) > 1 else [*keyframes, Keyframe.of(1, views[0])])

    def encoded(self, generator: str) -> bytes:
        return msgspec.json.format(msgspec.json.encode(_File(FORMAT_VERSION, self.keyframes, generator)))

    @classmethod
    def load(cls, path: str | Path) -> "CameraPath":
        if (version := read_json(Path(path), dict[str, object]).get("format_version")) != FORMAT_VERSION:
            raise RoadError(f"{path}: is not a camera path of format version {FORMAT_VERSION}; it has {version}.")
        return cls(read_json(Path(path), _File).keyframes)
