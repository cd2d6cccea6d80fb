"""Levelling frames with known errors on a plane of known slope."""

import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.calibrate.poses.level import level_frames
from roadvggt.core.poses import nudge, rigid
from roadvggt.geometry.returns import NO_POINTS, Returns
from roadvggt.geometry.sources.plane import PlaneGround
from roadvggt.logs.log import Frame
from roadvggt.runtime.context import default_runtime
from roadvggt.runtime.progress import Report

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


class FarGround:
    """A source whose returns lie on the plane under the wheels, as far as a LiDAR's are kept."""

    def returns(self, frame_index):
        x, y = np.mgrid[-25:25:0.4, -5:5:0.4].reshape(2, -1)
        return Returns.of_ground(np.c_[x, y, 0 * x].astype(np.float32))


def levelled_poses(logged_poses, source, step_s=0.5):
    frames = [Frame(step_s * index, pose, views=(), sweeps=()) for index, pose in enumerate(logged_poses)]
    return np.array([frame.world_from_ego for frame in level_frames(frames, source, default_runtime())])


def assert_levelled(logged_poses, source):
    poses = levelled_poses(logged_poses, source)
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


def test_a_frame_each_second_on_a_motorway_still_gets_its_hill():
    true = np.array([WORLD_FROM_ROAD @ rigid(None, (33 * (index - 2), 0, 0)) for index in range(5)])
    logged = true.copy()
    logged[:, 2, 3] = 0
    np.testing.assert_allclose(levelled_poses(logged, FarGround(), step_s=1)[:, 2, 3], true[:, 2, 3], atol=0.01)


CREST_RADIUS_M = 400
OVER_CREST = np.array(
    [nudge(0, (0, along_m / CREST_RADIUS_M, 0), about=(0, 0, -CREST_RADIUS_M)) for along_m in range(-30, 31, 3)]
)
"""Poses from a climb of 4 degrees to a descent as steep."""


class Crest:
    """A source whose returns lie on the road under `OVER_CREST`."""

    def returns(self, frame_index):
        ahead, left = np.mgrid[-12:12:0.2, -5:5:0.2].reshape(2, -1)
        return Returns.of_ground(np.c_[ahead, left, -(ahead**2) / (2 * CREST_RADIUS_M)].astype(np.float32))


def assert_over_crest(poses, atol_m):
    errors = poses[:, :3, 3] - OVER_CREST[:, :3, 3]
    np.testing.assert_allclose(errors - errors.mean(0), 0, atol=atol_m)
    np.testing.assert_allclose(poses[:, :3, :3], OVER_CREST[:, :3, :3], atol=np.radians(0.1))


def test_a_log_with_neither_heights_nor_tilts_gets_its_crest():
    logged = np.array([rigid(None, (x, y, 0)) for x, y, _ in OVER_CREST[:, :3, 3]])
    assert_over_crest(levelled_poses(logged, Crest()), atol_m=0.02)


def test_assumed_ground_leaves_sound_poses_as_they_are():
    poses = levelled_poses(OVER_CREST, PlaneGround(len(OVER_CREST), Report()))
    np.testing.assert_allclose(poses, OVER_CREST, atol=1e-9)


def test_assumed_ground_takes_noisy_heights_from_the_pitch():
    logged = OVER_CREST.copy()
    logged[:, 2, 3] += np.random.default_rng(0).normal(0, 0.1, len(logged))
    assert_over_crest(levelled_poses(logged, PlaneGround(len(logged), Report())), atol_m=0.02)
