"""Finding where one pass over a place lies on another, as far off as GPS can put it.

Every shift and a few turns are scored by correlating the two textures. Dashes, zebras and lanes repeat, so the best
counts only if it clearly beats every other. Second passes within a drive and merged maps are both placed by it.
"""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import cv2
import numpy as np

from roadvggt.calibrate.poses.ortho import Ortho
from roadvggt.calibrate.poses.texture import PER_METRE, Sighting, draw_texture
from roadvggt.core.poses import nudge

REACH_M = 12
"""In x, y and height. GPS errs by up to about 10 m, and a peak must lie inside the search to be seen whole."""
MAX_DECK_GAP_M = 1.5
"""Passes that differ in height by more may be two decks."""
MIN_OVERLAP_M2 = 25.0
"""Less than this holds too little to match."""

_REACH_PX = REACH_M * PER_METRE
_YAWS = np.radians(np.linspace(-6, 6, 17))
"""Two headings from GPS differ by a few degrees. Half a step moves ground 15 m away by one pixel."""

_SLIVER_PX = 3 * PER_METRE**2
"""Added to each overlap, so that a sliver cannot score well by chance."""
_MIN_OVERLAP_PX = MIN_OVERLAP_M2 * PER_METRE**2
_MIN_SCORE = 30
"""Unrelated roads reach about 20 somewhere in the search, and two passes over one road by day 40 and more."""
_MIN_LEAD = 1.4
"""The best score over that of any other place."""
_PEAK_M = 1.2
"""A shift this near to the best is the same place. Far ground is smeared along the road by as much."""
_MIN_RIVAL_OVERLAP = 0.3
"""A rival with this share of the best's overlap or more is scored as if it had all of it. Less is just an edge."""

_AS_LOGGED_PX = 6
"""A shift of up to this in x and y leaves a pass where it was logged, within the errors of a good log."""
_MIN_LOGGED_SCORE = 0.9
"""Of the best score. With this much, nothing speaks against the place that was logged."""

_MAX_RIDGE_M = 0.5
"""Rivals that lie this near to one line differ only in how far along the road they are."""
_MAX_SIDESTEP_M = 2.5
"""Lines alone may move a pass this far across them. It is less than a lane, which the next lane would fit too."""

_MIN_LOGGED_OVERLAP = 0.5
"""Passes that shared less than this of their ground before the fit may be two roads side by side."""
_MIN_BARE_SHARE = 0.6
"""On one road, the bare asphalt agrees about as well as the whole. On its twin only the paint does."""


class Doubt(Enum):
    """Why two passes have no fit, the most telling cause first. Each value ends a sentence about them."""

    REPEATS = "several shifts fit about equally well, as lines, dashes and lanes repeat"
    UNLIKE = f"no shift of up to {REACH_M} m makes anything but plain lines agree"
    UNPROVEN = "they fit where they were logged, but not clearly better than elsewhere"
    TWIN_DECK = "one lies above the other, with markings that agree but no asphalt that shows them to be one road"
    OTHER_DECK = "one lies above the other, and nothing shows them to be one road"
    APART = "they share no ground"


class Fit(NamedTuple):
    """The motion that lays the moving pass on the fixed one."""

    centre: np.ndarray
    """[3] of the ground that they share, before the motion."""
    shift: np.ndarray
    """[3] metres by which that centre moves."""
    yaw: float
    """Radians about it."""
    score: float
    across: np.ndarray | None = None
    """[2] the only direction in which the shift is known, if the road looks alike all along itself.

    The yaw is then unknown too.
    """

    @property
    def motion(self) -> np.ndarray:
        """[4,4]."""
        return nudge(self.shift, (0, 0, self.yaw), about=self.centre)


def search_widely(fixed: Sequence[Sighting], moving: Sequence[Sighting]) -> Fit | Doubt:
    """Lay the second pass on the first, or say why not. The second should be some tens of metres long."""
    paving = _correlate([each.paving() for each in fixed], [each.paving() for each in moving])
    if paving is None:
        return Doubt.APART
    fit = paving.fit()
    is_clear = isinstance(fit, Fit) and fit.across is None
    if not is_clear and paving.fits_as_logged():
        return paving.explain(Doubt.UNPROVEN)
    if isinstance(fit, Doubt):
        return paving.explain(fit)
    if abs(fit.shift[2]) > REACH_M:
        return Doubt.OTHER_DECK
    if abs(fit.shift[2]) < MAX_DECK_GAP_M and paving.logged_overlap_share() >= _MIN_LOGGED_OVERLAP:
        return fit

    # A car park's floors and aisles are painted alike, so only stains and cracks show that two of them are one.
    bare = _correlate([each.bare_road() for each in fixed], [each.bare_road() for each in moving])
    if bare is not None and bare.agreement > _MIN_BARE_SHARE * paving.agreement:
        bare_fit = bare.fit()
        if isinstance(bare_fit, Fit) and bare_fit.across is None:
            return bare_fit
    return paving.explain(Doubt.REPEATS)


def best_of(outcomes: Sequence[Fit | Doubt]) -> Fit | Doubt:
    """Of several searches, the best whole fit, or else the best one across the road, or the most telling doubt."""
    fits = [outcome for outcome in outcomes if isinstance(outcome, Fit)]
    if fits:
        return max(fits, key=lambda fit: (fit.across is None, fit.score))
    return next((doubt for doubt in Doubt if doubt in outcomes), Doubt.APART)


def _correlate(fixed: Sequence[Sighting], moving: Sequence[Sighting]) -> "_Correlation | None":
    """None if the moving pass shows too little."""
    cells = np.concatenate([np.empty((0, 2), int), *(each.cells for each in moving)])
    if len(cells) < _MIN_OVERLAP_PX:
        return None
    low = cells.min(0)
    high = cells.max(0) + 1
    return _Correlation(draw_texture(fixed, low - _REACH_PX, high + _REACH_PX), draw_texture(moving, low, high))


class _Correlation:
    """The scores of two textures at Y yaws and S x S shifts. The fixed one has a margin of the reach all round.

    A score is about the correlation times the root of the pixels that overlap, so chance gives the same at any overlap.
    """

    def __init__(self, fixed: Ortho, moving: Ortho) -> None:
        self._fixed = fixed
        self._moving = moving
        self._pivot_px = (np.array(moving.seen.shape) - 1) / 2
        overlaps = cv2.matchTemplate(fixed.seen, moving.seen, cv2.TM_CCORR)
        self._overlaps_px = np.maximum(overlaps, 0) + _SLIVER_PX
        products = [cv2.matchTemplate(fixed.detail, self._turned(moving.detail, yaw), cv2.TM_CCORR) for yaw in _YAWS]
        self._scores = np.array(products) / np.sqrt(self._overlaps_px)

        yaw_index, *shift_index = np.unravel_index(self._scores.argmax(), self._scores.shape)
        self._best_score = float(self._scores.max())
        self._best_yaw = float(_YAWS[yaw_index])
        self._best_shift_px = np.array(shift_index) - _REACH_PX
        self._best_overlap_px = float(self._overlaps_px[tuple(shift_index)])

    @property
    def agreement(self) -> float:
        """The correlation at the best place."""
        return self._best_score / np.sqrt(self._best_overlap_px)

    def fit(self) -> Fit | Doubt:
        """The best place, if it is clearly that."""
        pixels, gaps_m = self._shared(self._best_yaw, self._best_shift_px)
        is_inside = np.abs(self._best_shift_px).max() < _REACH_PX
        if self._best_score < _MIN_SCORE or not is_inside or len(pixels) < _MIN_OVERLAP_PX:
            return Doubt.UNLIKE

        centre_px = pixels.mean(0)
        height_m = self._moving.heights[tuple(pixels.T)].mean(dtype=float)
        centre = np.r_[(self._moving.corner + centre_px + 0.5) / PER_METRE, height_m]
        shift = (self._best_shift_px + self._swing_px(centre_px, self._best_yaw)) / PER_METRE
        best = Fit(centre=centre, shift=np.r_[shift, np.median(gaps_m)], yaw=self._best_yaw, score=self._best_score)

        contenders = self._contenders(centre_px)
        if np.linalg.norm(contenders - shift, axis=1).max() < _PEAK_M:
            return best
        return _fit_across(best, contenders, self._gap_as_logged_m())

    def explain(self, doubt: Doubt) -> Doubt:
        """Why there is no fit, allowing that the passes need none if they do not lie on one another as logged."""
        gap_m = self._gap_as_logged_m()
        if gap_m is None:
            return Doubt.APART
        if abs(gap_m) < MAX_DECK_GAP_M:
            return doubt
        return Doubt.TWIN_DECK if self._best_score >= _MIN_SCORE else Doubt.OTHER_DECK

    def fits_as_logged(self) -> bool:
        """Whether the passes fit about as well where they were logged as anywhere."""
        near = slice(_REACH_PX - _AS_LOGGED_PX, _REACH_PX + _AS_LOGGED_PX + 1)
        return bool(self._scores[:, near, near].max() > _MIN_LOGGED_SCORE * self._best_score)

    def logged_overlap_share(self) -> float:
        """The ground that the passes share before any motion, over what they share at the best place."""
        return float(self._overlaps_px[_REACH_PX, _REACH_PX] / self._best_overlap_px)

    def _gap_as_logged_m(self) -> float | None:
        """How much higher the fixed pass is before any motion. None if they then share too little ground."""
        _, gaps_m = self._shared(0, np.zeros(2, int))
        return float(np.median(gaps_m)) if len(gaps_m) >= _MIN_OVERLAP_PX else None

    def _contenders(self, centre_px: np.ndarray) -> np.ndarray:
        """[N,2] metres by which a [2] pixel moves, at the best place and at each that it does not clearly beat."""
        overlap_shares = np.minimum(self._overlaps_px / self._best_overlap_px, 1)
        handicaps = np.where(overlap_shares < _MIN_RIVAL_OVERLAP, 1, np.sqrt(overlap_shares))
        is_close = self._scores / handicaps > self._best_score / _MIN_LEAD
        per_yaw = [
            np.argwhere(close) - _REACH_PX + self._swing_px(centre_px, yaw)
            for close, yaw in zip(is_close, _YAWS, strict=True)
        ]
        return np.concatenate(per_yaw) / PER_METRE

    def _shared(self, yaw: float, shift_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The [N,2] moving pixels that a yaw and a [2] shift put on seen ground, and [N] how much higher that is."""
        pixels = np.argwhere(self._moving.seen)
        moved = np.rint(pixels + self._swing_px(pixels, yaw)).astype(int) + shift_px + _REACH_PX
        in_fixed = tuple(moved.clip(0, np.array(self._fixed.seen.shape) - 1).T)
        is_shared = self._fixed.seen[in_fixed] > 0
        gaps_m = self._fixed.heights[in_fixed] - self._moving.heights[tuple(pixels.T)]
        return pixels[is_shared], gaps_m[is_shared]

    def _swing_px(self, pixels: np.ndarray, yaw: float) -> np.ndarray:
        """[...,2] how far a yaw moves [...,2] pixels of the moving texture."""
        turn = nudge((0, 0, 0), (0, 0, yaw))[:2, :2]
        return (pixels - self._pivot_px) @ (turn - np.eye(2)).T

    def _turned(self, raster: np.ndarray, yaw: float) -> np.ndarray:
        """An [X,Y] raster of the moving texture, after a yaw."""
        pivot_x, pivot_y = self._pivot_px
        # OpenCV takes a raster's second index first.
        matrix = cv2.getRotationMatrix2D((pivot_y, pivot_x), np.degrees(yaw), 1)
        return cv2.warpAffine(raster, matrix, raster.shape[::-1])


def _fit_across(best: Fit, contenders: np.ndarray, gap_m: float | None) -> Fit | Doubt:
    """What [N,2] shifts that all fit well agree on: if they lie in one line, how far the pass is off across it."""
    middle = contenders.mean(0)
    _, axes = np.linalg.eigh(np.cov(contenders.T))
    across = axes[:, 0]
    is_one_line = np.abs((contenders - middle) @ across).max() < _MAX_RIDGE_M
    sidestep_m = middle @ across
    if gap_m is None or not is_one_line or abs(sidestep_m) > _MAX_SIDESTEP_M:
        return Doubt.REPEATS
    return best._replace(shift=np.r_[sidestep_m * across, gap_m], yaw=0, across=across)
