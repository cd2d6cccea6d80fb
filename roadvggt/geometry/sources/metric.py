"""Bringing a backbone's depths to metres: section 3.2 of the paper, made sound where camera centres alone are not."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

_MIN_RETURNS = 50
_MIN_SPREAD_M = 1.0


@dataclass(frozen=True, eq=False)
class Similarity:
    """From the backbone's world to the log's: scale * rotation @ x + translation."""

    scale: float
    rotation: np.ndarray
    translation: np.ndarray


def decode_poses(encoding: np.ndarray) -> np.ndarray:
    """[S,4,4] world_from_camera of OmniVGGT's [S,9]."""
    poses = np.tile(np.eye(4), (len(encoding), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_quat(encoding[:, 3:7]).as_matrix(), encoding[:, :3]
    return np.linalg.inv(poses)


def fit_similarity(
    predicted: np.ndarray, given: np.ndarray, depth_ratios: np.ndarray, height_ratios: np.ndarray
) -> Similarity:
    """From [S,4,4] camera poses, and the metres per predicted unit that measured depths and the rig's height give.

    The rotation comes from the cameras' orientations, as centres on a line leave it free. The scale comes from measured
    depth if there is any, else from the centres if the car moved, else from the rig's height.
    """
    rotation = Rotation.from_matrix(given[:, :3, :3] @ predicted[:, :3, :3].transpose(0, 2, 1)).mean().as_matrix()
    ours, theirs = predicted[:, :3, 3] @ rotation.T, given[:, :3, 3]
    spread, true_spread = ours - ours.mean(0), theirs - theirs.mean(0)
    agreement = (spread * true_spread).sum()
    moved = np.sqrt((true_spread**2).sum(1).mean()) > _MIN_SPREAD_M
    if len(depth_ratios) >= _MIN_RETURNS:
        scale = np.median(depth_ratios)
    elif moved and agreement > 0.9 * np.linalg.norm(spread) * np.linalg.norm(true_spread):
        scale = agreement / (spread**2).sum()
    else:  # with no ground in view either, nothing will be placed and any scale does
        scale = np.median(height_ratios) if len(height_ratios) else 1
    return Similarity(float(scale), rotation, theirs.mean(0) - scale * ours.mean(0))
