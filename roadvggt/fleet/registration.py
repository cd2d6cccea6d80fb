"""Registration: finding the rigid motion and the gain that lay one map on another.

A wide search gives it roughly. Then heights give the lift and tilt, and matches between the two maps' textures give the
shift and yaw. The two alternate, since on a slope each looks like the other.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadvggt.calibrate.poses.matches import Matches, Search, enough_agree, match
from roadvggt.calibrate.poses.wide_search import MAX_DECK_GAP_M, MIN_OVERLAP_M2, Doubt, Fit
from roadvggt.core.columns import MEAN
from roadvggt.core.errors import RoadError
from roadvggt.core.grid import cell_keys
from roadvggt.core.least_squares import RobustFit, fit_robustly
from roadvggt.core.poses import nudge, transform
from roadvggt.fleet.placed import PlacedMap
from roadvggt.fleet.sites import place_roughly, widest_gap_m
from roadvggt.fusion.surface import Surface

_MAX_SITE_GAP_M = 0.5
"""Maps that stay further apart than this at a site with a clear fit are bent, and their paint would be doubled."""
_SEARCHES = (
    Search(per_metre=10, radius_px=14),
    Search(per_metre=20, radius_px=8),
    Search(per_metre=20, radius_px=4),
)
"""The first covers what the wide search leaves. Each round leaves less error for the next."""
_WINDOW_M = 7.2
"""The side of the squares that are matched, which is a whole number of patches in each search."""
_MAX_WINDOWS = 150
"""Plenty for three unknowns, and it bounds the time that a long overlap takes."""
_TOLERANCES = (100, 30, 10, 4, 2, 1, 1)
"""In a fit's noise. They start wide, since at first even a true match is as far off as the map is."""

_MATCH_NOISE = 2
"""Of a match between two drives, in the standard deviations that it claims."""
_MAX_AGREEING_ERROR = 3
"""In those standard deviations."""
_SHIFT_PRIOR = np.diag(np.array([1, 1, np.radians(2)]) ** -2.0)
"""[3,3] information about no step in x, y (1 m) and yaw (2 degrees). It holds what plain lines leave free."""

_HEIGHT_NOISE_M = 0.02
"""Of the gap between two maps of one road."""
_TILT_PRIOR_PER_POINT = np.diag([0, 1e3, 1e3])
"""[3,3] information about no lift and no slopes. A small overlap must not tip a long map, however many its points."""
_MAX_HEIGHT_RESIDUAL_M = 0.1
"""Maps that differ by about a kerb's height everywhere are not of one surface."""
_DARK = 0.01
"""Added before taking a ratio of colours, so that black gives none that is boundless."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Registration:
    """How one map was laid on another, and how well they then agree."""

    motion: np.ndarray
    """[4,4] from the moving map's world to the fixed map's."""
    gains: np.ndarray
    """[3] factors for the moving map's colours."""
    overlap_m2: float = 0
    shift_m: float = 0
    """How far the overlap's centre moved over the ground."""
    yaw_deg: float = 0
    lift_m: float = 0
    """How far that centre rose."""
    residual_m: float = 0
    """The median distance between matched patches, after the motion."""
    worst_gap_m: float = 0
    """The most that the wide search would still move any site. It is good to about 20 cm."""
    height_residual_m: float = 0
    """The median gap in height, after the motion."""
    exposure_residual: float = 0
    """The median difference in log brightness, after the gains."""
    doubt: Doubt | None = None
    """Why it has no clear fit, if it has none. It then stays about where it was logged."""

    @property
    def caveat(self) -> str | None:
        """What the user must know of a map without a clear fit, in sentences that follow its name."""
        if self.doubt is None:
            return None
        if self.doubt is not Doubt.UNPROVEN:
            return f"overlaps no other map: {self.doubt.value}. It stays where its CRS puts it."
        return (
            f"has no clear fit on the maps before it: {self.doubt.value}. It was joined there, {self.shift_m:.2f} m "
            "from its logged place. If its log is a metre or more off, so is it."
        )

    @classmethod
    def identity(cls, doubt: Doubt | None = None) -> "Registration":
        """Of a map that stays as it is."""
        return cls(motion=np.eye(4), gains=np.ones(3), doubt=doubt)


class _Overlap(NamedTuple):
    """The ground that both maps show as paving, once they are roughly laid."""

    points: np.ndarray
    """[N,3] a sample of it, in the world."""
    centre: np.ndarray
    """[3] about which the moving map is turned and tilted."""
    area_m2: float


class _Differences(NamedTuple):
    """The fixed map less the moving one, at the points of the overlap that both still show."""

    arms: np.ndarray
    """[N,3] metres from the overlap's centre."""
    gaps_m: np.ndarray
    """[N] in height."""
    log_ratios: np.ndarray
    """[N,3] of colour."""


class _Step(NamedTuple):
    """A further motion of the moving map."""

    motion: np.ndarray
    """[4,4]."""
    residual_m: float
    """The median error that it leaves."""
    is_confirmed: bool
    """Whether the maps agree well enough after it."""


def register(fixed_surface: Surface, moving_surface: Surface) -> Registration | Doubt:
    """Lay the second map on the first, or say why no fit is clearly the best. Raises if that fit is a poor one."""
    rough = place_roughly(fixed_surface, moving_surface)
    if isinstance(rough, Doubt):
        return rough
    fixed, moving, fits = rough
    _check_sites(fits, moving.motion)
    overlap = _find_overlap(fixed, moving)
    if overlap is None:
        return Doubt.APART

    windows = _choose_windows(overlap.points)
    for search in _SEARCHES:
        moving = moving.moved(_fit_heights(fixed, moving, overlap).motion)
        slide = _fit_matches(_match_windows(fixed, moving, windows, search), overlap.centre)
        moving = moving.moved(slide.motion)
    if not slide.is_confirmed:
        raise RoadError(f"they overlap on {overlap.area_m2:,.0f} square metres, but too little there agrees in detail")

    levelling = _fit_heights(fixed, moving, overlap)
    if not levelling.is_confirmed:
        raise RoadError(
            f"their heights differ by {levelling.residual_m:.2f} m where they overlap, however they are laid"
        )
    moving = moving.moved(levelling.motion)

    log_ratios = _compare(fixed, moving, overlap).log_ratios
    log_gains = np.median(log_ratios, 0)
    brightness_errors = (log_ratios - log_gains).mean(1)
    x, y, z = overlap.centre - transform(np.linalg.inv(moving.motion), overlap.centre[None])[0]
    return Registration(
        motion=moving.motion,
        gains=np.exp(log_gains),
        overlap_m2=overlap.area_m2,
        shift_m=float(np.hypot(x, y)),
        yaw_deg=float(np.degrees(np.arctan2(moving.motion[1, 0], moving.motion[0, 0]))),
        lift_m=float(z),
        residual_m=slide.residual_m,
        worst_gap_m=_check_sites(fits, moving.motion),
        height_residual_m=levelling.residual_m,
        exposure_residual=float(np.median(np.abs(brightness_errors))),
        doubt=None if fits else Doubt.UNPROVEN,
    )


def _check_sites(fits: list[Fit], motion: np.ndarray) -> float:
    """The widest gap in metres that a [4,4] motion leaves at any of these sites. Raises if it is too wide."""
    worst_gap_m = widest_gap_m(fits, motion)
    if worst_gap_m > _MAX_SITE_GAP_M:
        raise RoadError(
            f"one is bent or stretched, so that however it is laid they stay {worst_gap_m:.1f} m apart in places. "
            "Maps of shorter parts of the drive, made with --frames, drift less"
        )
    return worst_gap_m


def _find_overlap(fixed: PlacedMap, moving: PlacedMap) -> _Overlap | None:
    surface = moving.rasters.surface
    points = transform(moving.motion, surface.sample.values[:, MEAN].double().numpy() + surface.origin)
    in_fixed = fixed.look_up(points[:, :2], near_z=0)
    in_moving = moving.look_up(points[:, :2], near_z=0)
    is_one_deck = np.abs(in_fixed.heights - points[:, 2]) < MAX_DECK_GAP_M
    shared = points[in_fixed.is_paved & in_moving.is_paved & is_one_deck]
    cells_per_point = surface.size / surface.sample.size
    area_m2 = len(shared) * cells_per_point * surface.resolution**2
    if area_m2 < MIN_OVERLAP_M2:
        return None
    return _Overlap(points=shared, centre=shared.mean(0), area_m2=area_m2)


def _choose_windows(points: np.ndarray) -> np.ndarray:
    """[W,3] the corners of squares from all over [N,3] points, each with the height of one point in it."""
    _, one_per_window = np.unique(cell_keys(points[:, :2], _WINDOW_M), return_index=True)
    stride = 1 + len(one_per_window) // _MAX_WINDOWS
    corners = points[one_per_window[::stride]]
    corners[:, :2] = np.floor(corners[:, :2] / _WINDOW_M) * _WINDOW_M
    return corners


def _match_windows(fixed: PlacedMap, moving: PlacedMap, windows: np.ndarray, search: Search) -> Matches:
    """The fixed map's patches in the moving map, within the squares at [W,3] corners."""
    per_window = []
    for corner in windows:
        fixed_ortho = fixed.draw_ortho(corner, _WINDOW_M, search)
        moving_ortho = moving.draw_ortho(corner, _WINDOW_M, search)
        per_window.append(match(fixed_ortho, moving_ortho, search))
    return Matches.joined(per_window)


def _compare(fixed: PlacedMap, moving: PlacedMap, overlap: _Overlap) -> _Differences:
    xy = overlap.points[:, :2]
    in_fixed = fixed.look_up(xy, near_z=overlap.centre[2])
    in_moving = moving.look_up(xy, near_z=overlap.centre[2])
    shared = in_fixed.is_paved & in_moving.is_paved
    ratios = (in_fixed.colors + _DARK) / (in_moving.colors + _DARK)
    return _Differences(
        arms=overlap.points[shared] - overlap.centre,
        gaps_m=(in_fixed.heights - in_moving.heights)[shared],
        log_ratios=np.log(ratios)[shared],
    )


def _fit_heights(fixed: PlacedMap, moving: PlacedMap, overlap: _Overlap) -> _Step:
    """The lift and tilt that close the gaps in height."""
    differences = _compare(fixed, moving, overlap)
    count = len(differences.gaps_m)
    median_gap_m = np.median(differences.gaps_m)
    gaps_m = differences.gaps_m - median_gap_m
    design = np.c_[np.ones(count), differences.arms[:, :2]]
    fit = _fit_linear(design[:, None], gaps_m[:, None], noise=_HEIGHT_NOISE_M, prior=count * _TILT_PRIOR_PER_POINT)

    lift_m, slope_x, slope_y = fit.solution
    motion = nudge((0, 0, lift_m + median_gap_m), (slope_y, -slope_x, 0), about=overlap.centre)
    residual_m = float(np.median(fit.errors))
    return _Step(motion=motion, residual_m=residual_m, is_confirmed=residual_m <= _MAX_HEIGHT_RESIDUAL_M)


def _fit_matches(matches: Matches, centre: np.ndarray) -> _Step:
    """The shift, and the yaw about a [3] centre, that undo the matches' shifts."""
    if not len(matches):
        return _Step(motion=np.eye(4), residual_m=np.inf, is_confirmed=False)
    arm_x, arm_y = (matches.points[:, :2] - centre[:2]).T
    by_shift = np.broadcast_to(np.eye(2), (len(matches), 2, 2))
    by_yaw = np.stack([-arm_y, arm_x], 1)
    whitening = np.linalg.cholesky(matches.information).transpose(0, 2, 1)
    design = whitening @ np.dstack([by_shift, by_yaw])
    wanted = -(whitening @ matches.shifts[..., None])[..., 0]
    fit = _fit_linear(design, wanted, noise=_MATCH_NOISE, prior=_SHIFT_PRIOR)

    x, y, yaw = fit.solution
    sigmas_per_metre = np.linalg.norm(whitening, ord=2, axis=(1, 2))  # in each match's surest direction
    return _Step(
        motion=nudge((x, y, 0), (0, 0, yaw), about=centre),
        residual_m=float(np.median(fit.errors / sigmas_per_metre)),
        is_confirmed=enough_agree(fit.errors < _MAX_AGREEING_ERROR),
    )


def _fit_linear(design: np.ndarray, values: np.ndarray, *, noise: float, prior: np.ndarray) -> RobustFit:
    """Fit [K] unknowns, with [K,K] information about 0, to N observations: an [N,R,K] design and [N,R] values."""

    def solve(weights: np.ndarray) -> np.ndarray:
        """[K] for [N] weights."""
        weighted = design * (weights / noise**2)[:, None, None]
        normal = np.einsum("nri,nrj->ij", weighted, design)
        target = np.einsum("nri,nr->i", weighted, values)
        return np.linalg.solve(normal + prior, target)

    def errors_of(solution: np.ndarray) -> np.ndarray:
        """[N] under a [K] solution."""
        return np.linalg.norm(values - design @ solution, axis=1)

    tolerances = [noise * tolerance for tolerance in _TOLERANCES]
    return fit_robustly(solve, errors_of, np.linalg.norm(values, axis=1), tolerances)
