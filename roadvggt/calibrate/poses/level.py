"""Height, pitch and roll for each frame, from where their ground returns overlap.

All are solved at once and tied to the log's own attitude, so that a long drive does not curl.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from roadvggt.calibrate.poses.pairs import pairs_along, revisits
from roadvggt.core.grid import cell_keys, run_starts
from roadvggt.core.least_squares import fit_robustly, solve_normal
from roadvggt.core.poses import nudge, rigid, transform
from roadvggt.geometry.sources.protocol import GroundSource
from roadvggt.logs.log import Frame, travel_m
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.spill import Spilled

_CELL_M = 0.5
_TILT_SIGMA = np.radians(0.3)
_HEIGHT_SIGMA_M = 1.0


class _Patches(NamedTuple):
    """The flat cells of one frame's ground."""

    keys: np.ndarray
    points: np.ndarray
    variances: np.ndarray


def _patches(frame: Frame, ground: np.ndarray) -> _Patches:
    points = transform(frame.world_from_ego, ground.astype(float))
    keys = cell_keys(points[:, :2], _CELL_M)
    order = np.argsort(keys)
    starts = run_starts(keys[order])
    counts = np.diff(starts, append=len(keys))
    means = np.add.reduceat(points[order], starts) / counts[:, None]
    spread = np.add.reduceat(ground[order, 2].astype(float) ** 2, starts) / counts
    spread -= (np.add.reduceat(ground[order, 2].astype(float), starts) / counts) ** 2
    ranges = np.linalg.norm(means - frame.position, axis=1)
    return _Patches(keys[order][starts], means, 0.008**2 + (0.0008 * ranges) ** 2 + 4 * spread)


def _compare(a: Frame, b: Frame, ours: _Patches, theirs: _Patches) -> tuple[np.ndarray, np.ndarray] | None:
    """Normal equations in the lift and the two slopes of each frame."""
    _, i, j = np.intersect1d(ours.keys, theirs.keys, assume_unique=True, return_indices=True)
    if len(i) < 20:
        return None
    points, up = ours.points[i], a.world_from_ego[:3, 2]
    gaps, variances = (theirs.points[j] - points) @ up / up[2], ours.variances[i] + theirs.variances[j]
    own, other = (np.c_[np.ones(len(i)), points[:, :2] - frame.position[:2]] for frame in (a, b))
    sigmas = np.sqrt(variances)

    def solve(weights: np.ndarray) -> np.ndarray:
        weighted = own.T * (weights / variances)
        return np.linalg.solve(weighted @ own + 1e-3 * np.eye(3), weighted @ gaps)

    fit = fit_robustly(
        solve, lambda plane: (gaps - own @ plane) / sigmas, (gaps - np.median(gaps)) / sigmas, (5, 3, 2, 2)
    )
    weights = fit.weights / variances
    design = np.c_[own, -other]
    weighted = design.T * weights * min(1, 30 / len(i))  # a sweep's errors are not independent
    return weighted @ design, weighted @ gaps


def level_frames(frames: list[Frame], source: GroundSource, runtime: Runtime) -> list[Frame]:
    store = runtime.spill_store()

    def spill_patches(k: int) -> list[Spilled]:
        return list(map(store.put, _patches(frames[k], ground))) if len(ground := source.returns(k).ground) else []

    read = runtime.map("Reading the ground", spill_patches, range(len(frames)))
    patches = {k: parts for k, parts in enumerate(read) if parts}
    if not patches:
        return frames
    kept = list(patches)
    known = [frames[index] for index in kept]
    # A log whose heights are all the same has none, and must not be pulled flat.
    has_heights = np.ptp([frame.position[2] for frame in frames]) > 1e-3
    prior = np.tile([_HEIGHT_SIGMA_M if has_heights else 1e3, _TILT_SIGMA, _TILT_SIGMA], len(kept)) ** -2.0
    rows, columns, entries, target = [np.arange(len(prior))], [np.arange(len(prior))], [prior], np.zeros(len(prior))

    def solved(pairs: list[tuple[int, int]]) -> list[Frame]:
        for i, j in pairs:
            ours, theirs = (_Patches(*(part() for part in patches[kept[n]])) for n in (i, j))
            if system := _compare(known[i], known[j], ours, theirs):
                at = np.r_[3 * i : 3 * i + 3, 3 * j : 3 * j + 3]
                rows.append(np.repeat(at, 6))
                columns.append(np.tile(at, 6))
                entries.append(system[0].ravel())
                target[at] += system[1]
        matrix = sparse.csc_matrix((np.concatenate(entries), (np.concatenate(rows), np.concatenate(columns))))
        return _corrected(frames, kept, solve_normal(matrix, target).reshape(-1, 3))

    # Only once heights are known along the drive can a second pass be told from a bridge.
    result = solved(pairs_along(known, (2, 5, 9, 14)))
    return solved(loops) if (loops := revisits([result[index] for index in kept])) else result


def _corrected(frames: list[Frame], kept: list[int], solution: np.ndarray) -> list[Frame]:
    travel = travel_m(frames) + 1e-6 * np.arange(len(frames))
    lift, slope_x, slope_y = (np.interp(travel, travel[kept], column) for column in solution.T)
    times = np.array([np.mean([s.time_s for s in f.sweeps] or [f.time_s]) for f in frames])
    before, after = np.maximum(np.arange(len(frames)) - 1, 0), np.minimum(np.arange(len(frames)) + 1, len(frames) - 1)
    climb = (lift[after] - lift[before]) / np.maximum(times[after] - times[before], 0.05)
    result = []
    for k, frame in enumerate(frames):
        frame = frame.moved(nudge((0, 0, lift[k]), (slope_y[k], -slope_x[k], 0), frame.position))
        # A picture taken before its sweep was taken further down the hill.
        rises = [rigid(None, (0, 0, climb[k] * (view.time_s - times[k]))) for view in frame.views]
        views = (
            replace(v, world_from_camera=rise @ v.world_from_camera) for v, rise in zip(frame.views, rises, strict=True)
        )
        result.append(replace(frame, views=tuple(views)))
    return result
