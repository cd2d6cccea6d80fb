"""The ground as height fields, one for each stretch of the drive.

A stretch is fitted only to sweeps near it along the drive, so a bridge and the road under it never meet in one field.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from roadvggt.core.least_squares import cauchy_weights
from roadvggt.core.poses import transform
from roadvggt.geometry.height_field import HeightField
from roadvggt.geometry.height_fit import fit_heights
from roadvggt.geometry.returns import REACH_M, Returns
from roadvggt.geometry.sources.protocol import GroundSource
from roadvggt.logs.log import Frame, travel_m
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.memo import shared_cache
from roadvggt.runtime.spill import Spilled

_STRETCH_M = 20.0
"""Of driving. Many frames share a field, and yet it is too short for the road to pass over itself."""
_POOL_M = 1.3 * REACH_M
"""A stretch takes in frames this far beyond its ends. Those pass close to the furthest ground that it sees."""
_MAX_POOLED_FRAMES = 48
"""Bounds the time that one fit takes, however slowly the car went."""
_TRAVEL_PER_FRAME_M = 0.02
"""Added when sweeps are picked by distance, so that frames at a standstill still lie apart."""

_MEASURED_HALF_WEIGHT_M = 10.0
"""A return at this range has half the weight, as an error in pitch or roll moves it in step with its range."""
_ASSUMED_WEIGHT = 0.05
"""A point of an assumed plane is weak beside the membrane's stiffness, so that frames' planes blend smoothly."""
_ASSUMED_HALF_WEIGHT_M = 6.0
"""Its weight also falls sooner and faster, as the plane holds only near the wheels."""

RoadFinder = Callable[[list[int], HeightField], np.ndarray | None]
"""Gives the [X,Y] cells of a first fit that these frames' pictures show to be road."""


class _StoredField(NamedTuple):
    """A `HeightField` whose heights may be on the disk."""

    corner: np.ndarray
    heights: Spilled


class Ground:
    """The height field under each frame, fitted when first asked for."""

    def __init__(
        self,
        frames: list[Frame],
        source: GroundSource,
        runtime: Runtime,
        withheld: frozenset[int] = frozenset(),
        find_road: RoadFinder | None = None,
        *,
        pooled: bool = True,
    ) -> None:
        """`withheld` frames add no points to the pool. With `find_road`, kerbs are sharpened at the road's edge.

        Unless `pooled`, each frame is a stretch of its own, fitted to its own points alone.
        """
        self._frames = frames
        self._source = source
        self._runtime = runtime
        self._withheld = withheld
        self._find_road = find_road
        self._pooled = pooled
        self._travel_m = travel_m(frames)
        self._stretches = (self._travel_m // _STRETCH_M).astype(int) if pooled else np.arange(len(frames))
        """[frames] the stretch that each is in."""
        self._store = runtime.spill_store()
        self._stored_field = shared_cache(self._fit, None)

    def stretch_of(self, frame_index: int) -> int:
        return int(self._stretches[frame_index])

    def field_of(self, stretch: int) -> HeightField:
        stored = self._stored_field(stretch)
        return HeightField(stored.corner, stored.heights())

    def under(self, frame_index: int) -> HeightField:
        return self.field_of(self.stretch_of(frame_index))

    def fitted(self) -> "Ground":
        """Itself, with every stretch fitted on all cores. Left to fit on demand, threads would queue for one."""
        self._runtime.map("Fitting the ground", self._stored_field, np.unique(self._stretches).tolist())
        return self

    def frames_around(self, stretch: int) -> list[int]:
        """The indices of frames, up to a limit, whose sensors reach the ground that this stretch's cameras see."""
        if not self._pooled:
            return [stretch]
        start_m, end_m = self._travel_m[self._stretches == stretch][[0, -1]]
        near = np.flatnonzero((self._travel_m > start_m - _POOL_M) & (self._travel_m < end_m + _POOL_M))
        if len(near) <= _MAX_POOLED_FRAMES:
            return near.tolist()
        # They are picked by distance, so that a wait at the lights does not use them all up.
        along_m = self._travel_m[near] + _TRAVEL_PER_FRAME_M * np.arange(len(near))
        evenly_m = np.linspace(along_m[0], along_m[-1], _MAX_POOLED_FRAMES)
        return np.unique(near[along_m.searchsorted(evenly_m)]).tolist()

    def _fit(self, stretch: int) -> _StoredField:
        own_frames = np.flatnonzero(self._stretches == stretch).tolist()
        is_measured = any(self._source.returns(index).measured for index in own_frames)
        points, weights = self._pool_points(stretch, only_measured=is_measured)
        world_from_egos = np.array([self._frames[index].world_from_ego for index in own_frames])
        find_road = partial(self._find_road, own_frames) if self._find_road and is_measured else None
        field = fit_heights(points, weights, world_from_egos, find_road)
        return _StoredField(field.corner, self._store.put(field.heights))

    def _pool_points(self, stretch: int, *, only_measured: bool) -> tuple[np.ndarray, np.ndarray]:
        """The [N,3] ground points in the world of the frames around a stretch, and their [N] weights."""
        points = [np.empty((0, 3))]
        weights = [np.empty(0)]
        for index in self.frames_around(stretch):
            returns = self._source.returns(index)
            if only_measured and not returns.measured:
                continue
            if self._pooled and index in self._withheld:
                continue
            points.append(transform(self._frames[index].world_from_ego, returns.ground.astype(float)))
            weights.append(_weights_by_range(returns))
        return np.concatenate(points), np.concatenate(weights)


def _weights_by_range(returns: Returns) -> np.ndarray:
    """[N] for a frame's ground points."""
    ranges_m = np.hypot(returns.ground[:, 0], returns.ground[:, 1])
    if returns.measured:
        return cauchy_weights(ranges_m, _MEASURED_HALF_WEIGHT_M)
    return _ASSUMED_WEIGHT / (1 + (ranges_m / _ASSUMED_HALF_WEIGHT_M) ** 3)
