"""The camera that renders are made from."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Camera:
    """OpenCV axes. As in gsplat, and unlike a log's cameras, the first pixel's centre is at (0.5, 0.5)."""

    world_from_camera: np.ndarray
    intrinsics: np.ndarray
    width: int
    height: int

    @classmethod
    def of_photo(cls, world_from_camera: np.ndarray, intrinsics: np.ndarray, size: tuple[int, int]) -> "Camera":
        """The camera whose render lines up with a log's picture."""
        return cls(world_from_camera, intrinsics + np.outer([0.5, 0.5, 0], [0, 0, 1]), *size)

    def resized(self, width: int, height: int) -> "Camera":
        return Camera(
            self.world_from_camera, self.intrinsics * [[width / self.width], [height / self.height], [1]], width, height
        )

    @property
    def camera_from_world(self) -> np.ndarray:
        return np.linalg.inv(self.world_from_camera)

    def unproject(self, mask: np.ndarray, depth: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        """[N,3] world points of the masked pixels, from a rasteriser's depth and alpha."""
        (rows, columns), z = np.nonzero(mask), depth[mask] / alpha[mask]
        to_world = self.world_from_camera[:3, :3] @ np.linalg.inv(self.intrinsics)
        return (to_world @ np.stack([(columns + 0.5) * z, (rows + 0.5) * z, z]) + self.world_from_camera[:3, 3:]).T
