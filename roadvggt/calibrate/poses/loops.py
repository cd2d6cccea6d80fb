"""Taking out the drift between two passes over one place, which can be far more than any frame's own error.

Only matches between passes count here. Those along the drive have small biases, which would add up and bend it.
"""

import numpy as np
from scipy import sparse

from roadvggt.calibrate.poses.overlaps import Overlaps, Photos, view_pairs
from roadvggt.calibrate.poses.pairs import revisits
from roadvggt.calibrate.poses.unknowns import Unknowns
from roadvggt.geometry.ground import Ground
from roadvggt.logs.log import Frame, travel_m
from roadvggt.runtime.context import Runtime

_ROUNDS = ((10, 25), (20, 24), (20, 8))  # points per metre, and the search in points
# Standard deviations of x, y and yaw: of the drift over one metre, and of its mean over a hundred.
_WANDER, _DRIFT = np.array([0.02, 0.02, np.radians(0.02)]), np.array([3, 3, np.radians(1)])


def _drift_prior(frames: list[Frame]) -> sparse.spmatrix:
    """A random walk along the drive, in which a turn carries all later frames round with it."""
    steps = np.diff(travel_m(frames)) + 0.01
    east, north = np.diff([frame.position[:2] for frame in frames], axis=0).T
    before, after = (sparse.eye(len(steps), len(frames), k) for k in (0, 1))
    change = sparse.kron(after - before, np.eye(3))
    for axis, arms in enumerate((north, -east)):
        change += sparse.kron(sparse.diags(arms) @ before, np.outer(np.eye(3)[axis], (0, 0, 1)))
    walk = change.T @ sparse.diags(1 / np.outer(steps, _WANDER**2).ravel()) @ change
    return walk + sparse.diags(np.outer(np.r_[1, steps].clip(max=10) / 100, _DRIFT**-2).ravel())


def close_loops(frames: list[Frame], photos: Photos, ground: Ground, runtime: Runtime) -> list[Frame] | None:
    """The frames without their drift. None if the drive has no second pass, or its passes cannot be matched."""
    if not (pairs := view_pairs(frames, revisits(frames))):
        return None
    unknowns, moved = Unknowns(frames), frames
    own, solution = 3 * len(frames), np.zeros(len(unknowns.sigmas))
    prior = sparse.block_diag([_drift_prior(frames), sparse.diags(unknowns.sigmas[own:] ** -2)])
    for per_metre, search_px in runtime.track("Lining up passes", _ROUNDS):
        found = Overlaps.of(moved, pairs, photos, ground, per_metre, search_px, runtime.threads).solved(
            unknowns.motions, prior, solution
        )
        if found is not None:
            solution, moved = found, unknowns.applied(found)
    if found is None:  # the last round must confirm it
        return None
    solution[own:] = 0  # the mountings are left to the alignment, which knows more of them
    return unknowns.applied(solution)
