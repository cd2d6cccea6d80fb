"""A map's bird's-eye rasters, and what can be looked up in them."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
from scipy.spatial import KDTree

from roadvggt.core.columns import Z
from roadvggt.core.settings import Deck
from roadvggt.fusion.rows import Key
from roadvggt.fusion.surface import Surface
from roadvggt.maps.birdseye import Block, block_of
from roadvggt.maps.mosaic import Mosaic
from roadvggt.runtime.memo import shared_cache
from roadvggt.runtime.spill import Spilled, SpillStore

COLORED_BLOCKS = 128
_RAY_STEP_M = 0.02


def _spill_block(surface: Surface, deck: Deck, store: SpillStore, key: Key) -> dict[str, Spilled]:
    return {name: store.put(layer) for name, layer in block_of(surface, key, deck)._asdict().items()}


class Rasters:
    """Each block is made when first used. Points are relative to the local origin."""

    def __init__(self, surface: Surface, deck: Deck) -> None:
        self.surface = surface
        self.deck = deck
        # Nothing here refers to self: a cycle would keep old maps in memory.
        layers = shared_cache(partial(_spill_block, surface, deck, surface.runtime.spill_store()), None)
        zero = np.float32(surface.origin[2])

        def block(key: Key) -> Block:
            return Block(*(layer() for layer in layers(key).values()))

        def rgba(key: Key) -> np.ndarray:
            own = block(key)
            return own.with_alpha(own.rgb)

        self.block = block
        self.labels = Mosaic(surface, lambda key: layers(key)["labels"](), np.zeros((), np.uint8))
        self.heights = Mosaic(surface, lambda key: layers(key)["elevation"]() - zero, np.full((), np.nan, np.float32))
        self.rgba = Mosaic(surface, shared_cache(rgba, COLORED_BLOCKS), np.zeros(4, np.uint8))

    def blocks(self) -> Iterator[tuple[Key, Block]]:
        return self.surface.runtime.threads.stream(lambda key: (key, self.block(key)), self.surface.heights)

    @cached_property
    def coarser(self) -> "Rasters":
        return Rasters(self.surface.coarser, self.deck)

    @cached_property
    def extent(self) -> tuple[np.ndarray, float]:
        """The centre and side of a square around the whole map."""
        xy = self.surface.sample.values[:, :2].numpy()
        low, high = (xy.min(0), xy.max(0)) if len(xy) else (np.zeros(2), np.zeros(2))
        return (low + high) / 2, 1.04 * float((high - low).max()) + 1

    def hits(self, eye: np.ndarray, guesses: np.ndarray) -> np.ndarray:
        """Where the rays through [N,3] points near the ground meet it."""
        rays, along = guesses - eye, np.ones(len(guesses))
        for _ in range(3):
            heights = self.heights.at(eye + rays * along[:, None])
            along = np.where(np.isnan(heights), along, np.clip((heights - eye[2]) / rays[:, 2], 0.8, 1.25))
        return eye + rays * along[:, None]

    def pick(self, eye: np.ndarray, direction: np.ndarray) -> np.ndarray | None:
        """Where a ray from above first meets the ground, if it does."""
        boxes = self.surface.boxes + np.array([[0, 0, -0.3], [0, 0, 0.1]])
        crossings = np.sort((boxes - eye) / np.where(direction == 0, 1e-12, direction), 1)
        spans = np.stack([crossings[:, 0].max(1).clip(0), crossings[:, 1].min(1)], 1)
        for first, last in sorted(spans[spans[:, 0] < spans[:, 1]].tolist()):
            points = eye + np.arange(first, last, _RAY_STEP_M)[:, None] * direction
            depths = self.heights.at(points) - points[:, 2]
            if len(under := np.flatnonzero((depths >= 0) & (depths < 0.3))):
                return points[under[0]] + (0, 0, depths[under[0]])
        return None

    @cached_property
    def _sample_tree(self) -> KDTree:
        return KDTree(self.surface.sample.values.numpy()[:, :2])

    def on_ground(self, world_xy: np.ndarray) -> np.ndarray:
        """[N,3] world points. Where the ground was not seen they take the height of the nearest that was."""
        xy = world_xy - self.surface.origin[:2]
        heights = self.heights.at(xy)
        if (unseen := np.isnan(heights)).any():
            heights[unseen] = self.surface.sample.values.numpy()[self._sample_tree.query(xy[unseen])[1], Z]
        return np.c_[world_xy, heights + self.surface.origin[2]]
