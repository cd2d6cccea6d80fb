"""Whether the cameras keep the LiDAR's time, and pictures of the LiDAR drawn over photos."""

from dataclasses import dataclass

import cv2
import numpy as np

from roadvggt.core import classes as c
from roadvggt.core.findings import Finding
from roadvggt.core.poses import nudge, transform
from roadvggt.geometry.returns import Returns
from roadvggt.logs.log import Frame, View
from roadvggt.segment.labeller import LabelledPicture

_OFFSETS_S = np.linspace(-1, 1, 101)
_MIN_OFFSET_S = 0.07


@dataclass(frozen=True, eq=False)
class Pairing:
    """A picture and the returns of its frame."""

    frame: Frame
    view: View
    picture: LabelledPicture
    returns: Returns
    rates: np.ndarray
    """The car's velocity and turn rate."""

    def pixels(self, points: np.ndarray, later_s: float = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, columns and depths of ego points, had the picture been taken so much later."""
        pose = (
            nudge(self.rates[:3] * later_s, self.rates[3:] * later_s, self.frame.position) @ self.view.world_from_camera
        )
        u, v, depth = (
            transform(np.linalg.solve(pose, self.frame.world_from_ego), points) @ self.picture.intrinsics.T
        ).T
        height, width = self.picture.labels.shape
        inside = (depth > 1) & (u > 0) & (u < (width - 1) * depth) & (v > 0) & (v < (height - 1) * depth)
        return (
            np.rint(v[inside] / depth[inside]).astype(int),
            np.rint(u[inside] / depth[inside]).astype(int),
            depth[inside],
        )

    def misses(self, later_s: float) -> tuple[int, int]:
        """How many returns from standing things land on road or sidewalk, and of how many."""
        labels = self.picture.labels[self.pixels(self.returns.clutter[self.returns.clutter_heights > 0], later_s)[:2]]
        ground = self.picture.labels[self.pixels(self.returns.ground[::3], later_s)[:2]]
        wrong = (
            np.isin(labels, (*c.CARRIAGEWAY, c.SIDEWALK, c.TERRAIN)).sum() + np.isin(ground, (c.NONE, c.MOVABLE)).sum()
        )
        return int(wrong), len(labels) + len(ground)

    def drawn(self) -> np.ndarray:
        """Ground returns in green, and the others from red (near) to blue (far)."""
        picture = self.picture.rgb.copy()
        for points in (self.returns.ground, self.returns.clutter):
            for row, column, depth in zip(*self.pixels(points), strict=True):
                far = min(depth / 25, 1)
                color = (40, 255, 90) if points is self.returns.ground else (255 * (1 - far), 60, 255 * far)
                cv2.circle(picture, (int(column), int(row)), 1 + picture.shape[1] // 1500, color, -1)
        return picture


def check_clock(pairings: list[Pairing]) -> list[Finding]:
    if not pairings:
        return []
    wrong, total = np.array([[pairing.misses(offset) for pairing in pairings] for offset in _OFFSETS_S]).sum(1).T
    shares = wrong / np.maximum(total, 1)
    best, given = int(shares.argmin()), shares[len(shares) // 2]
    if abs(_OFFSETS_S[best]) < _MIN_OFFSET_S or shares[best] > 0.7 * given or given < 0.002:
        return []
    problem = (
        f"The cameras' clock seems to be off: pictures fit the LiDAR best {_OFFSETS_S[best]:+.2f} s from their times."
    )
    return [Finding(problem, "Add that to the pictures' times.")]
