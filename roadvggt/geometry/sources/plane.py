"""The ground where nothing measures it: the plane that the wheels stand on."""

import numpy as np

from roadvggt.core.findings import Finding
from roadvggt.geometry.returns import REACH_M, Returns
from roadvggt.geometry.sources.protocol import Shot
from roadvggt.runtime.progress import Report

# The plane is sampled as a LiDAR would sample it, in rings that widen outwards.
_NEAREST_RING_M = 0.5
_RINGS = 70
_POINTS_PER_RING = 240


class PlaneGround:
    """A `GroundSource` that gives every frame the plane under the car, and tells the user how many took it."""

    needs_pictures = False

    def __init__(self, frame_count: int, report: Report) -> None:
        radii = np.geomspace(_NEAREST_RING_M, REACH_M, _RINGS)
        angles = np.linspace(0, 2 * np.pi, _POINTS_PER_RING, endpoint=False)
        radius, angle = np.meshgrid(radii, angles)
        points = np.stack([radius * np.cos(angle), radius * np.sin(angle), np.zeros_like(radius)], 2)
        self._plane = Returns.of_ground(points.reshape(-1, 3).astype(np.float32), measured=False)
        self._frame_count = frame_count
        self._report = report
        self._given_to: set[int] = set()

    def observe(self, shots: list[Shot]) -> list[Shot]:
        return shots

    def returns(self, frame_index: int) -> Returns:
        self._given_to.add(frame_index)
        return self._plane

    def report(self) -> None:
        if self._given_to:
            problem = f"{len(self._given_to)} of {self._frame_count} frames have no LiDAR near them."
            self._report.warn(Finding(problem, "Their heights are assumed from the trajectory and the rig."))
