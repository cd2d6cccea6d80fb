"""The cameras' clock without LiDAR. It shows only where a turn begins or ends, which late pictures have too soon."""

import numpy as np
from scipy import sparse
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from roadvggt.calibrate.poses.matches import Search
from roadvggt.calibrate.poses.motions import MotionFit, fit_motions
from roadvggt.calibrate.poses.overlaps import Matcher, Overlaps
from roadvggt.calibrate.poses.pairs import Pair, pairs_along, view_pairs
from roadvggt.calibrate.poses.path import with_later_pictures
from roadvggt.calibrate.poses.unknowns import HELD_SIGMA, Unknowns
from roadvggt.logs.log import Frame, motion_rates

_PLACE_S = 6
"""Of driving, about the sharpest start or end of a turn. No more is matched, however long the drive."""
_MIN_TURN_RATE_CHANGE = np.radians(6)
"""Per second. A drive with no more than this cannot show its clock."""
_MAX_PAIRS = 40
"""Of frames."""
_PAIR_GAPS_M = (2, 5)
_SEARCH = Search(per_metre=20, radius_px=16)
_ROUNDS = 3
"""Each finds most of what the last one left."""

_CLOCK_SIGMA_S = 0.5
_HEIGHT_SIGMA_M = 0.3
"""The cameras' heights are not yet known, and the clock must not answer for them."""
_MAX_COST_AT_FIRST = 0.97
"""Unless a free clock cuts the cost to this share at once, the search ends there, as it does on sound drives."""
_MAX_REMAINING_COST = 0.8
"""In the end, an offset must cut the cost of a match to this share of what it is with none."""


def measure_clock_in_turn(frames: list[Frame], matcher: Matcher) -> float | None:
    """The seconds to add to the pictures' times. None if they are right, or if nothing shows that they are not."""
    pairs = view_pairs(frames, _pairs_in_turn(frames))
    if not pairs:
        return None
    overlaps = matcher.match(frames, pairs, _SEARCH)
    held, _ = _fit(frames, overlaps, HELD_SIGMA)
    free, offset_s = _fit(frames, overlaps, _CLOCK_SIGMA_S)
    if held is None or free is None or free.cost > _MAX_COST_AT_FIRST * held.cost:
        return None
    cost_as_logged = held.cost / len(overlaps.matches)

    for _ in range(_ROUNDS - 1):
        retimed = with_later_pictures(frames, offset_s)
        overlaps = matcher.match(retimed, pairs, _SEARCH)
        free, left_s = _fit(retimed, overlaps, _CLOCK_SIGMA_S)
        if free is None:
            return None
        offset_s += left_s
    return offset_s if free.cost / len(overlaps.matches) < _MAX_REMAINING_COST * cost_as_logged else None


def _pairs_in_turn(frames: list[Frame]) -> list[Pair]:
    """The pairs of frames about the place where the rate of turn changes most, if it changes enough."""
    times_s = np.array([frame.time_s for frame in frames])
    turn_rates = np.array([motion_rates(frames, index).turn_rate[2] for index in range(len(frames))])
    window = int(np.median(times_s.searchsorted(times_s + _PLACE_S) - np.arange(len(frames))))
    changes = maximum_filter1d(turn_rates, window) - minimum_filter1d(turn_rates, window)
    if changes.max() < _MIN_TURN_RATE_CHANGE:
        return []
    is_near = np.abs(times_s - times_s[changes.argmax()]) < _PLACE_S
    pairs = [pair for pair in pairs_along(frames, _PAIR_GAPS_M) if is_near[list(pair)].all()]
    return pairs[:: 1 + len(pairs) // _MAX_PAIRS]


def _fit(frames: list[Frame], overlaps: Overlaps, clock_sigma_s: float) -> tuple[MotionFit | None, float]:
    """A fit under this prior on the clocks, and the median of their offsets, which is 0 if there is no fit."""
    unknowns = Unknowns(frames)
    sigmas = unknowns.sigmas_with(down=_HEIGHT_SIGMA_M, clock_s=clock_sigma_s)
    fit = fit_motions(overlaps, unknowns, prior=sparse.diags(sigmas**-2), start=np.zeros(len(sigmas)))
    return fit, float(np.median(fit.solution[unknowns.of_cameras["clock_s"]])) if fit else 0.0
