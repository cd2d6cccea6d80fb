"""Aligning views: camera mountings, clock offsets and frame poses, refined until the views agree on the ground.

It is one sparse least-squares problem. Every unknown has a prior at zero, so what the data cannot support stays as
the log gave it.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from roadvggt.calibrate.poses.matches import Search
from roadvggt.calibrate.poses.motions import MotionFit, fit_motions
from roadvggt.calibrate.poses.overlaps import Matcher, Overlaps
from roadvggt.calibrate.poses.pairs import pairs_along, revisits, view_pairs
from roadvggt.calibrate.poses.unknowns import HELD_SIGMA, Unknowns
from roadvggt.geometry.ground import Ground
from roadvggt.logs.log import Frame
from roadvggt.runtime.context import Runtime

_PAIR_GAPS_M = (2, 5, 8)
"""Near frames share most ground, and further ones see it from another angle, which shows a mounting's error."""
_SEARCHES = (
    Search(per_metre=10, radius_px=12),
    Search(per_metre=20, radius_px=8),
    Search(per_metre=20, radius_px=5),
    Search(per_metre=20, radius_px=3),
)
"""From 1.2 m down to 15 cm, as each round leaves less error for the next."""
_REFIT_ROUND = 2
"""The ground is fitted again before this round, when the poses are nearly right."""
_CHANCE_GAIN = 2
"""In cost, for each unknown that is set free. Chance gives 1 on average, and a real rig's errors 10 to 100."""


def align_views(
    frames: list[Frame], matcher: Matcher, refit: Callable[[list[Frame]], Ground], runtime: Runtime
) -> tuple[list[Frame], Ground]:
    """The frames with their views aligned, and the ground that `refit` gave for them on the way."""
    within_frames = [(index, index) for index in range(len(frames))]
    pairs = view_pairs(frames, within_frames + pairs_along(frames, _PAIR_GAPS_M) + revisits(frames))
    unknowns = Unknowns(frames)
    prior = sparse.diags(unknowns.sigmas**-2)
    as_logged = np.zeros(len(unknowns.sigmas))

    solution = as_logged
    for round_number, search in enumerate(runtime.track("Aligning views", _SEARCHES)):
        if round_number == _REFIT_ROUND:
            matcher = matcher._replace(ground=refit(frames))
        overlaps = matcher.match(frames, pairs, search)
        fit = fit_motions(overlaps, unknowns, prior=prior, start=solution)
        if fit and search == _SEARCHES[-1]:
            fit = _without_needless_turns(fit, overlaps, unknowns, start=solution)
        solution = as_logged if fit is None else fit.solution  # what a later round cannot confirm is undone
        frames = unknowns.apply(solution)
    return frames, matcher.ground


def _without_needless_turns(fit: MotionFit, overlaps: Overlaps, unknowns: Unknowns, *, start: np.ndarray) -> MotionFit:
    """The fit with the cameras' angles and clocks as logged, unless the matches are clearly better for changing them.

    A short clip's few matches always ask for a tenth of a degree or so, which moves far ground by decimetres.
    """
    sigmas = unknowns.sigmas_with(pitch=HELD_SIGMA, yaw=HELD_SIGMA, roll=HELD_SIGMA, clock_s=HELD_SIGMA)
    held_count = np.count_nonzero(sigmas != unknowns.sigmas)
    held = fit_motions(overlaps, unknowns, prior=sparse.diags(sigmas**-2), start=start)
    if held is None or held.cost - fit.cost > _CHANCE_GAIN * held_count:
        return fit
    return held
