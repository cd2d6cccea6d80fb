"""Steps along a drive: which views are compared, and whether those of each step agree."""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from roadvggt.calibrate.poses.pairs import Pair, revisits, view_pairs
from roadvggt.check.agreement.links import Link, Scene
from roadvggt.check.agreement.tiles import TileCounts
from roadvggt.logs.log import Frame, travel_m
from roadvggt.runtime.threads import Threads

_STEP_M = 3.0
"""Far enough for a wrong pose or lens to show, and near enough for two views to share most of their ground."""
_STEP_S = 0.95
"""A step also ends after about a second, since the car may be moving while its logged position is stuck."""

_MIN_ALIKE_SHARE = 0.3
"""Of a step's tiles. Sound drives have 0.4 at night and 0.9 by day, and wrong poses give under 0.1."""
_MIN_OF_USUAL_SHARE = 0.6
"""Nor may it fall below this much of what the steps around it have, as when it has slipped by a zebra's stripe."""
_USUAL_WITHIN_STEPS = 3
_MIN_ALIKE_SHARE_ASSUMED = 0.2
"""Lower, as a real road leaves the plane of the wheels by more than slides can make up for."""
_MIN_ALIKE_TILES = 3
"""Fewer may be chance."""
_MIN_TEXTURED_TILES = 4
"""With fewer, one moving shadow could be all the texture that there is."""
_MIN_GAPS = 5
"""Fewer give no figure."""
_CLOSE_M = 0.04
"""Matches this close both ways show that views agree, though rain or glare leaves few of their tiles alike."""
_MIN_APART_GAPS = 8
_APART_M = 0.08
"""With half of so many matches further apart, views do not agree, though stripes may leave many tiles alike."""
_GAP_PERCENTILE = 75
"""Not the median: half of a road's matches may lie on lines, which are blind to any error along them."""


class Outcome(Enum):
    """Of comparing some views."""

    AGREE = auto()
    DISAGREE = auto()
    """They have plenty of texture, and it does not match."""
    BLANK = auto()
    """They do not match, but they show too little to be sure that they should."""


class Step(NamedTuple):
    """The links from one frame to a later one."""

    first_frame: int
    last_frame: int
    links: list[Link]
    outcome: Outcome
    with_earlier_pass: Outcome
    """Of its last frame against an earlier pass over that place. With no such pass, nothing speaks against it."""

    @property
    def heights_assumed(self) -> bool:
        return any(link.heights_assumed for link in self.links)


class Comparisons(NamedTuple):
    """All that was compared on a drive, in its order."""

    steps: list[Step]
    within_frames: list[Link]
    """Between the cameras of one frame. They say nothing of the car's poses, so they are in no step."""

    @property
    def links(self) -> list[Link]:
        return [link for step in self.steps for link in step.links] + self.within_frames


def typical_gap_m(gaps_m: Sequence[np.ndarray], min_count: int = _MIN_GAPS) -> float | None:
    """What three in four of the gaps in these [M] arrays are within. None if there are too few."""
    joined = np.concatenate([np.empty(0), *gaps_m])
    return float(np.percentile(joined, _GAP_PERCENTILE)) if len(joined) >= min_count else None


def outcome_of(links: list[Link], usual_share: float = 0) -> Outcome:
    """Of these links taken together. `usual_share` is how many of the tiles are alike in the steps around them."""
    tiles = _total_tiles(links)
    if _agree(links, tiles, usual_share):
        return Outcome.AGREE
    is_textured = tiles.textured >= _MIN_TEXTURED_TILES
    return Outcome.DISAGREE if is_textured else Outcome.BLANK


def _total_tiles(links: list[Link]) -> TileCounts:
    return TileCounts.total([link.tiles for link in links])


def _agree(links: list[Link], tiles: TileCounts, usual_share: float) -> bool:
    full_gap_m = typical_gap_m([link.gaps_m(directions=2) for link in links])
    if full_gap_m is not None and full_gap_m < _CLOSE_M:
        return True
    if tiles.alike < _MIN_ALIKE_TILES:
        return False
    if any(link.heights_assumed for link in links):
        return tiles.alike_share >= _MIN_ALIKE_SHARE_ASSUMED
    gaps_m = np.concatenate([link.gaps_m() for link in links])
    are_apart = len(gaps_m) >= _MIN_APART_GAPS and np.median(gaps_m) > _APART_M
    return tiles.alike_share >= max(_MIN_ALIKE_SHARE, _MIN_OF_USUAL_SHARE * usual_share) and not are_apart


def choose_stations(frames: list[Frame], withheld: frozenset[int]) -> list[int]:
    """The indices of the frames at which steps start and end. The first and last with a picture are among them."""
    travel = travel_m(frames)
    usable = [index for index, frame in enumerate(frames) if frame.views and index not in withheld]
    stations = usable[:1]
    for index in usable[1:]:
        last = stations[-1]
        is_far_enough = travel[index] - travel[last] >= _STEP_M
        is_late_enough = frames[index].time_s - frames[last].time_s >= _STEP_S
        if is_far_enough or is_late_enough or index == usable[-1]:
            stations.append(index)
    return stations


def compare_along(frames: list[Frame], stations: list[int], scene: Scene, threads: Threads) -> Comparisons:
    """Compare each station with the one before it, with itself, and with any earlier pass over its place."""
    ends = list(pairwise(stations))
    own = [(station, station) for station in stations]
    passed_before = [(stations[earlier], stations[later]) for earlier, later in revisits([frames[i] for i in stations])]
    links_of = defaultdict[Pair, list[Link]](list)
    for link in scene.compare(view_pairs(frames, ends + own + passed_before), threads):
        links_of[link.first.frame_index, link.second.frame_index].append(link)

    with_earlier_pass = {later: outcome_of(links_of[earlier, later]) for earlier, later in passed_before}
    alike_shares = [_total_tiles(links_of[pair]).alike_share for pair in ends]
    usual_shares = median_filter(alike_shares, size=2 * _USUAL_WITHIN_STEPS + 1, mode="reflect")
    steps = [
        Step(
            first_frame=first,
            last_frame=last,
            links=links_of[first, last],
            outcome=outcome_of(links_of[first, last], usual_share),
            with_earlier_pass=with_earlier_pass.get(last, Outcome.AGREE),
        )
        for (first, last), usual_share in zip(ends, usual_shares, strict=True)
    ]
    return Comparisons(steps, within_frames=[link for pair in own for link in links_of[pair]])
