"""A map's bird's-eye rasters, and what can be looked up in them."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from roadvggt.core.columns import MEAN, Z
from roadvggt.core.settings import Deck
from roadvggt.fusion.rows import Key
from roadvggt.fusion.surface import Surface
from roadvggt.maps.birdseye import Block, draw_block
from roadvggt.maps.mosaic import Mosaic
from roadvggt.runtime.memo import shared_cache
from roadvggt.runtime.spill import Spilled, SpillStore

COLORED_BLOCKS = 128
"""How many RGBA blocks are kept ready, at 256 KiB each."""

_EXTENT_GROWTH = 1.04
"""Leaves a border around the map, which also holds what the sample of its Gaussians missed."""
_EXTENT_MARGIN_M = 1
"""So that even a map of one point has an extent."""

_HIT_ROUNDS = 3
"""A good guess settles quickly, as the ground is nearly level."""
_HIT_RANGE = (0.8, 1.25)
"""A hit's distance over its guess's. Further off, a grazing ray has run away or met another deck."""

_PICK_STEP_M = 0.02
"""Under half of the usual cell, so that a ray skips no cell."""
_PICK_DEPTH_M = 0.3
"""A ray that is deeper under the ground is passing under a bridge, and has not hit it."""
_PICK_HEADROOM_M = 0.1
"""The search starts this far above a block's highest ground."""
_TINY = 1e-12
"""Stands for a direction's zero, which cannot be divided by."""


class _StoredBlock(NamedTuple):
    """A `Block` in a spill store, from which each array can be read by itself."""

    rgb: Spilled
    labels: Spilled
    elevation: Spilled
    trust: Spilled

    def read(self) -> Block:
        return Block(self.rgb(), self.labels(), self.elevation(), self.trust())


def _draw_and_store(surface: Surface, deck: Deck, store: SpillStore, key: Key) -> _StoredBlock:
    return _StoredBlock(*map(store.put, draw_block(surface, key, deck)))


def _read_rgba(stored: Callable[[Key], _StoredBlock], key: Key) -> np.ndarray:
    """[BLOCK,BLOCK,4] uint8."""
    block = stored(key).read()
    return block.with_alpha(block.rgb)


class Extent(NamedTuple):
    """A square on the ground."""

    centre: np.ndarray
    """[2]."""
    side_m: float


class Rasters:
    """A surface seen from above. Each block is drawn when first used. Points are relative to the local origin."""

    def __init__(self, surface: Surface, deck: Deck) -> None:
        self.surface = surface
        self.deck = deck
        # No function here refers to self: a cycle would keep old maps in memory.
        stored = shared_cache(partial(_draw_and_store, surface, deck, surface.runtime.spill_store()), None)
        origin_z = np.float32(surface.origin[2])
        self._stored = stored
        self.labels = Mosaic(surface, lambda key: stored(key).labels(), np.zeros((), np.uint8))
        """Class ids, `NONE` where the ground was not seen."""
        self.heights = Mosaic(surface, lambda key: stored(key).elevation() - origin_z, np.full((), np.nan, np.float32))
        """Metres above the origin, NaN where the ground was not seen."""
        self.rgba = Mosaic(surface, shared_cache(partial(_read_rgba, stored), COLORED_BLOCKS), np.zeros(4, np.uint8))
        """Colours, clear where the ground was not seen."""

    def block(self, key: Key) -> Block:
        return self._stored(key).read()

    def blocks(self) -> Iterator[tuple[Key, Block]]:
        """All the blocks in the order of their keys, drawn on all cores."""
        return self.surface.runtime.threads.stream(lambda key: (key, self.block(key)), self.surface.keys)

    @cached_property
    def coarser(self) -> "Rasters":
        """With cells twice as wide."""
        return Rasters(self.surface.coarser, self.deck)

    @cached_property
    def extent(self) -> Extent:
        """A square around the whole map."""
        xy = self._sample_points[:, :2]
        if not len(xy):
            xy = np.zeros((1, 2))
        low = xy.min(0)
        high = xy.max(0)
        longer_side_m = float((high - low).max())
        return Extent(centre=(low + high) / 2, side_m=_EXTENT_GROWTH * longer_side_m + _EXTENT_MARGIN_M)

    def hits(self, eye: np.ndarray, guesses: np.ndarray) -> np.ndarray:
        """[N,3] where the rays from a [3] eye through [N,3] points near the ground meet it."""
        rays = guesses - eye
        along = np.ones(len(guesses))
        for _ in range(_HIT_ROUNDS):
            heights = self.heights.at(eye + rays * along[:, None])
            along_to_height = np.clip((heights - eye[2]) / rays[:, 2], *_HIT_RANGE)
            along = np.where(np.isnan(heights), along, along_to_height)
        return eye + rays * along[:, None]

    def pick(self, eye: np.ndarray, direction: np.ndarray) -> np.ndarray | None:
        """[3] where a ray from a [3] eye above the ground, in a [3] unit direction, first meets it, if it does."""
        for entry_m, exit_m in self._spans_in_blocks(eye, direction):
            points = eye + np.arange(entry_m, exit_m, _PICK_STEP_M)[:, None] * direction
            depths_m = self.heights.at(points) - points[:, 2]
            just_under = np.flatnonzero((depths_m >= 0) & (depths_m < _PICK_DEPTH_M))
            if len(just_under):
                first = just_under[0]
                return points[first] + (0, 0, depths_m[first])
        return None

    def _spans_in_blocks(self, eye: np.ndarray, direction: np.ndarray) -> list[list[float]]:
        """How far along a ray of [3] eye and direction it enters and leaves each block's box, nearest first."""
        boxes = self.surface.boxes + np.array([[0, 0, -_PICK_DEPTH_M], [0, 0, _PICK_HEADROOM_M]])
        to_faces_m = (boxes - eye) / np.where(direction == 0, _TINY, direction)  # [blocks,2,3]
        entries_m = to_faces_m.min(1).max(1).clip(0)
        exits_m = to_faces_m.max(1).min(1)
        spans = np.stack([entries_m, exits_m], 1)
        return sorted(spans[entries_m < exits_m].tolist())

    def on_ground(self, world_xy: np.ndarray) -> np.ndarray:
        """[N,3] world points at [N,2] places. Unseen ground takes the height of the nearest that was seen."""
        xy = world_xy - self.surface.origin[:2]
        heights = self.heights.at(xy)
        is_unseen = np.isnan(heights)
        if is_unseen.any():
            _, nearest = self._sample_tree.query(xy[is_unseen])
            heights[is_unseen] = self._sample_points[nearest, Z]
        return np.c_[world_xy, heights + self.surface.origin[2]]

    def drape(self, lines: list[np.ndarray]) -> list[np.ndarray]:
        """[N,3] world polylines on the ground, for [N,2] ones."""
        all_xy = np.concatenate([np.empty((0, 2)), *lines])  # one look-up is much quicker than one for each line
        line_ends = np.cumsum([len(line) for line in lines], dtype=int)
        return np.split(self.on_ground(all_xy), line_ends)[:-1]

    def height_under(self, point: np.ndarray) -> float:
        """The ground's, at a [3] local point. Where no ground was seen, it is the point's own."""
        height = self.heights.at(point[None])[0]
        return float(point[Z] if np.isnan(height) else height)

    @property
    def _sample_points(self) -> np.ndarray:
        """[N,3] a limited number of points, from all over the map."""
        return self.surface.sample.values.numpy()[:, MEAN]

    @cached_property
    def _sample_tree(self) -> KDTree:
        return KDTree(self._sample_points[:, :2])
