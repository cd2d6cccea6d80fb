"""Choosing which frames and views to compare: a few for each, so that the cost grows only with the drive's length."""

import numpy as np
from scipy.spatial import KDTree

from roadvggt.logs.log import Frame, travel_m

Pair = tuple[int, int]
"""The indices of two frames, or the numbers of two views, with the earlier first."""

_MAX_ALONG_M = 25
"""Frames that are further apart along the drive share little ground."""
_MAX_STEP_M = 50
"""Yet a frame is compared with the next as long as two sweeps can meet, since nothing else ties them together."""
_REVISIT_M = 8.0
"""A second pass may be a lane or two to the side."""
MIN_LOOP_M = 50.0
"""The driving that must lie between two passes, so that a frame's own neighbours do not count as one."""
_MAX_REVISIT_HEIGHT_M = 1.5
"""A pass that is higher or lower than this is on another deck."""
LOOK_AHEAD_M = 8
"""The ground this far ahead of a camera stands for all that it sees."""
_MAX_TARGET_GAP_M = 12
"""Views that look at places further apart share little ground."""
_PARTNERS = 2
"""For each view, in each frame that its own is paired with."""


def pairs_along(frames: list[Frame], gaps_m: tuple[float, ...]) -> list[Pair]:
    """Each frame with the next, and with the first that lies each of these distances further on."""
    travel = travel_m(frames)
    last = len(frames) - 1
    pairs = set()
    for earlier in range(last):
        at_gaps = np.minimum(travel.searchsorted(travel[earlier] + np.array(gaps_m)), last)
        for later in (earlier + 1, *at_gaps.tolist()):
            reach_m = _MAX_STEP_M if later == earlier + 1 else _MAX_ALONG_M
            if later > earlier and travel[later] - travel[earlier] < reach_m:
                pairs.add((earlier, later))
    return sorted(pairs)


def revisits(frames: list[Frame]) -> list[Pair]:
    """Each frame with the nearest from an earlier pass over the same deck."""
    travel = travel_m(frames)
    positions = np.array([frame.position for frame in frames])
    _, one_per_metre = np.unique(np.floor(travel), return_index=True)  # a parked car would make every frame a neighbour
    tree = KDTree(positions[one_per_metre, :2])
    pairs = []
    for later in one_per_metre.tolist():
        near = one_per_metre[tree.query_ball_point(positions[later, :2], _REVISIT_M)]
        is_earlier_pass = travel[near] < travel[later] - MIN_LOOP_M
        is_same_deck = np.abs(positions[near, 2] - positions[later, 2]) < _MAX_REVISIT_HEIGHT_M
        candidates = near[is_earlier_pass & is_same_deck]
        if len(candidates):
            distances = np.linalg.norm(positions[candidates] - positions[later], axis=1)
            pairs.append((int(candidates[distances.argmin()]), later))
    return pairs


def view_pairs(frames: list[Frame], frame_pairs: list[Pair]) -> list[Pair]:
    """For each pair of frames, each view of the first with those of the second that look at the nearest ground.

    Views are numbered through the frames. A frame may be paired with itself.
    """
    first_views = np.cumsum([0, *(len(frame.views) for frame in frames)]).tolist()
    poses = np.array([view.world_from_camera for frame in frames for view in frame.views])
    eyes_xy = poses[:, :2, 3]
    ahead_xy = poses[:, :2, 2]
    targets = eyes_xy + LOOK_AHEAD_M * ahead_xy

    pairs = set()
    for earlier, later in frame_pairs:
        later_targets = targets[first_views[later] : first_views[later + 1]]
        wanted = _PARTNERS + 1 if earlier == later else _PARTNERS  # in its own frame, a view is its own nearest
        for view in range(first_views[earlier], first_views[earlier + 1]):
            gaps_m = np.linalg.norm(later_targets - targets[view], axis=1)
            count = min(wanted, np.count_nonzero(gaps_m < _MAX_TARGET_GAP_M))
            partners = first_views[later] + np.argsort(gaps_m)[:count]
            pairs |= {(min(view, other), max(view, other)) for other in partners.tolist() if other != view}
    return sorted(pairs)
