"""Loop closure: taking out the drift between two passes over one place, which can be far more than a frame's own error.

Only matches between passes count here. Those along the drive have small biases, which would add up and bend it.
"""

import numpy as np
from scipy import sparse

from roadvggt.calibrate.poses.matches import Search
from roadvggt.calibrate.poses.motions import solve_motions
from roadvggt.calibrate.poses.overlaps import Photos, match_views
from roadvggt.calibrate.poses.pairs import revisits, view_pairs
from roadvggt.calibrate.poses.unknowns import FrameUnknowns, Unknowns
from roadvggt.geometry.ground import Ground
from roadvggt.logs.log import Frame, travel_m
from roadvggt.runtime.context import Runtime

_SEARCHES = (
    Search(per_metre=10, radius_px=25),
    Search(per_metre=20, radius_px=24),
    Search(per_metre=20, radius_px=8),
)
"""From 2.5 m, the most drift that can be found, down to 40 cm, which is well within the alignment's reach."""

_WALK_SIGMAS = FrameUnknowns(x=0.02, y=0.02, yaw=np.radians(0.02))
"""Of the drift that one metre of driving adds."""
_MIN_STEP_M = 0.01
"""Added to each step, so that the frames of a parked car are not tied together with boundless weight."""
_MEAN_SIGMAS = FrameUnknowns(x=3, y=3, yaw=np.radians(1))
"""Of the drift's mean over `_MEAN_OVER_M`. It is loose, and only keeps the drive as a whole where it is."""
_MEAN_OVER_M = 100
_MAX_FRAME_SHARE_M = 10
"""The most driving that one frame stands for in that mean, since a jump in the recording counts as a kilometre."""

_YAW_TO_X = np.outer(FrameUnknowns(x=1, y=0, yaw=0), FrameUnknowns(x=0, y=0, yaw=1))
_YAW_TO_Y = np.outer(FrameUnknowns(x=0, y=1, yaw=0), FrameUnknowns(x=0, y=0, yaw=1))


def close_loops(frames: list[Frame], photos: Photos, ground: Ground, runtime: Runtime) -> list[Frame] | None:
    """The frames without their drift. None if the drive has no second pass, or its passes cannot be matched."""
    pairs = view_pairs(frames, revisits(frames))
    if not pairs:
        return None
    unknowns = Unknowns(frames)
    beyond_frames = slice(unknowns.frame_size, None)
    prior = sparse.block_diag([_drift_prior(frames), sparse.diags(unknowns.sigmas[beyond_frames] ** -2)])

    solution = np.zeros(len(unknowns.sigmas))
    for search in runtime.track("Lining up passes", _SEARCHES):
        overlaps = match_views(frames, pairs, photos=photos, ground=ground, search=search, threads=runtime.threads)
        found = solve_motions(overlaps, unknowns, prior=prior, start=solution)
        if found is not None:
            solution = found
            frames = unknowns.apply(solution)
    if found is None:  # the last round must confirm it
        return None
    solution[beyond_frames] = 0  # the mountings are left to the alignment, which knows more of them
    return unknowns.apply(solution)


def _drift_prior(frames: list[Frame]) -> sparse.spmatrix:
    """[3 * frames, 3 * frames] information of a random walk along the drive, in the frames' unknowns."""
    steps_m = np.diff(travel_m(frames)) + _MIN_STEP_M
    added_drift = _added_drift(frames)
    step_variances = np.outer(steps_m, np.square(_WALK_SIGMAS)).ravel()
    walk = added_drift.T @ sparse.diags(1 / step_variances) @ added_drift

    shares = np.r_[1, steps_m].clip(max=_MAX_FRAME_SHARE_M) / _MEAN_OVER_M
    anchor = sparse.diags(np.outer(shares, np.array(_MEAN_SIGMAS) ** -2).ravel())
    return walk + anchor


def _added_drift(frames: list[Frame]) -> sparse.spmatrix:
    """[3 * steps, 3 * frames] takes the frames' unknowns to the drift that each step between two frames adds.

    A frame's yaw carries all later frames round with it, and what it explains of their shift is no new drift.
    """
    step_x, step_y = np.diff([frame.position[:2] for frame in frames], axis=0).T
    before = sparse.eye(len(step_x), len(frames), k=0)
    after = sparse.eye(len(step_x), len(frames), k=1)
    change = sparse.kron(after - before, np.eye(3))
    carried_x = sparse.kron(sparse.diags(-step_y) @ before, _YAW_TO_X)
    carried_y = sparse.kron(sparse.diags(step_x) @ before, _YAW_TO_Y)
    return change - carried_x - carried_y
