"""Camera paths for flythroughs, and their files."""

from pathlib import Path

import msgspec
import numpy as np
from scipy.interpolate import PchipInterpolator

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_json
from roadvggt.core.poses import Origin, rigid
from roadvggt.maps.viewpoints import Viewpoint, driver

FORMAT_VERSION = 1
MAX_SECONDS = 3600.0
"""A longer path is taken for a mistake in its times."""
_MAX_OFFSET_M = 1000
"""A larger lane shift or height is taken for a mistake in its unit."""
_MIN_FRAME_GAP_S = 0.01
"""Keyframes need rising times, even where a log's frames share one."""
_MAX_FRAME_GAP_S = 2
"""A break in the recording is cut to this."""
_STILL_S = 1
"""How long the only frame of a drive is shown."""

_Point = tuple[float, float, float]


class Keyframe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where the camera is and what it looks at, at one time, in the map's world."""

    time_s: float
    eye: _Point
    target: _Point

    @classmethod
    def of(cls, time_s: float, viewpoint: Viewpoint) -> "Keyframe":
        return cls(float(time_s), tuple(viewpoint.eye.tolist()), tuple(viewpoint.target.tolist()))


class _PathFile(msgspec.Struct):
    format_version: int
    keyframes: list[Keyframe]
    generator: str = ""


class CameraPath:
    """A camera's flight. It passes smoothly through its keyframes, without overshooting them."""

    def __init__(self, keyframes: list[Keyframe]) -> None:
        times = np.array([keyframe.time_s for keyframe in keyframes])
        is_rising = (np.diff(times) > 0).all()
        if len(times) < 2 or not is_rising or times[-1] - times[0] > MAX_SECONDS:
            raise RoadError(f"A camera path needs two keyframes or more, at rising times within {MAX_SECONDS:g} s.")
        places = np.array([(keyframe.eye, keyframe.target) for keyframe in keyframes])  # [keyframes,2,3]
        if not np.isfinite(places).all() or any(np.array_equal(eye, target) for eye, target in places):
            raise RoadError("Each keyframe needs an eye and a target at two different places.")
        self.keyframes = keyframes
        self.seconds = float(times[-1] - times[0])
        self._curve = PchipInterpolator(times - times[0], places)

    def at(self, seconds: float, origin: Origin = (0, 0, 0)) -> Viewpoint:
        """The view so long after the start, relative to `origin`. After the end it stays at the last keyframe."""
        eye, target = self._curve(min(seconds, self.seconds)) - origin
        return Viewpoint(eye, target)

    @classmethod
    def of_drive(
        cls, poses: np.ndarray, times_s: list[float], lane_shift: float = 0, height: float = 0
    ) -> "CameraPath":
        """A drive of [N,4,4] world_from_ego from the driver's seat, moved to the left and up by so many metres."""
        if not max(abs(lane_shift), abs(height)) < _MAX_OFFSET_M:
            raise RoadError(f"The lane shift and the height are in metres, under {_MAX_OFFSET_M}.")
        gaps_s = np.clip(np.diff(times_s), _MIN_FRAME_GAP_S, _MAX_FRAME_GAP_S)
        path_times_s = np.r_[0, np.cumsum(gaps_s)]
        ego_from_shifted = rigid(None, (0, lane_shift, 0))
        views = [driver(world_from_ego @ ego_from_shifted, height) for world_from_ego in poses]
        keyframes = [Keyframe.of(time_s, view) for time_s, view in zip(path_times_s, views, strict=True)]
        if len(keyframes) == 1:
            keyframes.append(Keyframe.of(_STILL_S, views[0]))
        return cls(keyframes)

    def encode(self, generator: str) -> bytes:
        """The JSON that `load` reads. `generator` names the program that wrote it."""
        content = _PathFile(FORMAT_VERSION, self.keyframes, generator)
        return msgspec.json.format(msgspec.json.encode(content))

    @classmethod
    def load(cls, path: str | Path) -> "CameraPath":
        version = read_json(Path(path), dict[str, object]).get("format_version")
        if version != FORMAT_VERSION:
            raise RoadError(f"{path}: is not a camera path of format version {FORMAT_VERSION}; it has {version}.")
        return cls(read_json(Path(path), _PathFile).keyframes)
