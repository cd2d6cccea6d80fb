"""A curved, sloping street whose shape is known exactly.

In the street's own frame, it starts at the origin and heads along x, and its circle's centre is on the y axis.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from roadvggt.core.poses import nudge, rigid, transform
from roadvggt.demo.markings import paint_markings
from roadvggt.demo.materials import lay_materials
from roadvggt.demo.paving import ROAD_M, Paving, texels
from roadvggt.demo.shading import shade_paving

KERB_HEIGHT_M = 0.14
_CROWN_M = 0.07
"""The middle of the road is this much higher than its gutters."""
_DECK_HALF_WIDTH_M = 7.0
"""A street that is not built up ends just beyond its sidewalks."""
_MAX_PAVING_M = 580.0
"""OpenCV reads textures of under 32,768 texels."""
_TANGENT_STEP_M = 0.01
"""The ground's slope is taken between points this far apart."""
_MIN_DESCENT = 1e-4
"""A ray that nears the ground more slowly than this misses it."""
_ONTO_KERB = 1.01
"""Moves a hit on a kerb's face outwards, so that it takes the kerb's colour and class and not the road's."""


class StreetCoordinates(NamedTuple):
    """Places on a street's paving."""

    along: np.ndarray
    """[N] metres along the centre line."""
    across: np.ndarray
    """[N] metres to the left of it."""


class GroundTruth(NamedTuple):
    """What a perfect map would hold at some points."""

    heights: np.ndarray
    """[N] metres in the world."""
    labels: np.ndarray
    """[N] class ids."""
    colors: np.ndarray
    """[N,3] uint8 RGB."""


class GroundHits(NamedTuple):
    """Where rays meet a street. Each field has the shape of the rays' grid."""

    distance: np.ndarray
    """Metres, or inf for a miss."""
    along: np.ndarray
    across: np.ndarray
    on_kerb_face: np.ndarray


@dataclass(frozen=True)
class Street:
    """A generated street: an arc that turns left, on a plane that rises along its first heading.

    One that is longer than its circle is driven round again.
    """

    length_m: float = 48.0
    radius_m: float = 110.0
    slope: float = 0.04
    start: tuple[float, float, float] = (0.0, 0.0, 0.0)
    heading: float = 0.35
    """Radians from the world's x axis."""
    built_up: bool = True
    """Lined with houses and trees, and with open land beyond. Otherwise it is a bare deck, such as a bridge."""
    seed: int = 0

    @cached_property
    def paving(self) -> Paving:
        rng = np.random.default_rng(self.seed)
        paving = Paving.blank(self._paved_m)
        lay_materials(paving, rng)
        paint_markings(paving)
        return shade_paving(paving, rng)

    @cached_property
    def world_from_street(self) -> np.ndarray:
        """[4,4]."""
        return nudge(self.start, (0, 0, self.heading))

    def coordinates(self, points: np.ndarray) -> StreetCoordinates:
        """Of [N,3] world points."""
        x, y, _ = self._to_street_frame(points).T
        return StreetCoordinates(self._along(x, y), self._across(x, y))

    def point(self, along: np.ndarray, across: np.ndarray) -> np.ndarray:
        """[N,3] the true ground in the world, at [N] places."""
        angle = along / self.radius_m
        from_centre_m = self.radius_m - across
        x = from_centre_m * np.sin(angle)
        y = self.radius_m - from_centre_m * np.cos(angle)
        return transform(self.world_from_street, np.stack([x, y, self._height(x, across)], 1))

    def truth(self, points: np.ndarray) -> GroundTruth:
        """The true height, class and colour under [N,3] world points."""
        x, y, _ = self._to_street_frame(points).T
        across = self._across(x, y)
        columns, rows = np.rint(texels(self._along(x, y), across)).astype(int)
        row_count, column_count = self.paving.labels.shape
        nearest = (rows.clip(0, row_count - 1), columns.clip(0, column_count - 1))
        heights = self.start[2] + self._height(x, across)
        return GroundTruth(heights, self.paving.labels[nearest], self.paving.colors[nearest])

    def pose(self, along: float, across: float) -> np.ndarray:
        """[4,4] of something that stands on the ground and faces along the street."""
        step = _TANGENT_STEP_M
        here, ahead, left = self.point(along + np.array([0, step, 0]), across + np.array([0, 0, step]))
        x_axis = ahead - here
        z_axis = np.cross(x_axis, left - here)
        axes = np.stack([x_axis, np.cross(z_axis, x_axis), z_axis], 1)
        return rigid(axes / np.linalg.norm(axes, axis=0), here)

    def hit(self, eye: np.ndarray, rays: np.ndarray) -> GroundHits:
        """Where [3,...] float32 unit rays from a [3] eye meet the ground.

        A ray passes the height of the kerb's top, and then that of the road. It lands on top if it is beyond the kerb
        at the first, on the road if it is inside at both, and otherwise on the kerb's face between them.
        """
        street_from_world = np.linalg.inv(self.world_from_street)
        x, y, z = transform(street_from_world, eye[None])[0].tolist()  # as Python floats, they keep the rays float32
        dx, dy, dz = np.tensordot(street_from_world[:3, :3].astype(np.float32), rays, 1)
        eye_height = z - self.slope * x
        descent = np.maximum(self.slope * dx - dz, _MIN_DESCENT)

        def descend_to(height: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """[...] the distance and [...] `across` at which each ray is this high above the sloping plane."""
            distance = (eye_height - height) / descent
            return distance, self._across(x + distance * dx, y + distance * dy)

        top_distance, top_across = descend_to(KERB_HEIGHT_M)
        # The road's height depends on where the ray lands, so it is estimated twice.
        _, road_across = descend_to(_crown(top_across))
        road_distance, road_across = descend_to(_crown(road_across))

        on_top = np.abs(top_across) >= ROAD_M
        on_face = ~on_top & (np.abs(road_across) >= ROAD_M)
        kerb_across = np.copysign(np.float32(ROAD_M), road_across)
        share_of_drop = 1 - on_top.astype(np.float32)
        np.divide(kerb_across - top_across, road_across - top_across, out=share_of_drop, where=on_face)
        distance = top_distance + share_of_drop * (road_distance - top_distance)

        along = self._along(x + distance * dx, y + distance * dy)
        across = np.where(on_top, top_across, road_across)
        across = np.where(on_face, _ONTO_KERB * kerb_across, across)
        missed = (descent <= _MIN_DESCENT) | (eye_height < 0)
        if not self.built_up:
            missed |= np.abs(across) > _DECK_HALF_WIDTH_M
        return GroundHits(np.where(missed, np.float32("inf"), distance), along, across, on_face)

    @cached_property
    def _period_m(self) -> float:
        """The paving repeats a whole number of times round the circle."""
        circle_m = 2 * math.pi * self.radius_m
        return circle_m / math.ceil(circle_m / _MAX_PAVING_M)

    @property
    def _paved_m(self) -> float:
        return min(self.length_m, self._period_m)

    def _to_street_frame(self, points: np.ndarray) -> np.ndarray:
        """[N,3] from the world's."""
        return transform(np.linalg.inv(self.world_from_street), points)

    def _along(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Metres along the paving, of any shape, in the repeat that is nearest to its middle."""
        arc_m = self.radius_m * np.arctan2(x, self.radius_m - y)
        repeats = np.rint((arc_m - self._paved_m / 2) / self._period_m)
        return arc_m - self._period_m * repeats

    def _across(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Metres left of the centre line, of any shape."""
        y_from_centre = self.radius_m - y
        return self.radius_m - np.sqrt(x * x + y_from_centre * y_from_centre)

    def _height(self, x: np.ndarray, across: np.ndarray) -> np.ndarray:
        """The ground's z in the street's frame, of any shape."""
        return self.slope * x + np.where(np.abs(across) < ROAD_M, _crown(across), KERB_HEIGHT_M)


def _crown(across: np.ndarray) -> np.ndarray:
    """The road's height above its gutters, of any shape."""
    return _CROWN_M * np.maximum(1 - (across / ROAD_M) ** 2, 0)
