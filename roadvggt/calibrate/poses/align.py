"""Camera mountings, clock offsets and frame poses, refined until the views agree on the ground.

It is one sparse least-squares problem. Every unknown has a prior at zero, so what the data cannot support stays as
the log gave it.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from roadvggt.calibrate.poses.overlaps import Overlaps, Photos, view_pairs
from roadvggt.calibrate.poses.pairs import pairs_along, revisits
from roadvggt.calibrate.poses.unknowns import Unknowns
from roadvggt.geometry.ground import Ground
from roadvggt.logs.log import Frame
from roadvggt.runtime.context import Runtime

_ROUNDS = ((10, 12), (20, 8), (20, 5), (20, 3))  # points per metre, and the search in points


def align_views(
    frames: list[Frame], photos: Photos, ground: Ground, refit: Callable[[list[Frame]], Ground], runtime: Runtime
) -> tuple[list[Frame], Ground]:
    """The ground is refitted for the last two rounds."""
    pairs = view_pairs(
        frames, [*((k, k) for k in range(len(frames))), *pairs_along(frames, (2, 5, 8)), *revisits(frames)]
    )
    unknowns = Unknowns(frames)
    solution, prior = np.zeros(len(unknowns.sigmas)), sparse.diags(unknowns.sigmas**-2)
    for per_metre, search_px in runtime.track("Aligning views", _ROUNDS):
        if (per_metre, search_px) == _ROUNDS[-2]:
            ground = refit(frames)
        found = Overlaps.of(frames, pairs, photos, ground, per_metre, search_px, runtime.threads).solved(
            unknowns.motions, prior, solution
        )
        solution = 0 * solution if found is None else found  # what a later round cannot confirm is undone
        frames = unknowns.applied(solution)
    return frames, ground
