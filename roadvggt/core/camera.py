"""The pinhole camera: all projection between points and pixels, outside the compiled kernels."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_HALF_PIXEL = 0.5


def intrinsic_matrix(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    """[3,3] of the focal lengths and the principal point, in pixels."""
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)


def shift_intrinsics(intrinsics: np.ndarray, right_px: float, down_px: float) -> np.ndarray:
    """[3,3] intrinsics under which everything appears so much further right and down."""
    return intrinsics + np.outer([right_px, down_px, 0], [0, 0, 1])


def scale_intrinsics(intrinsics: np.ndarray, across: float, down: float) -> np.ndarray:
    """[3,3] intrinsics of a picture that is resized by these factors."""
    from_corner = shift_intrinsics(intrinsics, _HALF_PIXEL, _HALF_PIXEL)
    return shift_intrinsics(from_corner * [[across], [down], [1]], -_HALF_PIXEL, -_HALF_PIXEL)


class Projection(NamedTuple):
    """Where points appear in a picture. `u` and `v` are NaN for a point that is not ahead of the camera."""

    u: np.ndarray
    """[N] pixels to the right."""
    v: np.ndarray
    """[N] pixels down."""
    depth: np.ndarray
    """[N] metres along the camera's axis."""

    def where(self, keep: np.ndarray) -> "Projection":
        """Of the points that an [N] mask keeps."""
        return Projection(self.u[keep], self.v[keep], self.depth[keep])

    def nearest_pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """[N] rows and [N] columns, to index a picture with."""
        return np.rint(self.v).astype(int), np.rint(self.u).astype(int)


@dataclass(frozen=True, eq=False)
class Camera:
    """A posed pinhole camera with OpenCV's axes (x right, y down, z ahead) and pixel centres at whole numbers.

    Its "world" is the frame that its pose is given in: the log's, a map's local one, or the car's.
    """

    world_from_camera: np.ndarray
    """[4,4]."""
    intrinsics: np.ndarray
    """[3,3]."""
    width: int
    height: int

    @classmethod
    def from_corner_intrinsics(
        cls, world_from_camera: np.ndarray, intrinsics: np.ndarray, width: int, height: int
    ) -> "Camera":
        """From [3,3] intrinsics in the convention of `corner_intrinsics`."""
        return cls(world_from_camera, shift_intrinsics(intrinsics, -_HALF_PIXEL, -_HALF_PIXEL), width, height)

    @property
    def corner_intrinsics(self) -> np.ndarray:
        """[3,3] with the picture's corner at 0 and the first pixel's centre at 0.5, as gsplat and nerfview have it."""
        return shift_intrinsics(self.intrinsics, _HALF_PIXEL, _HALF_PIXEL)

    @property
    def camera_from_world(self) -> np.ndarray:
        """[4,4]."""
        return np.linalg.inv(self.world_from_camera)

    @property
    def pixels_from_world(self) -> np.ndarray:
        """[3,4] takes a point to its u, v and 1, each times its depth."""
        return self.intrinsics @ self.camera_from_world[:3]

    @property
    def eye(self) -> np.ndarray:
        """[3] the camera's position."""
        return self.world_from_camera[:3, 3]

    @property
    def ahead(self) -> np.ndarray:
        """[3] the direction in which it looks."""
        return self.world_from_camera[:3, 2]

    @property
    def fx(self) -> float:
        return float(self.intrinsics[0, 0])

    @property
    def fy(self) -> float:
        return float(self.intrinsics[1, 1])

    @property
    def vertical_fov(self) -> float:
        """The field of view from top to bottom in radians, were the principal point in the middle."""
        return float(2 * np.arctan(self.height / 2 / self.fy))

    def moved(self, motion: np.ndarray) -> "Camera":
        """After a [4,4] motion, or a change of frame."""
        return replace(self, world_from_camera=motion @ self.world_from_camera)

    def resized(self, width: int, height: int) -> "Camera":
        intrinsics = scale_intrinsics(self.intrinsics, width / self.width, height / self.height)
        return Camera(self.world_from_camera, intrinsics, width, height)

    def cropped(self, left: int, top: int, width: int, height: int) -> "Camera":
        return Camera(self.world_from_camera, shift_intrinsics(self.intrinsics, -left, -top), width, height)

    def project(self, points: np.ndarray) -> Projection:
        """Where [N,3] points appear."""
        matrix = self.pixels_from_world
        scaled_u, scaled_v, depth = matrix[:, :3] @ points.T + matrix[:, 3:]
        divisor = np.where(depth > 0, depth, np.nan)
        return Projection(scaled_u / divisor, scaled_v / divisor, depth)

    def contains(self, projection: Projection, margin_px: float | np.ndarray = 0) -> np.ndarray:
        """[N] whether each point lies inside the outermost pixel centres, by more than a margin or [N] of them."""
        inside_across = (projection.u > margin_px) & (projection.u < self.width - 1 - margin_px)
        inside_down = (projection.v > margin_px) & (projection.v < self.height - 1 - margin_px)
        return inside_across & inside_down

    def rays(self, u: ArrayLike, v: ArrayLike) -> np.ndarray:
        """[...,3] from the eye through the pixels at `u` and `v`, which broadcast to [...], to a depth of 1."""
        pixels = np.stack(np.broadcast_arrays(u, v, 1.0), -1)
        return pixels @ (self.world_from_camera[:3, :3] @ np.linalg.inv(self.intrinsics)).T

    def unproject(self, u: np.ndarray, v: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """[N,3] points at [N] pixels and depths."""
        world_from_pixels = self.world_from_camera[:3, :3] @ np.linalg.inv(self.intrinsics)
        offsets = world_from_pixels @ np.stack([u * depth, v * depth, depth])  # [3,N], which is the quick way round
        return (offsets + self.eye[:, None]).T

    def frustum_sides(self) -> np.ndarray:
        """[4,4] planes through the picture's left, right, top and bottom edges.

        A plane's product with a point's x, y, z and 1 is how many metres inside that side the point is.
        """
        across, down, depth = self.corner_intrinsics
        normals = np.array([across, self.width * depth - across, down, self.height * depth - down])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        return normals @ self.camera_from_world[:3]
