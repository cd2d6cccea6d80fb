"""Camera mountings, clock offsets and frame poses, refined until the views agree on the ground.

It is one sparse least-squares problem. Every unknown has a prior at zero, so what the data cannot support stays as
the log gave it.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from roadvggt.calibrate.ground import Ground
from roadvggt.calibrate.overlaps import Overlaps, Photos, view_pairs
from roadvggt.calibrate.pairs import pairs_along, revisits
from roadvggt.calibrate.unknowns import Unknowns
from roadvggt.logs.log import Frame
from roadvggt.progress import Progress, tracked

_ROUNDS = ((10, 12), (20, 8), (20, 5), (20, 3))  # points per metre, and the search in points


def aligned(
    frames: list[Frame], photos: Photos, ground: Ground, refit: Callable[[list[Frame]], Ground], progress: Progress
) -> tuple[list[Frame], Ground]:
    """The ground is refitted for the last two rounds."""
    pairs = view_pairs(
        frames, [*((k, k) for k in range(len(frames))), *pairs_along(frames, (2, 5, 8)), *revisits(frames)]
    )
    unknowns = Unknowns(frames)
    solution, prior = np.zeros(len(unknowns.sigmas)), sparse.diags(unknowns.sigmas**-2)
    for per_metre, search_px in tracked(progress, "Aligning views", _ROUNDS):
        if (per_metre, search_px) == _ROUNDS[-2]:
            ground = refit(frames)
        found = Overlaps.of(frames, pairs, photos, ground, per_metre, search_px).solved(
            unknowns.motions, prior, solution
        )
        solution = 0 * solution if found is None else found  # what a later round cannot confirm is undone
        frames = unknowns.applied(solution)
    return frames, ground
