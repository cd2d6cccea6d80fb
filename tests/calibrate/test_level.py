"""Levelling frames with known errors on a plane of known slope."""

import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.calibrate.poses.level import level_frames
from roadvggt.core.poses import nudge, rigid
from roadvggt.geometry.returns import NO_POINTS, Returns
from roadvggt.logs.log import Frame
from roadvggt.runtime.context import default_runtime

FRAMES = 11
WORLD_FROM_ROAD = rigid(Rotation.from_euler("ZYX", (30, -3, 1), degrees=True).as_matrix())
"""Heading north of east, up a hill of 3 degrees that leans by 1."""
TRUE_POSES = np.array([WORLD_FROM_ROAD @ rigid(None, (2.5 * (index - 5), 0, 0)) for index in range(FRAMES)])
"""The middle one, and their mean, is at a height of 0."""


class FlatGround:
    """A source whose returns lie on the plane under the wheels, but for a box that only one frame has."""

    def __init__(self, blind_frame=None):
        self.blind_frame = blind_frame

    def returns(self, frame_index):
        if frame_index == self.blind_frame:
            return Returns.of_ground(NO_POINTS)
        x, y = np.mgrid[-10:10:0.2, -5:5:0.2].reshape(2, -1)
        is_on_box = (frame_index == 3) & (x > 4) & (y > 2)
        return Returns.of_ground(np.c_[x, y, 0.2 * is_on_box].astype(np.float32))


def assert_levelled(logged_poses, source):
    frames = [
        Frame(time_s=index / 2, world_from_ego=pose, views=(), sweeps=()) for index, pose in enumerate(logged_poses)
    ]
    poses = np.array([frame.world_from_ego for frame in level_frames(frames, source, default_runtime())])
    np.testing.assert_allclose(poses[:, :3, 3], TRUE_POSES[:, :3, 3], atol=0.003)
    np.testing.assert_allclose(poses[:, :3, :3], TRUE_POSES[:, :3, :3], atol=np.radians(0.03))


def test_wrong_heights_and_tilts_are_undone():
    rng = np.random.default_rng(0)
    lifts_m = rng.normal(0, 0.1, FRAMES)
    tilts = rng.normal(0, np.radians(0.2), (FRAMES, 2))
    # What all frames share cannot be told from the truth.
    lifts_m -= lifts_m.mean()
    tilts -= tilts.mean(0)
    logged = [
        nudge((0, 0, lift_m), (*tilt, 0), about=pose[:3, 3]) @ pose
        for pose, lift_m, tilt in zip(TRUE_POSES, lifts_m, tilts, strict=True)
    ]
    assert_levelled(logged, FlatGround())


def test_a_log_without_heights_gets_its_hill_even_at_a_frame_without_ground():
    logged = TRUE_POSES.copy()
    logged[:, 2, 3] = 0
    assert_levelled(logged, FlatGround(blind_frame=5))
