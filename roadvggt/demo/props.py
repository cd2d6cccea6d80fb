"""Ray casting of boxes and ellipsoids, which all that stands on or beside the demo street is made of.

A prop's unit coordinates run from -1 to 1 along each of its axes, so that it is a unit cube or a unit sphere in them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadvggt.core.poses import rigid

GLASS_RGB = (48, 62, 80)

_COARSE_STRIDE = 8
"""A prop covers little of a picture, so it is first looked for with one ray in this many each way."""
_COARSE_PADDING = 1.5
"""It is then grown by this many gaps between those rays, so that a thin one does not slip through."""
_TINY = np.float32(1e-12)
"""Keeps a ray that is parallel to a face from dividing by zero."""

_END_FACE_SHADE = 0.2
_ON_FACE = 0.999
"""A unit coordinate beyond this is 1, but for rounding."""
_ROUND_LIGHT = 0.75
_ROUND_LIGHT_FROM_ABOVE = 0.25
_MOTTLING = 0.1
_MOTTLING_WAVES = (17, 19, 9)
"""Radians for each unit of x, y and z. They share no factor, so the pattern looks irregular, like leaves."""

# Windows are where a wave along the wall and a wave up it are both above a threshold.
_WINDOW_COLUMN_WAVE = 4.5 * np.pi
_WINDOW_COLUMN_THRESHOLD = 0.2
_STOREY_WAVE_PER_M = 2.1
"""A storey every 3 m."""
_STOREY_PHASE = 3.5
_STOREY_THRESHOLD = 0.1


class RayImage(NamedTuple):
    """What each of a grid of rays meets first."""

    distances: np.ndarray
    """[H,W] float32 metres, or inf."""
    colors: np.ndarray
    """[H,W,3] uint8 RGB."""
    vistas_ids: np.ndarray
    """[H,W] uint8 Mapillary Vistas class ids."""


class _Entries(NamedTuple):
    """Where rays enter a prop."""

    distances: np.ndarray
    """[H,W] metres, or inf for a miss."""
    places: np.ndarray
    """[3,H,W] in its unit coordinates."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Part:
    """A box or an ellipsoid of one colour and class, placed in the frame of the thing that it is a part of."""

    centre_m: tuple[float, float, float]
    half_size_m: tuple[float, float, float]
    color: tuple[int, int, int]
    vistas_id: int
    is_round: bool = False
    has_windows: bool = False


class Prop:
    """A part that is placed in the world, and can be drawn."""

    def __init__(self, world_from_thing: np.ndarray, part: Part) -> None:
        """The thing that it is a part of has this [4,4] pose."""
        world_from_prop = world_from_thing @ rigid(None, part.centre_m)
        self.centre = world_from_prop[:3, 3]
        self._axes = world_from_prop[:3, :3]
        self._part = part

    def draw(self, eye: np.ndarray, rays: np.ndarray, image: RayImage) -> None:
        """Draw it where it is nearer than what the image of these [3,H,W] unit rays from a [3] eye holds."""
        window = self._find_window(eye, rays)
        if window is None:
            return
        rows, columns = window
        entries = self._enter(eye, rays[:, rows, columns])
        in_front = (entries.distances < image.distances[window]) & (entries.distances > 0)
        x, y, z = (axis[in_front] for axis in entries.places)
        image.distances[window][in_front] = entries.distances[in_front]
        image.colors[window][in_front] = self._colors(x, y, z)
        image.vistas_ids[window][in_front] = self._part.vistas_id

    def _find_window(self, eye: np.ndarray, rays: np.ndarray) -> tuple[slice, slice] | None:
        """The rows and columns of the [3,H,W] rays that may hit it."""
        coarse = rays[:, ::_COARSE_STRIDE, ::_COARSE_STRIDE]
        corner = coarse[:, 0, 0]
        gap_radians = max(np.linalg.norm(corner - coarse[:, 0, 1]), np.linalg.norm(corner - coarse[:, 1, 0]))
        padding_m = _COARSE_PADDING * gap_radians * np.linalg.norm(eye - self.centre)
        rows, columns = np.nonzero(np.isfinite(self._enter(eye, coarse, float(padding_m)).distances))
        return (_fine_range(rows), _fine_range(columns)) if len(rows) else None

    def _enter(self, eye: np.ndarray, rays: np.ndarray, padding_m: float = 0) -> _Entries:
        """Of [3,H,W] unit rays from a [3] eye."""
        half_size_m = (np.array(self._part.half_size_m) + padding_m).astype(np.float32)
        start = (self._axes.T @ (eye - self.centre) / half_size_m).astype(np.float32)[:, None, None]
        steps = np.tensordot((self._axes / half_size_m).T.astype(np.float32), rays, 1)
        enter = _enter_unit_sphere if self._part.is_round else _enter_unit_cube
        distances, hits = enter(start, steps)
        return _Entries(np.where(hits, distances, np.float32("inf")), start + steps * distances)

    def _colors(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """[N,3] float32 RGB at [N] places on its surface, in its unit coordinates."""
        part = self._part
        if part.is_round:
            wave_x, wave_y, wave_z = _MOTTLING_WAVES
            mottling = _MOTTLING * np.sin(wave_x * x + wave_z * z) * np.sin(wave_y * y)
            light = _ROUND_LIGHT + _ROUND_LIGHT_FROM_ABOVE * z + mottling
        else:
            light = 1 - _END_FACE_SHADE * (np.abs(x) > _ON_FACE)
        colors = light.astype(np.float32)[:, None] * np.array(part.color, np.float32)
        if part.has_windows:
            in_column = np.sin(_WINDOW_COLUMN_WAVE * (x + y)) > _WINDOW_COLUMN_THRESHOLD
            in_storey = np.sin(_STOREY_WAVE_PER_M * part.half_size_m[2] * (z + 1) - _STOREY_PHASE) > _STOREY_THRESHOLD
            colors[in_column & in_storey] = GLASS_RGB
        return colors


def _fine_range(coarse_indices: np.ndarray) -> slice:
    """The rows or columns that [N] coarse ones span, with one coarse one more on each side."""
    first = max(coarse_indices.min() - 1, 0)
    last = coarse_indices.max() + 1
    return slice(first * _COARSE_STRIDE, (last + 1) * _COARSE_STRIDE)


def _enter_unit_sphere(start: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[H,W] how many of their [3,H,W] steps rays from a [3,1,1] start take to reach it, and [H,W] whether they do."""
    step_squared = (steps * steps).sum(0)
    approach = -(steps * start).sum(0)
    discriminant = approach**2 - step_squared * ((start * start).sum() - 1)
    entry = (approach - np.sqrt(np.abs(discriminant))) / step_squared
    return entry, (discriminant > 0) & (approach > 0)


def _enter_unit_cube(start: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_enter_unit_sphere`, of [3,H,W] steps. A ray is inside while it is between all three pairs of faces."""
    steps_per_unit = 1 / (steps + _TINY)
    to_middle = -start * steps_per_unit
    middle_to_face = np.abs(steps_per_unit)
    entry = (to_middle - middle_to_face).max(0)
    leaving = (to_middle + middle_to_face).min(0)
    return entry, (entry < leaving) & (leaving > 0)
