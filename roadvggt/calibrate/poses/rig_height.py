"""How far a rig's origin is above the ground, where no LiDAR measures it.

A camera that is higher than the log says sees the ground go by more slowly than the car drives.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from roadvggt.calibrate.poses.matches import Search
from roadvggt.calibrate.poses.motions import solve_motions
from roadvggt.calibrate.poses.noise import PoseNoise
from roadvggt.calibrate.poses.overlaps import Matcher, Overlaps
from roadvggt.calibrate.poses.pairs import Pair, pairs_along, view_pairs
from roadvggt.calibrate.poses.track import noisy_prior
from roadvggt.calibrate.poses.unknowns import HELD_SIGMA, Unknowns
from roadvggt.core.poses import rigid
from roadvggt.logs.log import Frame, travel_m

_SEARCHES = (
    Search(per_metre=10, radius_px=25),
    Search(per_metre=10, radius_px=12),
    Search(per_metre=20, radius_px=10),
    Search(per_metre=20, radius_px=5),
)
"""At first, a step may look metres shorter than it is."""
_HEIGHT_SIGMA_M = 0.5
_MIN_HEIGHT_M = 0.06
"""A smaller error is left to the alignment, which takes it for one in the cameras' mountings."""
_MIN_SIGMAS = 3
"""Noisy fixes can make a drive seem longer or shorter too, so the height must stand out from that by so much."""

_PAIR_GAP_M = 2
_SAMPLED_PLACES = 3
_PLACE_M = 15
"""One height holds for the whole drive, so so much driving at a few places is enough."""


def measure_rig_height(frames: list[Frame], matcher: Matcher, noise: PoseNoise | None) -> float | None:
    """Metres from the ground up to the origin. None if it is on the ground, or if the pictures do not show otherwise.

    `noise` is that of the poses, if they had to be steadied.
    """
    unknowns = Unknowns(frames)
    sigmas = unknowns.sigmas_with(down=_HEIGHT_SIGMA_M, clock_s=HELD_SIGMA)
    frame_pairs = pairs_along(frames, (_PAIR_GAP_M,))
    if noise:
        prior = noisy_prior(frames, noise, sigmas[unknowns.frame_size :])
        least_m = _MIN_HEIGHT_M + _MIN_SIGMAS * _height_sigma_m(frames, noise)
    else:
        prior = sparse.diags(sigmas**-2)
        least_m = _MIN_HEIGHT_M
        frame_pairs = _at_a_few_places(frames, frame_pairs)
    pairs = view_pairs(frames, frame_pairs)

    solution = np.zeros(len(sigmas))
    moved = frames
    for search in _SEARCHES:
        overlaps = matcher.match(moved, pairs, search)
        found = solve_motions(overlaps, unknowns, prior=prior, start=solution)
        if found is None:
            return None
        solution = found
        moved = unknowns.apply(solution)
        height_m = _rise_m(frames, moved, overlaps)
        if abs(height_m) < least_m:
            return None
    return height_m


def with_origin_on_ground(frames: list[Frame], height_m: float) -> list[Frame]:
    """The frames with their origin so much lower, and their sensors where they were."""
    ego_from_ground = rigid(translation=(0, 0, -height_m))
    return [replace(frame, world_from_ego=frame.world_from_ego @ ego_from_ground) for frame in frames]


def _at_a_few_places(frames: list[Frame], pairs: list[Pair]) -> list[Pair]:
    """Those of the frames' pairs that start within a few short stretches of the drive, at most one in each metre."""
    travel = travel_m(frames)
    by_metre = {int(travel[earlier]): (earlier, later) for earlier, later in pairs}
    metres = np.array(list(by_metre))
    if not len(metres):
        return []
    middle_shares = (np.arange(_SAMPLED_PLACES) + 0.5) / _SAMPLED_PLACES
    middles_m = np.quantile(metres, middle_shares, method="nearest")
    is_sampled = np.abs(metres[:, None] - middles_m).min(1) < _PLACE_M / 2
    return [by_metre[metre] for metre in metres[is_sampled].tolist()]


def _height_sigma_m(frames: list[Frame], noise: PoseNoise) -> float:
    """The error that noisy fixes leave in a camera's height, which is the share that they leave in the drive's size."""
    positions = np.array([frame.position for frame in frames])
    lever_m = np.linalg.norm(positions - positions.mean(0))
    heights_m = [view.world_from_camera[2, 3] - frame.position[2] for frame in frames for view in frame.views]
    return float(np.mean(heights_m) * noise.position_m / lever_m)


def _rise_m(before: list[Frame], after: list[Frame], overlaps: Overlaps) -> float:
    """How far the cameras have risen. Each view has a say for each of its matches."""
    heights_before, heights_after = (
        np.array([view.world_from_camera[2, 3] for frame in frames for view in frame.views])
        for frames in (before, after)
    )
    rises_m = heights_after - heights_before
    return float(np.median(rises_m[overlaps.pairs].repeat(overlaps.counts, 0)))
