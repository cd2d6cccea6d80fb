"""Chaining strokes that continue one another, such as the dashes of one line, across the gaps between them.

Each stroke has two tips. Tip 2i is the start of stroke i, and tip 2i + 1 is its end.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from roadvggt.vectors.tracing import Stroke

Chain = list[Stroke]
"""Strokes in the order in which they follow each other, all facing one way."""
MayLink = Callable[[Stroke, Stroke, np.ndarray], bool]
"""Whether two strokes that are in line belong together. It also gets the [2,2] ends of the gap between them."""

_TIP_POINTS = 8
"""A tip's direction is that of the chord over this many of its stroke's points, as a single step is noisy."""
_MIN_FACING_COSINE = 0.93
"""Two tips face each other if the line turns by less than about 22 degrees from one to the other."""
_MAX_OVERLAP_M = 0.8
"""Two strokes may have been traced this far past each other's tips."""
_MAX_SIDEWAYS_M = 0.2
"""How far to the side a tip may lie across a gap of no length: about the width of a line."""
_SIDEWAYS_PER_GAP_M = 0.03
"""It may lie this much further for each metre of gap, as the tips' directions are not exact."""


class _Tip(NamedTuple):
    position: np.ndarray
    """[2] metres."""
    outward: np.ndarray
    """[2] unit vector that points out of the stroke."""


def stroke_length_m(chain: Chain) -> float:
    """The length of a chain without its gaps."""
    return sum(stroke.length_m for stroke in chain)


def centreline(chain: Chain) -> shapely.LineString:
    """The line along a chain's strokes and across its gaps."""
    return shapely.LineString(np.concatenate([stroke.points for stroke in chain]))


def chain_strokes(strokes: list[Stroke], max_gap_m: float, may_link: MayLink = lambda *_: True) -> list[Chain]:
    """Put each stroke in one chain. The shortest gaps are bridged first, and no chain is closed into a ring."""
    if not strokes:
        return []
    tips = [_last_tip(facing) for stroke in strokes for facing in (stroke.reversed(), stroke)]
    positions = np.array([tip.position for tip in tips])

    linked_to: dict[int, int] = {}
    far_end = [_other_tip(tip) for tip in range(len(tips))]  # of each chain so far, for the tips at its two ends
    for one, other in _pairs_by_distance(positions, max_gap_m):
        if one in linked_to or other in linked_to or far_end[one] == other:
            continue
        if not _are_in_line(tips[one], tips[other]):
            continue
        if may_link(strokes[one // 2], strokes[other // 2], positions[[one, other]]):
            linked_to[one] = other
            linked_to[other] = one
            first_tip = far_end[one]
            last_tip = far_end[other]
            far_end[first_tip] = last_tip
            far_end[last_tip] = first_tip

    first_tips = [tip for tip in range(len(tips)) if tip not in linked_to and tip < far_end[tip]]
    return [_chain_from(tip, strokes, linked_to) for tip in first_tips]


def _last_tip(stroke: Stroke) -> _Tip:
    points = stroke.points[-_TIP_POINTS:]
    chord = points[-1] - points[0]
    return _Tip(position=points[-1], outward=chord / np.linalg.norm(chord))


def _other_tip(tip: int) -> int:
    """Of the same stroke."""
    return tip ^ 1


def _pairs_by_distance(positions: np.ndarray, max_gap_m: float) -> list[tuple[int, int]]:
    """The pairs of [N,2] positions that are near enough, nearest first."""

    def gap_m(pair: tuple[int, int]) -> float:
        one, other = pair
        return float(np.linalg.norm(positions[one] - positions[other]))

    pairs = KDTree(positions).query_pairs(max_gap_m)
    return sorted(pairs, key=lambda pair: (gap_m(pair), pair))  # ties do not depend on the order of a set


def _are_in_line(one: _Tip, other: _Tip) -> bool:
    gap = other.position - one.position
    heading = (one.outward - other.outward) / 2
    facing_cosine = -(one.outward @ other.outward)
    ahead_m = gap @ heading
    sideways_m = abs(gap[0] * heading[1] - gap[1] * heading[0])
    if facing_cosine > _MIN_FACING_COSINE and ahead_m > -_MAX_OVERLAP_M:
        return bool(sideways_m < _MAX_SIDEWAYS_M + _SIDEWAYS_PER_GAP_M * np.linalg.norm(gap))
    return False


def _chain_from(first_tip: int, strokes: list[Stroke], linked_to: dict[int, int]) -> Chain:
    chain = []
    tip: int | None = first_tip
    while tip is not None:
        number, is_its_end = divmod(tip, 2)
        chain.append(strokes[number].reversed() if is_its_end else strokes[number])
        tip = linked_to.get(_other_tip(tip))
    return chain
