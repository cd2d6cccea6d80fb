"""A link: two views drawn on the ground where the solves put them, and how well they agree there."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadvggt.calibrate.poses.matches import Matches, Search, match
from roadvggt.calibrate.poses.ortho import Ortho
from roadvggt.calibrate.poses.pairs import Pair
from roadvggt.check.agreement.tiles import TileCounts, compare_tiles
from roadvggt.core.classes import CURB, TERRAIN
from roadvggt.geometry.ground import Ground
from roadvggt.geometry.photo import Photo
from roadvggt.geometry.sampling import sample_ground
from roadvggt.logs.log import Frame
from roadvggt.runtime.memo import shared_cache
from roadvggt.runtime.threads import Threads

_SEARCH = Search(per_metre=20, radius_px=10)
"""Gaps of up to half a metre are measured. A wider search finds more by chance."""
_REACH_M = 15.0
"""Ground that is further from a camera adds little to a map, as nearer views outweigh it."""
_CACHED_ORTHOS = 64
"""The views of a few frames, since pairs come in the order of the drive."""
_MAX_SIGMA_M = 0.05
"""A match counts only in directions in which it is placed this well: across a plain line, and not along it."""
_MIN_BASELINE_M = 0.1
"""Views from one spot agree whatever is wrong with the camera, so they measure nothing."""
_MIN_PARALLAX = 0.5
"""Metres that two views slide apart for each metre of height. With less, they cannot place the ground."""

_ASSUMED_HEIGHT_ERROR = 0.3
"""As a share of a camera's height. It slides two views apart by the same share of the way between them."""
_SLIDE_STEP_PX = 2
"""A tile stays alike when it is half of this out of place."""
_CLEAR_SHARE = 0.3
"""With so many tiles alike as they lie, no slide need be tried."""


class PosedView(NamedTuple):
    """A view where the solves put it."""

    frame_index: int
    camera: str
    pose: np.ndarray
    """[4,4] world_from_camera."""

    @property
    def eye(self) -> np.ndarray:
        """[3]."""
        return self.pose[:3, 3]


def posed_views(frames: list[Frame]) -> list[PosedView]:
    """By their numbers, which run through the frames."""
    return [
        PosedView(index, view.camera, view.world_from_camera)
        for index, frame in enumerate(frames)
        for view in frame.views
    ]


@dataclass(frozen=True, eq=False, kw_only=True)
class Link:
    """Two views, and what comparing them gave."""

    first: PosedView
    second: PosedView
    heights_assumed: bool
    tiles: TileCounts
    matches: Matches
    """There are none between views from one spot."""

    def gaps_m(self, directions: int = 1) -> np.ndarray:
        """[M] how far apart the views put each patch that is placed well in at least 1 direction, or in 2."""
        information, axes = np.linalg.eigh(self.matches.information)
        is_placed = information > _MAX_SIGMA_M**-2
        shifts_on_axes = np.einsum("nij,ni->nj", axes, self.matches.shifts)
        return np.linalg.norm(shifts_on_axes * is_placed, axis=1)[is_placed.sum(1) >= directions]

    def height_gaps_m(self) -> np.ndarray:
        """[M] how far above or below the ground the views' rays meet, at each patch that can tell."""
        parallax = self.parallax()
        weighted = np.einsum("nij,nj->ni", self.matches.information, parallax)
        information = (weighted * parallax).sum(1)
        squared_parallax = (parallax**2).sum(1)
        can_tell = (squared_parallax > _MIN_PARALLAX**2) & (information > squared_parallax / _MAX_SIGMA_M**2)
        return np.abs((weighted * self.matches.shifts).sum(1)[can_tell] / information[can_tell])

    def parallax(self) -> np.ndarray:
        """[N,2] how far each match's two patches would slide apart for each metre of error in the ground's height."""
        first_rays = self.matches.points - self.first.eye
        second_rays = self.matches.points - self.second.eye
        return second_rays[:, :2] / second_rays[:, 2:] - first_rays[:, :2] / first_rays[:, 2:]


@dataclass(frozen=True, eq=False, kw_only=True)
class Scene:
    """All that is needed to draw a drive's views on the ground."""

    views: list[PosedView]
    photos: Callable[[int], Photo]
    """Gives each view's, by its number."""
    ground: Ground
    is_assumed: np.ndarray
    """[frames] whether no sweep measured the ground that each one sees."""

    def compare(self, pairs: list[Pair], threads: Threads) -> list[Link]:
        """A link for each pair of view numbers."""
        ortho_of = shared_cache(self._draw, _CACHED_ORTHOS)
        return threads.map(lambda pair: self._link(pair, ortho_of), pairs)

    def _draw(self, number: int) -> Ortho | None:
        view = self.views[number]
        field = self.ground.under(view.frame_index)
        samples = sample_ground(self.photos(number), view.pose, field, {_REACH_M: _SEARCH.per_metre})
        flat = samples.where(np.isin(samples.labels, (TERRAIN, CURB), invert=True))
        if not len(flat):
            return None
        cells = np.floor(flat.points[:, :2] * _SEARCH.per_metre).astype(int)
        margin = _SEARCH.radius_px + 1
        shape = tuple(np.ptp(cells, axis=0) + 2 * margin)
        return Ortho.of_cells(cells, flat.colors, flat.points[:, 2], corner=cells.min(0) - margin, shape=shape)

    def _link(self, pair: Pair, ortho_of: Callable[[int], Ortho | None]) -> Link:
        first, second = (self.views[number] for number in pair)
        heights_assumed = bool(self.is_assumed[first.frame_index] or self.is_assumed[second.frame_index])
        baseline = (second.eye - first.eye)[:2]
        first_ortho, second_ortho = map(ortho_of, pair)
        tiles = TileCounts()
        matches = Matches.empty()
        if first_ortho is not None and second_ortho is not None:
            tiles = compare_tiles(first_ortho, second_ortho)
            if heights_assumed and tiles.shown and tiles.alike_share < _CLEAR_SHARE:
                tiles = compare_tiles(first_ortho, second_ortho, _slides_by_height(baseline))
            if np.linalg.norm(baseline) > _MIN_BASELINE_M:
                matches = match(first_ortho, second_ortho, _SEARCH)
        return Link(first=first, second=second, heights_assumed=heights_assumed, tiles=tiles, matches=matches)


def _slides_by_height(baseline: np.ndarray) -> np.ndarray:
    """[K,2] pixels by which an error in assumed heights may part two views that are a [2] baseline apart."""
    furthest_px = _ASSUMED_HEIGHT_ERROR * _SEARCH.per_metre * baseline
    each_way = int(np.ceil(np.linalg.norm(furthest_px) / _SLIDE_STEP_PX))
    return np.rint(np.linspace(-furthest_px, furthest_px, 2 * each_way + 1)).astype(int)
