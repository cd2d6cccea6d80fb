"""Finding a noisy drive's track from its pictures, which give each step far better than the log's fixes do.

The fixes still place the drive as a whole, and keep a long one from drifting.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from roadvggt.calibrate.poses.matches import Search
from roadvggt.calibrate.poses.motions import solve_motions
from roadvggt.calibrate.poses.noise import PoseNoise
from roadvggt.calibrate.poses.overlaps import Matcher
from roadvggt.calibrate.poses.pairs import pairs_along, view_pairs
from roadvggt.calibrate.poses.steady import track_information
from roadvggt.calibrate.poses.unknowns import HELD_SIGMA, Unknowns
from roadvggt.core.poses import rigid
from roadvggt.logs.log import Frame
from roadvggt.runtime.context import Runtime


class Round(NamedTuple):
    """One round of matching, between frames that lie so far apart."""

    search: Search
    pair_gaps_m: tuple[float, ...]


ROUGH_ROUNDS = (
    Round(Search(per_metre=10, radius_px=15), pair_gaps_m=(2,)),
    Round(Search(per_metre=10, radius_px=8), pair_gaps_m=(2, 5)),
    Round(Search(per_metre=20, radius_px=8), pair_gaps_m=(2, 5, 8)),
)
"""Steadied frames err more the further they are apart, so near ones are matched first."""
FINE_ROUNDS = (
    Round(Search(per_metre=20, radius_px=6), pair_gaps_m=(2, 5, 8)),
    Round(Search(per_metre=20, radius_px=3), pair_gaps_m=(2, 5, 8)),
)
"""For a ground that was fitted after the rough rounds."""

_CAMERA_HEIGHT_SIGMA_M = 0.003
"""A camera's height sets the scale of what it sees, and the fixes of a short drive know that far less well."""


def follow_track(
    frames: list[Frame], matcher: Matcher, noise: PoseNoise, rounds: tuple[Round, ...], runtime: Runtime
) -> list[Frame]:
    """Steadied frames, moved until their views agree. Where the ground shows nothing, they stay on their path."""
    unknowns = Unknowns(frames)
    # A clock would only slide the pictures along the frames.
    sigmas = unknowns.sigmas_with(down=_CAMERA_HEIGHT_SIGMA_M, clock_s=HELD_SIGMA)
    prior = noisy_prior(frames, noise, sigmas[unknowns.frame_size :])

    solution = np.zeros(len(sigmas))
    moved = frames
    for search, pair_gaps_m in runtime.track("Finding the track", rounds):
        pairs = view_pairs(moved, pairs_along(moved, pair_gaps_m))
        overlaps = matcher.match(moved, pairs, search)
        found = solve_motions(overlaps, unknowns, prior=prior, start=solution)
        if found is not None:
            solution = found
            moved = list(map(_on_its_slope, frames, unknowns.apply(solution)))
    return moved


def noisy_prior(frames: list[Frame], noise: PoseNoise, other_sigmas: np.ndarray) -> sparse.spmatrix:
    """[U,U] information about steadied frames' `Unknowns`, given the sigmas of those that are not the frames' own."""
    return sparse.block_diag([track_information(frames, noise), sparse.diags(other_sigmas**-2)])


def _on_its_slope(before: Frame, after: Frame) -> Frame:
    """A frame that was shifted on the level, lifted as far as the road rises on the way."""
    up = before.world_from_ego[:3, 2]
    climb_m = -(after.position - before.position) @ up / up[2]
    return after.moved(rigid(translation=(0, 0, climb_m)))
