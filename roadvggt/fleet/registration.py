"""Finding the motion and gain that lay one map on another."""

from dataclasses import dataclass

import numpy as np

from roadvggt.calibrate.poses.matches import Ortho, enough_agree, information, match
from roadvggt.core.classes import CARRIAGEWAY, SIDEWALK
from roadvggt.core.errors import RoadError
from roadvggt.core.grid import cell_keys
from roadvggt.core.least_squares import fit_robustly
from roadvggt.core.poses import nudge, rigid, transform
from roadvggt.maps.rasters import Rasters

_ROUNDS = ((10, 14), (20, 8), (20, 4))  # points per metre, and the search in points
_WINDOW_M, _MAX_WINDOWS = 7.2, 150
_MIN_OVERLAP_M2 = 25.0
_PRIOR = np.diag(np.array([1, 1, np.radians(2)]) ** -2.0)


@dataclass(frozen=True, eq=False)
class Registration:
    motion: np.ndarray
    """Takes the moving map's world to the fixed map's."""
    gains: np.ndarray
    overlap_m2: float = 0
    shift_m: float = 0
    yaw_deg: float = 0
    lift_m: float = 0
    residual_m: float = 0
    """The median distance between matched patches, after the motion."""
    height_residual_m: float = 0
    exposure_residual: float = 0
    """The median difference in log brightness, after the gains."""


@dataclass(frozen=True, eq=False)
class _Placed:
    rasters: Rasters
    motion: np.ndarray

    def at(self, xy: np.ndarray, near_z: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At [N,2] points of the fixed world: whether there is paving, its colour and its height."""
        world_from_local = self.motion @ rigid(None, self.rasters.surface.origin)
        local = transform(np.linalg.inv(world_from_local), np.c_[xy, np.full(len(xy), near_z)])
        rgba, local[:, 2] = self.rasters.rgba.smooth(local), self.rasters.heights.at(local)
        paved = np.isin(self.rasters.labels.at(local), (*CARRIAGEWAY, SIDEWALK)) & (rgba[:, 3] > 254)
        return paved, rgba[:, :3] / 255, transform(world_from_local, local)[:, 2]

    def ortho(self, window: np.ndarray, per_metre: int, margin: int) -> Ortho:
        corner, side = np.rint(window[:2] * per_metre).astype(int) - margin, round(_WINDOW_M * per_metre) + 2 * margin
        xy = (np.mgrid[:side, :side].reshape(2, -1).T + corner + 0.5) / per_metre
        paved, colors, heights = self.at(xy, window[2])
        return Ortho.of_cells(
            corner, (side, side), np.unravel_index(np.flatnonzero(paved), (side, side)), colors[paved], heights[paved]
        )


def _robust_fit(
    design: np.ndarray, values: np.ndarray, scale: float, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For [N,rows,K] and [N,rows]. Returns the solution and each observation's error."""

    def solve(weights: np.ndarray) -> np.ndarray:
        weighted = design * (weights / scale**2)[:, None, None]
        return np.linalg.solve(
            np.einsum("nri,nrj->ij", weighted, design) + prior, np.einsum("nri,nr->i", weighted, values)
        )

    def errors_of(solution: np.ndarray) -> np.ndarray:
        return np.linalg.norm(values - design @ solution, axis=1)

    tolerances = [scale * times for times in (100, 30, 10, 4, 2, 1, 1)]
    fit = fit_robustly(solve, errors_of, np.linalg.norm(values, axis=1), tolerances)
    return fit.solution, fit.errors


def register(fixed: Rasters, moving: Rasters) -> Registration | None:
    """None if they do not overlap. Raises if they do, and no small motion makes them agree."""
    base, own = _Placed(fixed, np.eye(4)), _Placed(moving, np.eye(4))
    sample = moving.surface.sample
    stride, points = moving.surface.size / sample.size, sample.values[:, :3].double().numpy() + moving.surface.origin
    points = points[base.at(points[:, :2], 0)[0] & own.at(points[:, :2], 0)[0]]
    if (overlap := len(points) * stride * moving.surface.resolution**2) < _MIN_OVERLAP_M2:
        return None
    centre = points.mean(0)

    def compared(own: _Placed) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (a, ours, high), (b, theirs, low) = (placed.at(points[:, :2], centre[2]) for placed in (base, own))
        return points[a & b] - centre, (high - low)[a & b], np.log((ours + 0.01) / (theirs + 0.01))[a & b]

    def levelled(own: _Placed) -> tuple[_Placed, float]:
        arms, gaps, _ = compared(own)
        design = np.c_[np.ones(len(arms)), arms[:, :2]][:, None]
        # A small overlap must not tip a long map.
        (lift, east, north), errors = _robust_fit(
            design, (gaps - np.median(gaps))[:, None], 0.02, len(gaps) * np.diag([0, 1e3, 1e3])
        )
        return _Placed(moving, nudge((0, 0, lift + np.median(gaps)), (north, -east, 0), centre) @ own.motion), float(
            np.median(errors)
        )

    _, first = np.unique(cell_keys(points[:, :2], _WINDOW_M), return_index=True)
    windows = points[first[:: 1 + len(first) // _MAX_WINDOWS]]
    windows[:, :2] = np.floor(windows[:, :2] / _WINDOW_M) * _WINDOW_M
    for per_metre, search in _ROUNDS:
        own, _ = levelled(own)
        found = np.concatenate(
            [
                match(base.ortho(w, per_metre, search), own.ortho(w, per_metre, search), per_metre, search)
                for w in windows
            ]
        )
        if len(found):
            arms, whiten = (
                found[:, :2] - centre[:2],
                np.linalg.cholesky(information(found)).transpose(0, 2, 1),
            )
            design = np.dstack([np.broadcast_to(np.eye(2), (len(found), 2, 2)), arms[:, ::-1] * (-1, 1)])
            step, errors = _robust_fit(whiten @ design, -(whiten @ found[:, 3:5, None])[..., 0], 2, _PRIOR)
            own = _Placed(moving, nudge((*step[:2], 0), (0, 0, step[2]), centre) @ own.motion)
    if not len(found) or not enough_agree(errors < 3):
        raise RoadError(
            f"they overlap on {overlap:,.0f} square metres, but no shift of up to 1.4 m makes their markings agree"
        )
    own, height_residual = levelled(own)
    if height_residual > 0.1:
        raise RoadError(f"their heights differ by {height_residual:.2f} m where they overlap, however they are laid")
    ratios, move = compared(own)[2], transform(own.motion, centre[None])[0] - centre
    logs, yaw = np.median(ratios, 0), np.degrees(np.arctan2(own.motion[1, 0], own.motion[0, 0]))
    residuals = (
        np.median(errors / np.linalg.norm(whiten, 2, (1, 2))),
        height_residual,
        np.median(np.abs((ratios - logs).mean(1))),
    )
    return Registration(own.motion, np.exp(logs), overlap, *map(float, (np.hypot(*move[:2]), yaw, move[2], *residuals)))
