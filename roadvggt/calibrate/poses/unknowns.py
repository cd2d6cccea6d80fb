"""What alignment solves for: frame poses, each view's rocking, and camera mountings and clocks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from roadvggt.core.poses import nudge
from roadvggt.logs.log import Frame, MotionRates, View, motion_rates

MOTION_SIZE = 6
"""A view's motion is a shift in metres and then a rotation vector about its own centre, both in the world's axes."""
_SHIFT = slice(0, 3)
_TURN = slice(3, 6)


class FrameUnknowns(NamedTuple):
    """The error in one frame's pose, in metres and radians. Its height and tilt are left to the levelling."""

    x: float
    y: float
    yaw: float


class _ViewUnknowns(NamedTuple):
    """How the body rocked between a frame's sweep and one of its pictures, in metres and radians of the world."""

    z: float
    turn_x: float
    turn_y: float


class CameraUnknowns(NamedTuple):
    """The error in one camera's mounting, in metres and radians of its own axes, and in its clock."""

    right: float
    down: float
    ahead: float
    pitch: float
    yaw: float
    roll: float
    clock_s: float


# Standard deviations about the log's values. They are what a solve may spend, so they say how far each is trusted.
FRAME_SIGMAS = FrameUnknowns(x=0.05, y=0.05, yaw=np.radians(0.15))
_VIEW_SIGMAS = _ViewUnknowns(z=0.003, turn_x=np.radians(0.03), turn_y=np.radians(0.03))
_CAMERA_SIGMAS = CameraUnknowns(
    right=0.01,
    down=0.03,
    ahead=0.01,
    pitch=np.radians(0.5),
    yaw=np.radians(0.5),
    roll=np.radians(0.5),
    clock_s=0.02,
)
HELD_SIGMA = 1e-5
"""For an unknown that is to stay as logged."""

_VIEW_JACOBIAN = np.eye(MOTION_SIZE, len(_VIEW_SIGMAS), k=-2)
"""[6,3]. A view's own unknowns are the third to fifth numbers of its motion."""


class Unknowns:
    """The layout of a drive's U unknowns in one vector: each frame's, then each view's, then each camera's."""

    sigmas: np.ndarray
    """[U] standard deviations of their priors."""
    frame_size: int
    """How many of them belong to frames."""
    of_cameras: dict[str, np.ndarray]
    """The [cameras] places in the vector of each field of `CameraUnknowns`."""
    to_motions: sparse.csr_matrix
    """[6 * views, U] takes their values to each view's motion."""

    def __init__(self, frames: list[Frame]) -> None:
        self._frames = frames
        cameras = sorted({view.camera for frame in frames for view in frame.views})
        frame_sigmas = np.tile(FRAME_SIGMAS, len(frames))
        view_sigmas = np.tile(_VIEW_SIGMAS, sum(len(frame.views) for frame in frames))
        camera_sigmas = np.tile(_CAMERA_SIGMAS, len(cameras))
        self.sigmas = np.concatenate([frame_sigmas, view_sigmas, camera_sigmas])
        self.frame_size = len(frame_sigmas)

        indices = np.arange(len(self.sigmas))
        of_frames, of_views, of_cameras = np.split(indices, np.cumsum([len(frame_sigmas), len(view_sigmas)]))
        of_frames = of_frames.reshape(-1, len(FRAME_SIGMAS))
        of_views = of_views.reshape(-1, len(_VIEW_SIGMAS))
        of_cameras = of_cameras.reshape(-1, len(_CAMERA_SIGMAS))
        self.of_cameras = dict(zip(CameraUnknowns._fields, of_cameras.T, strict=True))
        if not any(frame.sweeps for frame in frames):
            # Only the cameras' clocks against one another can be seen. Together they would slide along the road.
            self.sigmas[self.of_cameras["clock_s"][:1]] = HELD_SIGMA

        jacobians: list[np.ndarray] = []
        columns = []
        for index, frame in enumerate(frames):
            rates = motion_rates(frames, index)
            for view in frame.views:
                number = len(jacobians)
                jacobians.append(_motion_jacobian(frame, view, rates))
                own_indices = [of_frames[index], of_views[number], of_cameras[cameras.index(view.camera)]]
                columns.append(np.concatenate(own_indices))
        self.to_motions = _stack_sparsely(np.array(jacobians), np.array(columns), len(self.sigmas))

    def sigmas_with(self, **of_every_camera: float) -> np.ndarray:
        """[U] its sigmas, with others for some fields of `CameraUnknowns`."""
        sigmas = self.sigmas.copy()
        for name, sigma in of_every_camera.items():
            sigmas[self.of_cameras[name]] = sigma
        return sigmas

    def apply(self, solution: np.ndarray) -> list[Frame]:
        """The frames and their views, moved by [U] values of the unknowns."""
        frame_errors = solution[: self.frame_size].reshape(-1, len(FRAME_SIGMAS))
        view_motions = iter((self.to_motions @ solution).reshape(-1, MOTION_SIZE))
        moved = []
        for frame, error in zip(self._frames, map(FrameUnknowns._make, frame_errors), strict=True):
            frame_motion = nudge((error.x, error.y, 0), (0, 0, error.yaw), about=frame.position)
            views = tuple(_move_view(view, next(view_motions)) for view in frame.views)
            moved.append(replace(frame.moved(frame_motion), views=views))
        return moved


def _motion_jacobian(frame: Frame, view: View, rates: MotionRates) -> np.ndarray:
    """[6,13] a view's motion by its frame's, its own and its camera's unknowns."""
    rotation = view.world_from_camera[:3, :3]
    arm = view.world_from_camera[:3, 3] - frame.position

    by_frame_shift = np.eye(MOTION_SIZE, 2)
    by_frame_yaw = (-arm[1], arm[0], 0, 0, 0, 1)  # it swings the camera round the car, and turns it
    by_mounting = np.zeros((MOTION_SIZE, MOTION_SIZE))
    by_mounting[_SHIFT, _SHIFT] = rotation
    by_mounting[_TURN, _TURN] = rotation
    by_clock = np.concatenate([rates.velocity + np.cross(rates.turn_rate, arm), rates.turn_rate])
    return np.column_stack([by_frame_shift, by_frame_yaw, _VIEW_JACOBIAN, by_mounting, by_clock])


def _stack_sparsely(blocks: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_matrix:
    """[V*R,width] of [V,R,C] blocks, one under another, each spread over its row of [V,C] columns."""
    count, block_height, block_width = blocks.shape
    height = count * block_height
    entry_columns = columns.repeat(block_height, 0).ravel()
    row_starts = block_width * np.arange(height + 1)
    return sparse.csr_matrix((blocks.ravel(), entry_columns, row_starts), (height, width))


def _move_view(view: View, motion: np.ndarray) -> View:
    """After a [6] motion."""
    pose = view.world_from_camera
    return replace(view, world_from_camera=nudge(motion[_SHIFT], motion[_TURN], about=pose[:3, 3]) @ pose)
