"""A log's drift as a random walk along the drive, and the walk that closes the gaps between its passes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from roadvggt.calibrate.poses.passes import Closure
from roadvggt.calibrate.poses.path import unbroken_runs
from roadvggt.calibrate.poses.unknowns import FrameUnknowns
from roadvggt.calibrate.poses.wide_search import REACH_M
from roadvggt.core.least_squares import fit_robustly, solve_normal
from roadvggt.logs.log import Frame, travel_m


class _Drift(NamedTuple):
    """The error in one frame's pose, in metres and radians: its `FrameUnknowns`, and its height."""

    x: float
    y: float
    yaw: float
    z: float


_SIZE = len(_Drift._fields)
_IN_PLAN = slice(0, len(FrameUnknowns._fields))
_X, _Y, _YAW, _Z = np.eye(_SIZE)

_WALK_SIGMAS = _Drift(x=0.02, y=0.02, yaw=np.radians(0.02), z=0.02)
"""Of the drift that one metre of driving adds, unless the passes show more."""
_BREAK_SIGMAS = _Drift(x=REACH_M, y=REACH_M, yaw=np.radians(3), z=REACH_M)
"""Of the drift that a break in the recording adds. After it, the log's error starts afresh."""
_MIN_STEP_M = 0.01
"""Added to each step, so that the frames of a parked car are not tied together with boundless weight."""
_MEAN_SIGMAS = _Drift(x=3, y=3, yaw=np.radians(1), z=3)
"""Of the drift's mean over `_MEAN_OVER_M`. It is loose, and only keeps the drive as a whole where it is."""
_MEAN_OVER_M = 100
_MAX_FRAME_SHARE_M = 10
"""The most driving that one frame stands for in that mean, since a jump in the recording counts as a kilometre."""

_FIT_SIGMAS = _Drift(x=0.1, y=0.1, yaw=np.radians(0.5), z=0.05)
"""Of a wide search's fit."""
_TOLERANCES = (1000, 30, 10, 5, 5)
"""In those. They start wide, since at first even a true fit is as far off as the log is."""


class DriftWalk:
    """What is expected of the drift of a drive's F frames, given the closures that were found in it."""

    def __init__(self, frames: list[Frame], closures: Sequence[Closure]) -> None:
        self._positions = np.array([frame.position for frame in frames])
        self._closures = closures
        self._travel_m = travel_m(frames)
        steps_m = np.diff(self._travel_m) + _MIN_STEP_M
        run_starts = [run.start for run in unbroken_runs(frames)]
        self._is_break = np.isin(np.arange(1, len(frames)), run_starts)
        """[F - 1] for each step."""

        looseness = self._looseness()
        step_variances = np.outer(steps_m, (looseness * _WALK_SIGMAS) ** 2)
        step_variances[self._is_break] = np.square(_BREAK_SIGMAS)
        added_drift = self._added_drift()
        walk = added_drift.T @ sparse.diags(1 / step_variances.ravel()) @ added_drift

        shares = np.r_[1, steps_m].clip(max=_MAX_FRAME_SHARE_M) / _MEAN_OVER_M
        anchor = sparse.diags(np.outer(shares, (looseness * _MEAN_SIGMAS) ** -2).ravel())
        self._prior = (walk + anchor).tocsr()

    def plan_prior(self) -> sparse.spmatrix:
        """[3F,3F] information about no drift, in the frames' `FrameUnknowns`."""
        in_plan = np.arange(self._prior.shape[0]).reshape(-1, _SIZE)[:, _IN_PLAN].ravel()
        return self._prior[in_plan][:, in_plan]

    def solve(self) -> tuple[np.ndarray, np.ndarray]:
        """The [F,3] `FrameUnknowns` and the [F] lifts in metres that meet the closures."""
        drifts = self._meet_closures() if self._closures else np.zeros((len(self._positions), _SIZE))
        return drifts[:, _IN_PLAN], drifts @ _Z

    def _meet_closures(self) -> np.ndarray:
        """[F,_SIZE]."""
        designs, values = zip(*map(self._equations, self._closures), strict=True)
        design = sparse.vstack(designs).tocsr()
        measured = np.concatenate(values)

        def solve(weights: np.ndarray) -> np.ndarray:
            """[F * _SIZE] for the [closures] weights."""
            weighted = design.T @ sparse.diags(weights.repeat(_SIZE))
            return solve_normal(weighted @ design + self._prior, weighted @ measured)

        def errors_of(drifts: np.ndarray) -> np.ndarray:
            """[closures] standard deviations under [F * _SIZE] drifts."""
            return np.linalg.norm((measured - design @ drifts).reshape(-1, _SIZE), axis=1)

        fit = fit_robustly(solve, errors_of, np.linalg.norm(values, axis=1), _TOLERANCES)
        return fit.solution.reshape(-1, _SIZE)

    def _equations(self, closure: Closure) -> tuple[sparse.spmatrix, np.ndarray]:
        """A closure's [_SIZE,F * _SIZE] design and [_SIZE] values, in standard deviations."""
        fit = closure.fit
        whitening = np.diag(1 / np.array(_FIT_SIGMAS))
        if fit.across is not None:
            across = fit.across @ np.array([_X, _Y])
            whitening = whitening @ (np.outer(across, across) + np.outer(_Z, _Z))
        later = self._drift_at(fit.centre, closure.later)
        earlier = self._drift_at(fit.centre + fit.shift, closure.earlier)
        x, y, z = fit.shift
        return sparse.csr_matrix(whitening) @ (later - earlier), whitening @ _Drift(x=x, y=y, yaw=fit.yaw, z=z)

    def _drift_at(self, point: np.ndarray, index: int) -> sparse.spmatrix:
        """[_SIZE,F * _SIZE] takes all drifts to that of a [3] point which one frame carries with it."""
        arm_x, arm_y, _ = point - self._positions[index]
        carried = np.eye(_SIZE) + np.outer(arm_x * _Y - arm_y * _X, _YAW)
        return sparse.kron(sparse.eye(1, len(self._positions), k=index), carried)

    def _looseness(self) -> np.ndarray:
        """[_SIZE] how many times more the log drifts than usual, by the gaps that unbroken driving has opened.

        A walk that is too stiff for them would close them by bending the drive.
        """
        sigmas = np.array(_WALK_SIGMAS)
        for earlier, later, fit in self._closures:
            if not self._is_break[earlier:later].any():
                x, y, z = fit.shift / np.sqrt(self._travel_m[later] - self._travel_m[earlier])
                sigmas = np.maximum(sigmas, _Drift(x=np.hypot(x, y), y=np.hypot(x, y), yaw=0, z=abs(z)))
        return sigmas / _WALK_SIGMAS

    def _added_drift(self) -> sparse.spmatrix:
        """[steps * _SIZE,F * _SIZE] takes the frames' drifts to what each step between two frames adds.

        Up to a break, a frame's yaw carries later frames round with it, and what it explains of their shift is not new.
        """
        step_x, step_y, _ = np.diff(self._positions, axis=0).T * ~self._is_break
        before = sparse.eye(len(step_x), len(self._positions), k=0)
        after = sparse.eye(len(step_x), len(self._positions), k=1)
        change = sparse.kron(after - before, np.eye(_SIZE))
        carried_x = sparse.kron(sparse.diags(-step_y) @ before, np.outer(_X, _YAW))
        carried_y = sparse.kron(sparse.diags(step_x) @ before, np.outer(_Y, _YAW))
        return change - carried_x - carried_y
