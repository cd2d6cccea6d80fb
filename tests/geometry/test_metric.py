"""Which evidence sets the scale of a backbone's depths."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from roadvggt.core.poses import rigid
from roadvggt.geometry.sources.metric import fit_similarity

SCALE = 4
TURN = Rotation.from_rotvec([0.3, -1, 0.5]).as_matrix()
SHIFT = np.array([5, -2, 1])
NO_RATIOS = np.empty(0)


def straight_drive(step_m):
    """Predicted and given poses of three cameras on a line."""
    given = np.array([rigid(translation=(step_m * index, 0, 1.5)) for index in range(3)])
    predicted = np.array([rigid(TURN.T, TURN.T @ (pose[:3, 3] - SHIFT) / SCALE) for pose in given])
    return predicted, given


def test_centres_on_a_line_give_the_whole_similarity():
    similarity = fit_similarity(*straight_drive(step_m=2), depth_ratios=np.full(49, 7), height_ratios=np.full(9, 9))
    assert similarity.scale == pytest.approx(SCALE)
    np.testing.assert_allclose(similarity.rotation, TURN, atol=1e-9)
    np.testing.assert_allclose(similarity.translation, SHIFT, atol=1e-9)


def test_enough_measured_depths_overrule_the_centres():
    depth_ratios = np.r_[np.full(40, 7), np.full(10, 100)]
    assert fit_similarity(*straight_drive(step_m=2), depth_ratios, NO_RATIOS).scale == 7


def test_the_rigs_height_is_used_if_the_car_stood_or_the_centres_disagree():
    height_ratios = np.array([8, 9, 50])
    assert fit_similarity(*straight_drive(step_m=0.1), NO_RATIOS, height_ratios).scale == 9
    predicted, given = straight_drive(step_m=2)
    assert fit_similarity(predicted[[1, 0, 2]], given, NO_RATIOS, height_ratios).scale == 9
