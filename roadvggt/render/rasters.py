"""A map's bird's-eye rasters, and what can be looked up in them."""

from collections.abc import Iterator
from functools import cached_property, partial

import cv2
import numpy as np
from scipy.spatial import KDTree

from roadvggt.device import as_done, shared_cache
from roadvggt.fusion.rows import Key, Z
from roadvggt.fusion.surface import Surface
from roadvggt.geometry import runs_of
from roadvggt.render.birdseye import Block, block_of
from roadvggt.render.layers import Palette
from roadvggt.render.mosaic import Mosaic
from roadvggt.settings import Deck
from roadvggt.shelf import Shelf, Shelved

_COLORED_BLOCKS = 128
_RAY_STEP_M = 0.02


def _shelved(surface: Surface, deck: Deck, shelf: Shelf, key: Key) -> dict[str, Shelved]:
    return {name: shelf.put(layer) for name, layer in block_of(surface, key, deck)._asdict().items()}


class Rasters:
    """Each block is made when first used. Points are relative to the local origin."""

    def __init__(self, surface: Surface, deck: Deck, palette: Palette | None = None) -> None:
        self.surface, self.deck, self.palette = surface, deck, palette or Palette(surface)
        # Nothing here refers to self: a cycle would keep old maps in memory.
        layers, zero = shared_cache(partial(_shelved, surface, deck, Shelf()), None), np.float32(surface.origin[2])
        colors = self.palette.colors

        def block(key: Key) -> Block:
            return Block(*(layer() for layer in layers(key).values()))

        def pixels(job: tuple[str, Key]) -> np.ndarray:
            layer, own = job[0], block(job[1])
            rgb = own.rgb if layer == "RGB" else colors(layer, own.labels, own.elevation, own.trust)
            return cv2.merge([rgb, (own.labels > 0) * np.uint8(255)])

        self.block, self._pixels = block, shared_cache(pixels, _COLORED_BLOCKS)
        self.labels = Mosaic(surface, lambda key: layers(key)["labels"](), np.zeros((), np.uint8))
        self.heights = Mosaic(surface, lambda key: layers(key)["elevation"]() - zero, np.full((), np.nan, np.float32))
        self.rgba = self._colored("RGB")
        self._overviews: dict[tuple[str, int], np.ndarray] = {}

    def blocks(self) -> Iterator[tuple[Key, Block]]:
        return as_done(lambda key: (key, self.block(key)), self.surface.heights)

    def _colored(self, layer: str) -> Mosaic:
        pixels = self._pixels
        return Mosaic(self.surface, lambda key: pixels((layer, key)), np.zeros(4, np.uint8))

    @cached_property
    def coarser(self) -> "Rasters":
        return Rasters(self.surface.coarser, self.deck, self.palette)

    def seen(self, layer: str, points: np.ndarray, pixels_m: np.ndarray) -> np.ndarray:
        """[N,4] uint8 colours of a layer, each from the coarsest rasters whose cells are no wider than its pixel."""
        levels = np.log2(np.maximum(pixels_m / self.surface.resolution, 1)).astype(np.uint8)
        colors, rasters, reached = np.empty(len(points), np.uint32), self, 0
        for run in runs_of(levels):
            while reached < levels[run[0]]:
                rasters, reached = rasters.coarser, reached + 1
            colors[run] = rasters._colored(layer).at(points.T[:2].take(run, 1).T).view(np.uint32)[:, 0]
        return colors.view(np.uint8).reshape(-1, 4)

    @cached_property
    def extent(self) -> tuple[np.ndarray, float]:
        """The centre and side of a square around the whole map."""
        xy = self.surface.sample.values[:, :2].numpy()
        low, high = (xy.min(0), xy.max(0)) if len(xy) else (np.zeros(2), np.zeros(2))
        return (low + high) / 2, 1.04 * float((high - low).max()) + 1

    def overview(self, layer: str, size_px: int) -> np.ndarray:
        """That square as a picture, north up."""
        if (layer, size_px) not in self._overviews:
            (east, north), side = self.extent
            steps = np.linspace(-0.5, 0.5, 2 * size_px) * side
            x, y = np.meshgrid(east + steps, north - steps)
            picture = self.seen(layer, np.c_[x.ravel(), y.ravel()], np.full(x.size, side / len(x))).reshape(*x.shape, 4)
            self._overviews[layer, size_px] = cv2.resize(picture, (size_px, size_px), interpolation=cv2.INTER_AREA)
        return self._overviews[layer, size_px]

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
