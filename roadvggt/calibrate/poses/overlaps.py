"""Matching the views of a drive that look at the same ground."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from roadvggt.calibrate.poses.matches import PATCH_PX, Matches, Search, match
from roadvggt.calibrate.poses.ortho import Ortho
from roadvggt.calibrate.poses.pairs import Pair
from roadvggt.core.classes import CURB, SIDEWALK, TERRAIN
from roadvggt.geometry.ground import Ground
from roadvggt.geometry.photo import Photo
from roadvggt.geometry.sampling import Samples, sample_ground
from roadvggt.logs.log import Frame
from roadvggt.runtime.memo import shared_cache
from roadvggt.runtime.threads import Threads

Photos = Callable[[int], Photo]
"""Gives the photo of each view, numbered through the frames."""

_REACH_M = 17.0
"""Ground that is further from a camera is too blurred to match."""
_CACHED_ORTHOS = 128
"""Pairs come in the order of the drive, so a view is seldom wanted again after this many others."""

_UNEVEN_CLASSES = (TERRAIN, CURB)
"""They have no one height."""
_GROUND_SIGMA_M = 0.008
"""The error of a fitted ground's height."""
_CAMBER_SIGMA = 0.008
"""Metres by which a road leaves the plane of the wheels, for each square metre of distance to the side."""


class Overlaps(NamedTuple):
    """The matches of all the pairs of views that have any."""

    pairs: np.ndarray
    """[P,2] view numbers."""
    eyes: np.ndarray
    """[P,2,3] metres: where the two cameras were when they were matched."""
    counts: np.ndarray
    """[P] of each pair's matches."""
    matches: Matches
    """Pair after pair."""
    ground_sigmas_m: np.ndarray | float = _GROUND_SIGMA_M
    """[N] the error of the ground's height at each match, or one for all."""


class Matcher(NamedTuple):
    """All that `match_views` needs but for what changes from round to round."""

    photos: Photos
    ground: Ground
    is_assumed: bool
    threads: Threads

    def match(self, frames: list[Frame], pairs: list[Pair], search: Search) -> Overlaps:
        return match_views(frames, pairs, search=search, **self._asdict())


def match_views(
    frames: list[Frame],
    pairs: list[Pair],
    *,
    photos: Photos,
    ground: Ground,
    search: Search,
    threads: Threads,
    is_assumed: bool = False,
) -> Overlaps:
    """Draw views on the ground at these frames' poses, and match these pairs of them.

    A ground that `is_assumed` is the plane of the wheels. It is wrong on a sidewalk, and right only near the car's way.
    """
    left_out = (*_UNEVEN_CLASSES, SIDEWALK) if is_assumed else _UNEVEN_CLASSES
    frame_indices = [index for index, frame in enumerate(frames) for _ in frame.views]
    poses = [view.world_from_camera for frame in frames for view in frame.views]

    def draw(view: int) -> Ortho | None:
        field = ground.under(frame_indices[view])
        samples = sample_ground(photos(view), poses[view], field, {_REACH_M: search.per_metre})
        return _draw_ortho(samples.where(~np.isin(samples.labels, left_out)), search)

    ortho_of = shared_cache(draw, _CACHED_ORTHOS)

    def match_pair(pair: Pair) -> Matches:
        first, second = map(ortho_of, pair)
        if first is None or second is None:
            return Matches.empty()
        return match(first, second, search)

    per_pair = threads.map(match_pair, pairs)
    counts = np.array([len(matches) for matches in per_pair], int)
    has_matches = counts > 0
    matched_pairs = np.array(pairs, int).reshape(-1, 2)[has_matches]
    eyes = np.array([pose[:3, 3] for pose in poses])
    matches = Matches.joined(per_pair)
    return Overlaps(
        pairs=matched_pairs,
        eyes=eyes[matched_pairs],
        counts=counts[has_matches],
        matches=matches,
        ground_sigmas_m=_assumed_ground_sigmas_m(frames, matches.points) if is_assumed else _GROUND_SIGMA_M,
    )


def _assumed_ground_sigmas_m(frames: list[Frame], points: np.ndarray) -> np.ndarray:
    """[N] how far the road may be from the plane of the wheels, at [N,3] points."""
    poses = np.array([frame.world_from_ego for frame in frames])
    _, nearest = KDTree(poses[:, :3, 3]).query(points)
    aside_m = np.einsum("ni,ni->n", points - poses[nearest, :3, 3], poses[nearest, :3, 1])
    return np.hypot(_GROUND_SIGMA_M, _CAMBER_SIGMA * aside_m**2)


def _draw_ortho(samples: Samples, search: Search) -> Ortho | None:
    """One view's orthophoto, with a margin to search in. None if it shows less ground than one patch."""
    if len(samples) < PATCH_PX**2:
        return None
    cells = np.floor(samples.points[:, :2] * search.per_metre).astype(int)
    corner = cells.min(0) - search.radius_px
    end = cells.max(0) + search.radius_px + 1
    return Ortho.of_cells(cells, samples.colors, samples.points[:, 2], corner=corner, shape=tuple(end - corner))
