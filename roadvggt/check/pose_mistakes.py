"""The common mistakes in a log's poses, each with the repair that would undo it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.core.findings import Finding
from roadvggt.core.poses import rigid

Repair = Callable[[np.ndarray], np.ndarray]
"""Takes a [4,4] pose as it was logged to the one that was meant."""


@dataclass(frozen=True)
class PoseMistake:
    """A way in which poses are often written wrongly."""

    repair: Repair
    finding: Finding
    overlap_can_prove: bool = True
    """Whether LiDAR sweeps that line up better after the repair are enough to report it."""


def as_logged(pose: np.ndarray) -> np.ndarray:
    """The repair that leaves a [4,4] pose alone."""
    return pose


def scale_position(factor: float, pose: np.ndarray) -> np.ndarray:
    """Of a [4,4] pose."""
    return rigid(pose[:3, :3], factor * pose[:3, 3])


def _roll_quaternion(places: int, pose: np.ndarray) -> np.ndarray:
    """Of a [4,4] pose."""
    quaternion = Rotation.from_matrix(pose[:3, :3]).as_quat()
    return rigid(Rotation.from_quat(np.roll(quaternion, places)).as_matrix(), pose[:3, 3])


def _wrong_unit(unit: str, *, metres: float, overlap_can_prove: bool = True) -> PoseMistake:
    finding = Finding(f"The positions seem to be in {unit}.", "Give them in metres.")
    return PoseMistake(partial(scale_position, metres), finding, overlap_can_prove)


_INVERTED = Finding("The poses seem to be inverted.", "Give world-from-car, not car-from-world.")
_WRONG_ORDER = Finding("The poses' quaternions seem to be in the wrong order.", "Check whether w comes first or last.")

POSE_MISTAKES = (
    PoseMistake(np.linalg.inv, _INVERTED),
    PoseMistake(partial(_roll_quaternion, 1), _WRONG_ORDER),
    PoseMistake(partial(_roll_quaternion, -1), _WRONG_ORDER),
    _wrong_unit("feet", metres=0.3048),
    _wrong_unit("centimetres", metres=0.01),
    _wrong_unit("millimetres", metres=0.001),
    # Kilometres make a car seem to stand still, as a real one may while traffic moves past it.
    _wrong_unit("kilometres", metres=1000.0, overlap_can_prove=False),
)
"""Of several that explain a log equally well, the first is reported."""
