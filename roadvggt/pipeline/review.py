"""The lists that an annotator steps through, in the order of the drive."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from roadvggt.core.classes import CARRIAGEWAY
from roadvggt.core.columns import MEAN, TRUST
from roadvggt.core.grid import cell_keys
from roadvggt.fusion.rows import Rows
from roadvggt.fusion.surface import Surface
from roadvggt.pipeline.workspace import Workspace
from roadvggt.vectors.feature import SPOTS, Feature

REVIEW_LISTS = ("Proposals", "My work", "Notes and flags", "Disputed spots")
_SPOT_M, _SPOTS_APART_M = 1.0, 4.0


class Rank(NamedTuple):
    frame: int
    """The nearest. For a disputed spot, its place in the list."""
    distance_m: float = 0.0
    id: str = ""


class ReviewStop(NamedTuple):
    rank: Rank
    point: np.ndarray
    """[3] in the world."""
    feature: Feature | None


def review_stops(work: Workspace, review_list: str) -> list[ReviewStop]:
    if review_list == "Disputed spots":
        return [ReviewStop(Rank(place), point, None) for place, point in enumerate(disputed_spots(work.road.surface))]
    path = KDTree(np.array(work.road.survey.trajectory)[:, :3, 3])
    stops = []
    for feature in work.annotations.features.values():
        if _is_listed(feature, review_list):
            middle = np.array(feature.points[len(feature.points) // 2])
            distance_m, frame = path.query(middle)
            stops.append(ReviewStop(Rank(int(frame), float(distance_m), feature.id), middle, feature))
    return sorted(stops, key=lambda stop: stop.rank)


def next_stop(stops: list[ReviewStop], last: Rank | None, forward: bool) -> int:
    """The index to go to. It follows from the last stop's rank, since a verdict takes a proposal off its list."""
    if forward:
        return sum(last is not None and stop.rank <= last for stop in stops) % len(stops)
    return (sum(last is not None and stop.rank < last for stop in stops) - 1) % len(stops)


def _is_listed(feature: Feature, review_list: str) -> bool:
    if review_list == "Proposals":
        return feature.status == "proposed" and feature.kind != "paint"
    return feature.status != "proposed" if review_list == "My work" else feature.kind in SPOTS


def _spots(rows: Rows) -> np.ndarray:
    """For each square of carriageway: a point of it, its summed disagreement, and its number of Gaussians."""
    values = rows.values.numpy()[np.isin(rows.labels.numpy(), CARRIAGEWAY)][::4]
    _, first, spot, sizes = np.unique(
        cell_keys(values[:, :2], _SPOT_M), return_index=True, return_inverse=True, return_counts=True
    )
    return np.c_[values[first, MEAN], np.bincount(spot, values[:, TRUST.stop - 1]), sizes]


@lru_cache(1)
def disputed_spots(surface: Surface, count: int = 30) -> np.ndarray:
    """[N,3] world points on the carriageway where views disagree most, worst first."""
    spots = np.concatenate([np.empty((0, 5)), *surface.each(_spots)])
    points, scores = spots[:, :3], spots[:, 3] / np.maximum(spots[:, 4], spots[:, 4].max(initial=1) / 4)
    chosen: list[np.ndarray] = []
    while len(chosen) < count and scores.max(initial=0) > 0:
        chosen.append(points[scores.argmax()])
        scores[np.linalg.norm(points - chosen[-1], axis=1) < _SPOTS_APART_M] = 0
    return np.reshape(chosen, (-1, 3)) + surface.origin
