"""The demo car's simulated cameras and LiDAR."""

import cv2
import numpy as np

from roadvggt.core.camera import Camera
from roadvggt.demo.props import RayImage
from roadvggt.demo.scene import Scene

_LIDAR_INCLINATIONS = np.radians(np.linspace(5, -28, 40))
"""[40] of its beams, from the highest down."""
_LIDAR_AZIMUTHS = np.linspace(0, 2 * np.pi, 900, endpoint=False)
"""[900] at which each beam fires."""
_LIDAR_REACH_M = 60
_LIDAR_NOISE_M = 0.012
"""The standard deviation of a range."""


class SimulatedCamera:
    """A pinhole camera with vignetting, which photographs a `Scene`."""

    def __init__(self, camera: Camera) -> None:
        """`camera` is in its own frame. Its rays are worked out once, and turned for each picture."""
        rays = camera.rays(np.arange(camera.width), np.arange(camera.height)[:, None])
        unit_rays = rays / np.linalg.norm(rays, axis=-1, keepdims=True)
        self._rays = np.ascontiguousarray(np.moveaxis(unit_rays, -1, 0), np.float32)  # [3,H,W], a plane for each axis
        off_axis_cosine = self._rays[2]
        self._vignette = cv2.merge([off_axis_cosine] * 3)

    def photograph(self, scene: Scene, world_from_camera: np.ndarray, rgb_gain: np.ndarray) -> RayImage:
        """From this [4,4] pose, with a [3] gain for exposure and white balance."""
        world_rays = np.tensordot(world_from_camera[:3, :3].astype(np.float32), self._rays, 1)
        image = scene.cast(world_from_camera[:3, 3], world_rays)
        pixel_gains = cv2.transform(self._vignette, np.diag(rgb_gain))
        return image._replace(colors=cv2.multiply(image.colors, pixel_gains, dtype=cv2.CV_8U))


def scan_lidar(scene: Scene, world_from_lidar: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[N,4] float32 x, y, z and intensity, of one sweep from this [4,4] pose."""
    azimuth, inclination = np.meshgrid(_LIDAR_AZIMUTHS, _LIDAR_INCLINATIONS)
    level = np.cos(inclination)
    rays = np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(inclination)])
    world_rays = np.tensordot(world_from_lidar[:3, :3], rays, 1).astype(np.float32)
    image = scene.cast(world_from_lidar[:3, 3], world_rays)

    is_return = image.distances < _LIDAR_REACH_M
    ranges_m = image.distances[is_return] + rng.normal(0, _LIDAR_NOISE_M, is_return.sum())
    points = rays[:, is_return] * ranges_m
    intensities = image.colors[is_return].mean(1) / 255
    return np.c_[points.T, intensities].astype("<f4")
