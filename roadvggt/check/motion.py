"""Whether the poses describe a car that drives, and if not, which common mistake would explain it."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from roadvggt.check.spacing import evenly_spaced
from roadvggt.core.findings import Finding
from roadvggt.core.poses import rigid, transform
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Frame

_Mend = Callable[[np.ndarray], np.ndarray]
_MAX_SPEED_M_S, _MIN_POINTS = 75.0, 200


def _reordered(shift: int) -> _Mend:
    return lambda pose: rigid(
        Rotation.from_quat(np.roll(Rotation.from_matrix(pose[:3, :3]).as_quat(), shift)).as_matrix(), pose[:3, 3]
    )


def _scaled(factor: float) -> _Mend:
    return lambda pose: rigid(pose[:3, :3], factor * pose[:3, 3])


_ORDER = Finding("The poses' quaternions seem to be in the wrong order.", "Check whether w comes first or last.")
_UNITS = {"feet": 0.3048, "centimetres": 0.01, "millimetres": 0.001, "kilometres": 1000.0}
_MISTAKES: list[tuple[_Mend, Finding]] = [
    (np.linalg.inv, Finding("The poses seem to be inverted.", "Give world-from-car, not car-from-world.")),
    (_reordered(1), _ORDER),
    (_reordered(-1), _ORDER),
    *(
        (_scaled(f), Finding(f"The positions seem to be in {unit}.", "Give them in metres."))
        for unit, f in _UNITS.items()
    ),
]


class _Judge:
    def __init__(self, frames: list[Frame], lidar: LidarReturns) -> None:
        self._frames = frames
        swept, self._pairs = [k for k, frame in enumerate(frames) if frame.sweeps], []
        for i in evenly_spaced(list(range(len(swept) - 1)), 5):
            a, b = (
                swept[i],
                next((k for k in swept[i + 1 :] if frames[k].time_s > frames[swept[i]].time_s + 0.4), swept[-1]),
            )
            # What stands, seen from above and thinned, so that a near wall does not outvote everything else.
            first, second = (np.unique(np.round(lidar.measured(k).clutter[:, :2] * 5), axis=0) / 5 for k in (a, b))
            if min(len(first), len(second)) >= _MIN_POINTS and frames[b].time_s < frames[a].time_s + 3:
                self._pairs.append((a, b, KDTree(first), np.c_[second, np.zeros(len(second))]))

    def fault(self, mend: _Mend) -> str | None:
        """What no car would do, with the poses mended so."""
        frames = evenly_spaced(self._frames, 300)
        poses, times = (
            np.array([mend(frame.world_from_ego) for frame in frames]),
            np.diff([frame.time_s for frame in frames]),
        )
        if np.median(poses[:, 2, 2]) < 0.8:
            return "The car is not upright in the world."
        steps = np.einsum("nij,ni->nj", poses[:-1, :3, :3], np.diff(poses[:, :3, 3], axis=0))
        speeds = np.linalg.norm(steps, axis=1) / np.maximum(times, 1e-3)
        if len(speeds) and np.median(speeds) > _MAX_SPEED_M_S:
            return f"The car moves at {np.median(speeds):,.0f} m/s."
        moving = steps[(speeds > 1.5) & (times < 3)]
        if len(moving) > 1 and np.median(np.abs(moving[:, 0]) / np.linalg.norm(moving, axis=1)) < 0.85:
            return "The car moves sideways."
        if len(moving) > 1 and np.median(moving[:, 0] / times[(speeds > 1.5) & (times < 3)]) < -5:
            return "The car drives backwards at speed."
        return None

    def overlap(self, mend: _Mend) -> float:
        """The share of what stands in one sweep that stands there in the one before. NaN without LiDAR."""
        shares = []
        for a, b, tree, points in self._pairs:
            moved = transform(np.linalg.solve(*(mend(self._frames[k].world_from_ego) for k in (a, b))), points)
            shares.append(np.mean(tree.query(moved[:, :2], distance_upper_bound=1)[0] < 0.3))
        return float(np.mean(shares)) if shares else np.nan


def check_motion(frames: list[Frame], lidar: LidarReturns) -> list[Finding]:
    judge = _Judge(frames, lidar)
    fault, overlap = judge.fault(lambda pose: pose), judge.overlap(lambda pose: pose)
    possible = [(judge.overlap(mend), finding, mend) for mend, finding in _MISTAKES if judge.fault(mend) is None]
    # Shrinking a drive to nothing hides any fault, so a change of units must leave it moving, or be borne out by LiDAR.
    start, end = frames[0], frames[-1]
    likely = [
        (share, finding)
        for share, finding, mend in possible
        if share > 0.5
        or np.linalg.norm((mend(end.world_from_ego) - mend(start.world_from_ego))[:3, 3])
        > 1.5 * (end.time_s - start.time_s)
    ]
    best = max(likely, key=lambda option: np.nan_to_num(option[0]), default=None)
    if fault:
        advice = "Poses take points from the car (x ahead, y left, z up) to a world in metres with Z up."
        return [Finding(f"{fault} {best[1].problem}", best[1].mend) if best else Finding(fault, advice)]
    # Walls along the road overlap however far the car is said to have moved, so only a clear gain counts.
    if best and 1 - best[0] < 0.55 * (1 - overlap) and best[0] > overlap + 0.08 and "kilometres" not in best[1].problem:
        standing_still = judge.overlap(_scaled(0))  # traffic that keeps pace makes any slower reading look better
        if best[0] > standing_still + 0.05:
            return [Finding(f"The LiDAR sweeps do not line up. {best[1].problem}", best[1].mend)]
    return []
