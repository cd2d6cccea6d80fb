"""Finding where a drive comes by a place again, and how far its log puts the two passes apart."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from roadvggt.calibrate.poses.overlaps import Photos
from roadvggt.calibrate.poses.pairs import LOOK_AHEAD_M, MIN_LOOP_M, Pair
from roadvggt.calibrate.poses.path import unbroken_runs
from roadvggt.calibrate.poses.texture import PER_METRE, Sighting
from roadvggt.calibrate.poses.wide_search import MAX_DECK_GAP_M, REACH_M, Doubt, Fit, best_of, search_widely
from roadvggt.core.grid import runs_of
from roadvggt.geometry.ground import Ground
from roadvggt.geometry.sampling import sample_ground
from roadvggt.logs.log import Frame, travel_m

_SECTION_M = 25.0
"""Of driving. It is long enough to hold something that does not repeat, and too short for a log to drift much."""
_MIN_FRAME_STEP_M = 1.5
"""Frames that are closer add cost and no ground."""
_ASIDE_M = 6.0
"""A second pass may truly be a lane or two to the side, beyond what its log errs by."""
_HEIGHT_DRIFT_PER_M = 0.02
"""Levelled heights drift by less than this for each metre driven. A quicker climb is a ramp."""
_MAX_EARLIER_PASSES = 3
"""The nearest are tried, which bounds the cost of a place that is passed many times."""
_VIEW_REACH_M = 17.0
"""Ground that is further from a camera is too blurred to match."""
_TINY_FADE = 1e-3
"""Lets the rim of a photo count where no other shows the ground."""


class Revisit(NamedTuple):
    """A section of a drive, and the earlier passes that it may lie on. Each is given by the indices of its frames."""

    later: np.ndarray
    earlier: list[np.ndarray]


class Closure(NamedTuple):
    """How a later pass lies on an earlier one, at a frame of each."""

    earlier: int
    later: int
    fit: Fit


def find_revisits(frames: list[Frame]) -> list[Revisit]:
    """The sections that come as near to an earlier part of the drive as GPS errs."""
    travel = travel_m(frames)
    positions = np.array([frame.position for frame in frames])
    spaced = _spaced(travel)
    tree = KDTree(positions[spaced, :2])

    def earlier_near(later: int) -> np.ndarray:
        """[N] the frames of earlier passes that may be where this one is."""
        near = spaced[tree.query_ball_point(positions[later, :2], REACH_M + _ASIDE_M)]
        driven_m = travel[later] - travel[near]
        most_drift_m = np.minimum(MAX_DECK_GAP_M + _HEIGHT_DRIFT_PER_M * driven_m, REACH_M)
        return near[(driven_m > MIN_LOOP_M) & (np.abs(positions[near, 2] - positions[later, 2]) < most_drift_m)]

    found = []
    for section in _sections(frames, spaced):
        near = np.unique(np.concatenate([earlier_near(later) for later in section]))
        if not len(near):
            continue
        passes = np.split(near, 1 + np.flatnonzero(np.diff(travel[near]) > _SECTION_M))
        gaps_m = [KDTree(positions[each]).query(positions[section])[0].mean() for each in passes]
        nearest = np.argsort(gaps_m)[:_MAX_EARLIER_PASSES]
        found.append(Revisit(later=section, earlier=[passes[index] for index in nearest]))
    return found


def views_of_one_place(frames: list[Frame]) -> list[Pair]:
    """Each view with the one from an earlier pass that looks at the nearest ground, once the passes are lined up.

    Their frames need not be near: of two passes in opposite directions, the nearest frames look away from each other.
    """
    frame_indices = np.array([index for index, frame in enumerate(frames) for _ in frame.views])
    poses = np.array([view.world_from_camera for frame in frames for view in frame.views])
    targets = poses[:, :2, 3] + LOOK_AHEAD_M * poses[:, :2, 2]
    heights = np.array([_height_at(frames[index], xy) for index, xy in zip(frame_indices, targets, strict=True)])
    travel = travel_m(frames)
    spaced = np.flatnonzero(np.isin(frame_indices, _spaced(travel)))
    tree = KDTree(targets[spaced])

    pairs = []
    for later in spaced.tolist():
        near = spaced[tree.query_ball_point(targets[later], _ASIDE_M)]
        is_earlier_pass = travel[frame_indices[near]] < travel[frame_indices[later]] - MIN_LOOP_M
        is_same_deck = np.abs(heights[near] - heights[later]) < MAX_DECK_GAP_M
        candidates = near[is_earlier_pass & is_same_deck]
        if len(candidates):
            gaps_m = np.linalg.norm(targets[candidates] - targets[later], axis=1)
            pairs.append((int(candidates[gaps_m.argmin()]), later))
    return sorted(pairs)


def _height_at(frame: Frame, xy: np.ndarray) -> float:
    """Of the plane of a frame's wheels, at a [2] place."""
    up = frame.world_from_ego[:3, 2]
    return frame.position[2] - (xy - frame.position[:2]) @ up[:2] / up[2]


def _spaced(travel: np.ndarray) -> np.ndarray:
    """[N] the indices of frames that are not too close to one another, from their [frames] metres of driving."""
    return np.unique(travel // _MIN_FRAME_STEP_M, return_index=True)[1]


def _sections(frames: list[Frame], indices: np.ndarray) -> list[np.ndarray]:
    """[N] of the frames in even parts of about `_SECTION_M`, none of which spans a break."""
    travel = travel_m(frames)
    run_starts = [run.start for run in unbroken_runs(frames)]
    sections = []
    for unbroken in np.split(indices, np.unique(indices.searchsorted(run_starts))):
        if not len(unbroken):
            continue
        along_m = travel[unbroken] - travel[unbroken[0]]
        length_m = along_m[-1] + _MIN_FRAME_STEP_M
        count = max(round(length_m / _SECTION_M), 1)
        sections += [unbroken[run] for run in runs_of((count * along_m / length_m).astype(int))]
    return sections


def place_revisit(revisit: Revisit, frames: list[Frame], photos: Photos, ground: Ground) -> Closure | Doubt:
    """Its fit on the earlier pass that it is most like, or why it has none."""
    later = _sightings(revisit.later, frames, photos, ground)
    outcomes = [search_widely(_sightings(earlier, frames, photos, ground), later) for earlier in revisit.earlier]
    best = best_of(outcomes)
    if isinstance(best, Doubt):
        return best
    earlier = next(each for each, outcome in zip(revisit.earlier, outcomes, strict=True) if outcome is best)
    return Closure(
        earlier=_nearest(earlier, frames, best.centre + best.shift),
        later=_nearest(revisit.later, frames, best.centre),
        fit=best,
    )


def _sightings(indices: np.ndarray, frames: list[Frame], photos: Photos, ground: Ground) -> list[Sighting]:
    """Of each view of [N] frames. Near views far outweigh the others, as errors in pitch move their ground least."""
    first_views = np.cumsum([0, *(len(frame.views) for frame in frames)])
    sightings = []
    for index in indices:
        field = ground.under(index)
        for number, view in enumerate(frames[index].views, first_views[index]):
            samples = sample_ground(photos(number), view.world_from_camera, field, {_VIEW_REACH_M: PER_METRE})
            weights = (samples.fades + _TINY_FADE) / samples.areas**2
            sightings.append(Sighting(samples.points, samples.colors, samples.labels, weights))
    return sightings


def _nearest(indices: np.ndarray, frames: list[Frame], point: np.ndarray) -> int:
    """The one of [N] frames that is nearest to a [3] point."""
    return int(min(indices, key=lambda index: np.linalg.norm(frames[index].position - point)))
