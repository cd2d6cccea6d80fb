"""Where the demo car's cameras and LiDAR are mounted, as the `Rig` that its `rig.json` holds."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.core.poses import EGO_FROM_OPENCV
from roadvggt.logs.formats.rig import Rig, RigCamera, RigLidar


class CameraMount(NamedTuple):
    """A camera's place on the roof, and the colour error that gives exposure calibration something to find."""

    x_m: float
    y_m: float
    heading_degrees: float
    rgb_gain: tuple[float, float, float]


MOUNTS = {
    "front": CameraMount(x_m=1.7, y_m=0.0, heading_degrees=0, rgb_gain=(1.0, 1.0, 1.0)),
    "front_left": CameraMount(x_m=1.5, y_m=0.5, heading_degrees=57, rgb_gain=(1.2, 1.16, 1.1)),
    "front_right": CameraMount(x_m=1.5, y_m=-0.5, heading_degrees=-57, rgb_gain=(0.84, 0.86, 0.92)),
    "back": CameraMount(x_m=-0.3, y_m=0.0, heading_degrees=180, rgb_gain=(1.14, 1.15, 1.2)),
    "back_left": CameraMount(x_m=0.6, y_m=0.5, heading_degrees=117, rgb_gain=(0.9, 0.88, 0.84)),
    "back_right": CameraMount(x_m=0.6, y_m=-0.5, heading_degrees=-117, rgb_gain=(1.08, 1.1, 1.04)),
}
CAMERAS = tuple(MOUNTS)
LIDAR = "top"

_CAMERA_HEIGHT_M = 1.6
_CAMERA_PITCH_DEGREES = 7
"""Downwards, so that more than half of each picture is ground."""
_HEIGHT_PER_WIDTH = 9 / 16
_FOCAL_LENGTH_PER_WIDTH = 0.7
"""A view 71 degrees wide, so that six cameras overlap all round."""
_LIDAR_POSITION_M = (0.9, 0.0, 1.9)
_QUATERNION_DIGITS = 9
"""Keeps rounding noise such as 1e-17 out of files that serve as an example."""


def demo_rig(width: int, cameras: tuple[str, ...]) -> Rig:
    """With the LiDAR, and these of `CAMERAS`, whose pictures are `width` pixels wide."""
    lidar = RigLidar(position=_LIDAR_POSITION_M, wxyz=to_wxyz(np.eye(3)))
    return Rig(cameras={name: _rig_camera(MOUNTS[name], width) for name in cameras}, lidars={LIDAR: lidar})


def to_wxyz(rotation: np.ndarray) -> tuple[float, float, float, float]:
    """The quaternion of a [3,3] rotation, rounded for a file."""
    x, y, z, w = Rotation.from_matrix(rotation).as_quat().round(_QUATERNION_DIGITS).tolist()
    return w, x, y, z


def _rig_camera(mount: CameraMount, width: int) -> RigCamera:
    height = int(width * _HEIGHT_PER_WIDTH)
    focal_length = _FOCAL_LENGTH_PER_WIDTH * width
    turn = Rotation.from_euler("ZY", [mount.heading_degrees, _CAMERA_PITCH_DEGREES], degrees=True)
    return RigCamera(
        position=(mount.x_m, mount.y_m, _CAMERA_HEIGHT_M),
        wxyz=to_wxyz(turn.as_matrix() @ EGO_FROM_OPENCV),
        width=width,
        height=height,
        fx=focal_length,
        fy=focal_length,
        cx=(width - 1) / 2,
        cy=(height - 1) / 2,
    )
