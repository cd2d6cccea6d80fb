import cv2
import numpy as np
import pytest

from roadvggt.core.camera import Camera, intrinsic_matrix
from roadvggt.core.poses import EGO_FROM_OPENCV, nudge, rigid

# 2 m above the origin, looking along x.
LEVEL = Camera(rigid(EGO_FROM_OPENCV, (0, 0, 2)), intrinsic_matrix(100, 50, 99.5, 49.5), 200, 100)
TILTED = LEVEL.moved(nudge((3, -1, 0.2), (0.1, 0.2, -0.7)))


def test_a_point_on_the_ground_appears_where_similar_triangles_put_it():
    seen = LEVEL.project(np.array([[10.0, -3, 0]]))
    assert (seen.u[0], seen.v[0], seen.depth[0]) == pytest.approx((99.5 + 30, 49.5 + 10, 10))


def test_projection_agrees_with_opencv_and_unprojection_undoes_it():
    points = np.random.default_rng(0).uniform((8, -9, -1), (20, -3, 1), (50, 3))
    view = TILTED.camera_from_world
    expected, _ = cv2.projectPoints(points, cv2.Rodrigues(view[:3, :3])[0], view[:3, 3], TILTED.intrinsics, None)
    seen = TILTED.project(points)
    np.testing.assert_allclose(np.c_[seen.u, seen.v], expected[:, 0], atol=1e-8)
    np.testing.assert_allclose(TILTED.unproject(*seen), points, atol=1e-9)
    np.testing.assert_allclose(TILTED.eye + TILTED.rays(seen.u, seen.v) * seen.depth[:, None], points, atol=1e-9)


def test_a_point_behind_the_camera_or_outside_the_margin_is_not_in_the_picture():
    ahead, behind, near_the_edge = (10, 0, 2), (-10, 0, 2), (10, 9.5, 2)
    seen = LEVEL.project(np.array([ahead, behind, near_the_edge], float))
    assert LEVEL.contains(seen).tolist() == [True, False, True]
    assert LEVEL.contains(seen, margin_px=5).tolist() == [True, False, False]


def test_resizing_and_cropping_keep_a_point_on_the_same_part_of_the_picture():
    middle_of_first_four_pixels = LEVEL.unproject(np.array([0.5]), np.array([0.5]), np.array([7.0]))
    halved = LEVEL.resized(100, 50).project(middle_of_first_four_pixels)
    cropped = LEVEL.cropped(20, 10, 50, 50).project(middle_of_first_four_pixels)
    assert (halved.u[0], halved.v[0]) == pytest.approx((0, 0), abs=1e-9)
    assert (cropped.u[0], cropped.v[0]) == pytest.approx((-19.5, -9.5))


def test_the_frustums_sides_measure_metres_from_the_pictures_edges():
    # Both fields of view are 90 degrees.
    on_the_axis = (10, 0, 2, 1)
    on_the_left_edge = (10, 10, 2, 1)
    np.testing.assert_allclose(LEVEL.frustum_sides() @ on_the_axis, 10 / np.sqrt(2))
    assert (LEVEL.frustum_sides() @ on_the_left_edge)[0] == pytest.approx(0, abs=1e-9)
