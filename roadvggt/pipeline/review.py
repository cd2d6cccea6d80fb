"""The lists that an annotator steps through: features in the order of the drive, and disputed spots worst first."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from roadvggt.pipeline.workspace import Workspace
from roadvggt.vectors.feature import SPOTS, Feature

REVIEW_LISTS = ("Proposals", "My work", "Notes and flags", "Disputed spots")


class Rank(NamedTuple):
    """What a review list is sorted by. It stays the same while other stops come and go."""

    frame: int
    """The nearest. For a disputed spot, its place in the list."""
    distance_m: float = 0.0
    """From the car at that frame."""
    id: str = ""
    """The feature's, to settle a tie."""


class ReviewStop(NamedTuple):
    """One place that a review goes to."""

    rank: Rank
    point: np.ndarray
    """[3] in the world."""
    feature: Feature | None
    """None for a disputed spot."""


def review_stops(work: Workspace, review_list: str) -> list[ReviewStop]:
    """The stops of one of `REVIEW_LISTS`, in order."""
    if review_list == "Disputed spots":
        return [ReviewStop(Rank(place), point, feature=None) for place, point in enumerate(work.disputed_spots)]

    car_positions = KDTree(np.array(work.road.survey.trajectory)[:, :3, 3])
    stops = []
    for feature in work.annotations.features.values():
        if _is_listed(feature, review_list):
            middle = np.array(feature.points[len(feature.points) // 2])
            distance_m, frame = car_positions.query(middle)
            rank = Rank(int(frame), float(distance_m), feature.id)
            stops.append(ReviewStop(rank, middle, feature))
    return sorted(stops, key=lambda stop: stop.rank)


def next_stop(stops: list[ReviewStop], last: Rank | None, forward: bool) -> int:
    """The index of the stop after or before the last one, going round at the ends.

    It follows from the last stop's rank, and not its index, since a verdict takes a proposal off its list.
    """
    if last is None:
        index = 0 if forward else -1
    elif forward:
        index = sum(stop.rank <= last for stop in stops)
    else:
        index = sum(stop.rank < last for stop in stops) - 1
    return index % len(stops)


def _is_listed(feature: Feature, review_list: str) -> bool:
    if review_list == "Proposals":
        return feature.status == "proposed" and feature.kind != "paint"
    if review_list == "My work":
        return feature.status != "proposed"
    return feature.kind in SPOTS
