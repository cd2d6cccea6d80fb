"""What alignment solves for: camera mountings, clock offsets and frame poses."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from roadvggt.core.poses import nudge
from roadvggt.logs.log import Frame, View, motion_rates

_DEGREE = np.pi / 180
# Standard deviations of the unknowns.
_CAMERA = (0.01, 0.03, 0.01, *[0.5 * _DEGREE] * 3, 0.02)  # shift and turn in its own axes, clock
_FRAME = (0.05, 0.05, 0.15 * _DEGREE)  # x, y, yaw
_VIEW = (0.003, 0.03 * _DEGREE, 0.03 * _DEGREE)  # height and tilt: the body rocks between sweep and picture


class Unknowns:
    """The layout of the unknowns, and how each moves each view: a shift and a turn about its centre, in the world."""

    def __init__(self, frames: list[Frame]) -> None:
        self.frames = frames
        self.views = [(k, view) for k, frame in enumerate(frames) for view in frame.views]
        cameras = {name: i for i, name in enumerate(sorted({view.camera for _, view in self.views}))}
        self.sigmas = np.r_[
            np.tile(_FRAME, len(frames)), np.tile(_VIEW, len(self.views)), np.tile(_CAMERA, len(cameras))
        ]
        first_view = len(_FRAME) * len(frames)
        first_camera = first_view + len(_VIEW) * len(self.views)
        speeds = [motion_rates(frames, k) for k in range(len(frames))]
        blocks, columns = np.zeros((len(self.views), 6, 13)), []
        for i, (k, view) in enumerate(self.views):
            turn, arm = view.world_from_camera[:3, :3], view.world_from_camera[:3, 3] - frames[k].position
            blocks[i, :2, :2], blocks[i, :, 2] = np.eye(2), (-arm[1], arm[0], 0, 0, 0, 1)
            blocks[i, 2:5, 3:6] = np.eye(3)
            blocks[i, :3, 6:9] = blocks[i, 3:, 9:12] = turn
            blocks[i, :, 12] = speeds[k] + np.r_[np.cross(speeds[k][3:], arm), 0, 0, 0]
            starts = (3 * k, first_view + 3 * i, first_camera + 7 * cameras[view.camera])
            columns.append(np.concatenate([start + np.arange(n) for start, n in zip(starts, (3, 3, 7), strict=True)]))
        rows = blocks.ravel(), np.repeat(columns, 6, 0).ravel(), 13 * np.arange(6 * len(blocks) + 1)
        self.motions = sparse.csr_matrix(rows, (6 * len(blocks), len(self.sigmas)))

    def applied(self, solution: np.ndarray) -> list[Frame]:
        motions = iter((self.motions @ solution).reshape(-1, 6))

        def moved(view: View) -> View:
            motion, pose = next(motions), view.world_from_camera
            return replace(view, world_from_camera=nudge(motion[:3], motion[3:], pose[:3, 3]) @ pose)

        return [
            replace(frame.moved(nudge((x, y, 0), (0, 0, yaw), frame.position)), views=tuple(map(moved, frame.views)))
            for frame, (x, y, yaw) in zip(self.frames, solution[: 3 * len(self.frames)].reshape(-1, 3), strict=True)
        ]
