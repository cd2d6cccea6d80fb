"""A curved, sloping street whose shape is known exactly."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from roadvggt.core.poses import nudge, rigid, transform
from roadvggt.demo.paving import HALF_WIDTH_M, ROAD_M, Paving, draw_paving, texels

KERB_HEIGHT_M = 0.14
_CROWN_M = 0.07
_MAX_PAVING_M = 580.0  # OpenCV reads textures of under 32,768 texels


@dataclass(frozen=True)
class Street:
    """An arc that turns left, on a plane that rises along its first heading.

    One that is longer than its circle is driven round again.
    """

    length_m: float = 48.0
    radius_m: float = 110.0
    slope: float = 0.04
    start: tuple[float, float, float] = (0.0, 0.0, 0.0)
    heading: float = 0.35
    built_up: bool = True
    """Lined with houses and trees, and with open land beyond. Otherwise it is a bare deck, such as a bridge."""
    seed: int = 0

    @cached_property
    def paving(self) -> Paving:
        return draw_paving(min(self.length_m, self._period_m), self.seed)

    @cached_property
    def _period_m(self) -> float:
        """The paving repeats a whole number of times round the circle."""
        circle = 2 * math.pi * self.radius_m
        return circle / math.ceil(circle / _MAX_PAVING_M)

    @cached_property
    def world_from_street(self) -> np.ndarray:
        return nudge(self.start, (0, 0, self.heading))

    def _along(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        along, middle = self.radius_m * np.arctan2(x, self.radius_m - y), min(self.length_m, self._period_m) / 2
        return along - self._period_m * np.rint((along - middle) / self._period_m)

    def _across(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        y = self.radius_m - y
        return self.radius_m - np.sqrt(x * x + y * y)

    def coordinates(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`along` the paving and `across` it, of [N,3] world points."""
        x, y, _ = transform(np.linalg.inv(self.world_from_street), points).T
        return self._along(x, y), self._across(x, y)

    def point(self, along: np.ndarray, across: np.ndarray) -> np.ndarray:
        """[N,3]: the true ground in the world."""
        angle, radius = along / self.radius_m, self.radius_m - across
        x, y = radius * np.sin(angle), self.radius_m - radius * np.cos(angle)
        return transform(self.world_from_street, np.stack([x, y, self._height(x, across)], 1))

    def _height(self, x: np.ndarray, across: np.ndarray) -> np.ndarray:
        return self.slope * x + np.where(np.abs(across) < ROAD_M, _crown(across), KERB_HEIGHT_M)

    def truth(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The true height, class and colour under [N,3] world points."""
        along, across = self.coordinates(points)
        columns, rows = np.rint(texels(along, across)).astype(int)
        at = rows.clip(0, self.paving.labels.shape[0] - 1), columns.clip(0, self.paving.labels.shape[1] - 1)
        x = transform(np.linalg.inv(self.world_from_street), points)[:, 0]
        return self.start[2] + self._height(x, across), self.paving.labels[at], self.paving.colors[at]

    def pose(self, along: float, across: float) -> np.ndarray:
        """Of something that stands on the ground and faces along the street."""
        here, ahead, left = self.point(along + np.array([0, 0.01, 0]), across + np.array([0, 0, 0.01]))
        x, z = ahead - here, np.cross(ahead - here, left - here)
        axes = np.stack([x, np.cross(z, x), z], 1)
        return rigid(axes / np.linalg.norm(axes, axis=0), here)

    def hit(self, eye: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For [3,...] unit rays: distance to the ground (inf for a miss), along, across, and if on a kerb's face."""
        street_from_world = np.linalg.inv(self.world_from_street)
        x, y, z = transform(street_from_world, eye[None])[0].tolist()
        dx, dy, dz = np.tensordot(street_from_world[:3, :3].astype(np.float32), rays, 1)
        above, descent = z - self.slope * x, np.maximum(self.slope * dx - dz, 1e-4)

        def reaching(height: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            distance = (above - height) / descent
            return distance, self._across(x + distance * dx, y + distance * dy)

        raised, raised_across = reaching(KERB_HEIGHT_M)
        low, low_across = reaching(_crown(raised_across))
        low, low_across = reaching(_crown(low_across))
        on_top = np.abs(raised_across) >= ROAD_M
        on_face = ~on_top & (np.abs(low_across) >= ROAD_M)
        kerb = np.copysign(np.float32(ROAD_M), low_across)
        share = np.divide(
            kerb - raised_across, low_across - raised_across, out=1 - on_top.astype(np.float32), where=on_face
        )
        distance = raised + share * (low - raised)
        across = np.where(on_face, 1.01 * kerb, np.where(on_top, raised_across, low_across))
        along = self._along(x + distance * dx, y + distance * dy)
        missed = (descent <= 1e-4) | (above < 0) | (not self.built_up) & (np.abs(across) > HALF_WIDTH_M - 3)
        return np.where(missed, np.float32("inf"), distance), along, across, on_face


def _crown(across: np.ndarray) -> np.ndarray:
    return _CROWN_M * np.maximum(1 - (across / ROAD_M) ** 2, 0)
