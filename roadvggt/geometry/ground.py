"""The ground as height fields, one for each stretch of the drive.

A stretch is fitted only to sweeps near it along the drive, so a bridge and the road under it never meet in one field.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from roadvggt.core.poses import transform
from roadvggt.geometry.height_field import HeightField, fit_heights
from roadvggt.geometry.returns import REACH_M
from roadvggt.geometry.sources.protocol import GroundSource
from roadvggt.logs.log import Frame, travel_m
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.memo import shared_cache
from roadvggt.runtime.spill import Spilled

_STRETCH_M = 20.0
_MAX_SWEEPS = 48

RoadFinder = Callable[[list[int], HeightField], np.ndarray | None]
"""Gives the cells of a first fit that these frames' pictures show to be road."""


class Ground:
    """The field under each frame, fitted when first asked for."""

    def __init__(
        self,
        frames: list[Frame],
        source: GroundSource,
        runtime: Runtime,
        withheld: frozenset[int] = frozenset(),
        finder: RoadFinder | None = None,
        *,
        pooled: bool = True,
    ) -> None:
        """Unless `pooled`, each frame is a stretch of its own, fitted to its own points alone."""
        self._frames = frames
        self._source = source
        self._runtime = runtime
        self._withheld = withheld
        self._finder = finder
        self._pooled = pooled
        self._travel = travel_m(frames)
        self._stretches = (self._travel // _STRETCH_M).astype(int) if pooled else np.arange(len(frames))
        self._store = runtime.spill_store()
        self._field = shared_cache(self._fit, None)

    def stretch_of(self, frame_index: int) -> int:
        return int(self._stretches[frame_index])

    def field_of(self, stretch: int) -> HeightField:
        corner, heights = self._field(stretch)
        return HeightField(corner, heights())

    def under(self, frame_index: int) -> HeightField:
        return self.field_of(self.stretch_of(frame_index))

    def fitted(self) -> "Ground":
        """Fit every stretch now, on all cores. Threads that go along the drive would wait for the same one."""
        self._runtime.map("Fitting the ground", self._field, np.unique(self._stretches).tolist())
        return self

    def around(self, stretch: int) -> list[int]:
        """Frames, up to a limit, whose sensors reach the ground that this stretch's cameras see."""
        if not self._pooled:
            return [stretch]
        first, last = self._travel[self._stretches == stretch][[0, -1]]
        near = np.flatnonzero((self._travel > first - 1.3 * REACH_M) & (self._travel < last + 1.3 * REACH_M))
        if len(near) > _MAX_SWEEPS:  # spread by distance, so that a wait at the lights does not use them all up
            spread = self._travel[near] + 0.02 * np.arange(len(near))
            near = np.unique(near[spread.searchsorted(np.linspace(spread[0], spread[-1], _MAX_SWEEPS))])
        return near.tolist()

    def _fit(self, stretch: int) -> tuple[np.ndarray, Spilled]:
        own = np.flatnonzero(self._stretches == stretch)
        measured = any(self._source.returns(index).measured for index in own.tolist())
        points, weights = [np.empty((0, 3))], [np.empty(0)]
        for index in self.around(stretch):
            returns = self._source.returns(index)
            if (returns.measured or not measured) and (index not in self._withheld or not self._pooled):
                ranges = np.hypot(*returns.ground[:, :2].T)
                points.append(transform(self._frames[index].world_from_ego, returns.ground.astype(float)))
                weights.append(1 / (1 + (ranges / 10) ** 2) if returns.measured else 0.05 / (1 + (ranges / 6) ** 3))
        poses = np.array([self._frames[index].world_from_ego for index in own])
        find_road = partial(self._finder, own.tolist()) if self._finder and measured else None
        field = fit_heights(np.concatenate(points), np.concatenate(weights), poses, find_road)
        return field.corner, self._store.put(field.heights)
