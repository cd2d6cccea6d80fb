"""Choosing which frames to compare: a few for each frame, so that the cost grows only with the drive's length."""

import numpy as np
from scipy.spatial import KDTree

from roadvggt.logs.log import Frame, travel_m

_REVISIT_M = 8.0
_APART_M = 50.0


def pairs_along(frames: list[Frame], gaps_m: tuple[float, ...]) -> list[tuple[int, int]]:
    """Each frame with the next, and with the first that lies each of these distances further on."""
    travel = travel_m(frames)
    pairs = set()
    for i in range(len(frames) - 1):
        later = {i + 1, *np.minimum(travel.searchsorted(travel[i] + np.array(gaps_m)), len(frames) - 1).tolist()}
        pairs |= {(i, j) for j in later if j > i and travel[j] - travel[i] < 25}
    return sorted(pairs)


def revisits(frames: list[Frame]) -> list[tuple[int, int]]:
    """Each frame with the nearest from an earlier pass over the same deck."""
    travel, positions = travel_m(frames), np.array([frame.position for frame in frames])
    _, spaced = np.unique(np.floor(travel), return_index=True)  # a parked car would make every frame a neighbour
    tree, pairs = KDTree(positions[spaced, :2]), []
    for j in spaced.tolist():
        near = spaced[tree.query_ball_point(positions[j, :2], _REVISIT_M)]
        near = near[(travel[near] < travel[j] - _APART_M) & (np.abs(positions[near, 2] - positions[j, 2]) < 1.5)]
        if len(near):
            pairs.append((int(near[np.linalg.norm(positions[near] - positions[j], axis=1).argmin()]), j))
    return pairs
