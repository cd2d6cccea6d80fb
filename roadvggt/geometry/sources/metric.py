"""Bringing a backbone's depths to metres: section 3.2 of the paper, made sound where camera centres alone are not."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.core.poses import rigid

_MIN_DEPTH_RATIOS = 50
"""With fewer measured depths, a few returns on the wrong surface could set the median."""
_MIN_SPREAD_M = 1.0
"""Cameras that are less far from their mean, as RMS, may be only the rig of a parked car."""
_MIN_CORRELATION = 0.9
"""Predicted centres give a scale only if they lie in much the same pattern as the given ones."""

# Parts of OmniVGGT's encoding of a camera_from_world pose.
_TRANSLATION = slice(0, 3)
_QUATERNION_XYZW = slice(3, 7)


@dataclass(frozen=True, eq=False)
class Similarity:
    """The similarity transform from the backbone's world to the log's: scale * rotation @ x + translation."""

    scale: float
    """Metres per predicted unit."""
    rotation: np.ndarray
    """[3,3]."""
    translation: np.ndarray
    """[3] metres."""


def decode_poses(encoding: np.ndarray) -> np.ndarray:
    """[S,4,4] world_from_camera of OmniVGGT's [S,9]."""
    rotations = Rotation.from_quat(encoding[:, _QUATERNION_XYZW]).as_matrix()
    translations = encoding[:, _TRANSLATION]
    camera_from_world = [rigid(*parts) for parts in zip(rotations, translations, strict=True)]
    return np.linalg.inv(camera_from_world)


def fit_similarity(
    predicted: np.ndarray, given: np.ndarray, depth_ratios: np.ndarray, height_ratios: np.ndarray
) -> Similarity:
    """From [S,4,4] camera poses, and the [N] metres per predicted unit that measured depths and the rig's height give.

    The rotation comes from the cameras' orientations, as centres on a line leave it free. The scale comes from measured
    depth if there is any, else from the centres if the car moved, else from the rig's height.
    """
    rotation_per_camera = given[:, :3, :3] @ predicted[:, :3, :3].transpose(0, 2, 1)
    rotation = Rotation.from_matrix(rotation_per_camera).mean().as_matrix()
    predicted_centres = predicted[:, :3, 3] @ rotation.T
    given_centres = given[:, :3, 3]

    centres_scale = _scale_from_centres(predicted_centres, given_centres)
    if len(depth_ratios) >= _MIN_DEPTH_RATIOS:
        scale = float(np.median(depth_ratios))
    elif centres_scale is not None:
        scale = centres_scale
    elif len(height_ratios):
        scale = float(np.median(height_ratios))
    else:
        scale = 1.0  # with no ground in view either, nothing will be placed and any scale does
    return Similarity(scale, rotation, given_centres.mean(0) - scale * predicted_centres.mean(0))


def _scale_from_centres(predicted: np.ndarray, given: np.ndarray) -> float | None:
    """The least-squares scale between two sets of [S,3] camera centres. None if the car stood, or they disagree."""
    predicted_offsets = predicted - predicted.mean(0)
    given_offsets = given - given.mean(0)
    spread_m = np.sqrt((given_offsets**2).sum(1).mean())
    product = (predicted_offsets * given_offsets).sum()
    agrees = product > _MIN_CORRELATION * np.linalg.norm(predicted_offsets) * np.linalg.norm(given_offsets)
    if spread_m > _MIN_SPREAD_M and agrees:
        return float(product / (predicted_offsets**2).sum())
    return None
