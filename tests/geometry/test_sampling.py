"""Masking a picture and sampling it on the ground, against `Camera`'s own projection."""

import numpy as np
import pytest

from roadvggt.core.camera import Camera, intrinsic_matrix
from roadvggt.core.classes import MOVABLE, NONE, ROAD, SIDEWALK, TERRAIN, VEGETATION
from roadvggt.core.poses import EGO_FROM_OPENCV, rigid
from roadvggt.geometry.height_field import CELL_M, HeightField
from roadvggt.geometry.masking import mask_ground
from roadvggt.geometry.photo import BLUE, FADE, GREEN, LABEL, RED, Photo
from roadvggt.geometry.returns import NO_POINTS, Returns
from roadvggt.geometry.sampling import sample_ground

EYE_M = 1.5
FOCAL_PX = 200
CAMERA = Camera(
    world_from_camera=rigid(EGO_FROM_OPENCV, (0, 0, EYE_M)),
    intrinsics=intrinsic_matrix(FOCAL_PX, FOCAL_PX, cx=127.3, cy=20.2),
    width=256,
    height=128,
)


def ramp_photo():
    """Red is the column and green the row, so a colour says where it was taken."""
    pixels = np.empty((CAMERA.height, CAMERA.width, 5), np.uint8)
    pixels[..., GREEN], pixels[..., RED] = np.indices(pixels.shape[:2])
    pixels[..., BLUE] = 102
    pixels[..., LABEL] = ROAD
    pixels[..., FADE] = 51
    return Photo(pixels, CAMERA.intrinsics)


def field_of(height_at):
    x, y = (np.indices((400, 400)) + 0.5) * CELL_M - 20
    return HeightField(np.array([-20.0, -20.0]), height_at(x, y).astype(np.float32))


def sample(photo, height_at=lambda x, y: 0 * x, rings=None):
    return sample_ground(photo, CAMERA.world_from_camera, field_of(height_at), rings or {15: 10})


def test_every_lattice_point_in_view_is_sampled_and_no_other():
    samples = sample(ramp_photo(), rings={6: 4, 12: 2})
    expected = set()
    for near_m, far_m, per_metre in ((0, 6, 4), (6, 12, 2)):
        xy = (np.indices((30 * per_metre, 30 * per_metre)).reshape(2, -1).T + 0.5) / per_metre - 15
        to_block_m = np.linalg.norm(np.floor(xy) + 0.5, axis=1)
        is_in_view = CAMERA.contains(CAMERA.project(np.c_[xy, np.zeros(len(xy))]))
        expected |= {(x, y, 1 / per_metre) for x, y in xy[is_in_view & (to_block_m > near_m) & (to_block_m <= far_m)]}
    assert sorted(map(tuple, np.c_[samples.points[:, :2], samples.spacings].tolist())) == sorted(expected)


def test_each_column_holds_what_the_camera_and_the_ground_say():
    samples = sample(ramp_photo(), lambda x, y: 0.02 * x - 0.01 * y)
    x, y, z = samples.points.T
    projection = CAMERA.project(samples.points)
    pixels = np.c_[projection.u, projection.v]
    is_inside = CAMERA.contains(projection, margin_px=6)  # nearer the edge, a sample's box is cut off
    np.testing.assert_allclose(z, 0.02 * x - 0.01 * y, atol=1e-6)
    np.testing.assert_allclose(samples.places * (CAMERA.width, CAMERA.height), pixels, atol=1e-3)
    np.testing.assert_allclose(255 * samples.colors[is_inside, :2], pixels[is_inside], atol=0.1)
    np.testing.assert_allclose(samples.colors[:, 2], 0.4, rtol=1e-6)
    np.testing.assert_allclose(samples.fades, 0.2, rtol=1e-6)
    np.testing.assert_allclose(samples.areas, x**3 / (FOCAL_PX**2 * (EYE_M - z)), rtol=1e-4)
    np.testing.assert_allclose(samples.slopes - (0.02, -0.01), 0, atol=1e-6)
    assert (samples.labels == ROAD).all()


def test_masked_pixels_and_cells_with_no_height_give_no_samples():
    whole = sample(ramp_photo())
    photo = ramp_photo()
    photo.labels[:, :100] = NONE
    samples = sample(photo, lambda x, y: np.where(x < 8, 0, np.nan))
    is_kept = (CAMERA.project(whole.points).u > 99.5) & (whole.points[:, 0] < 8)
    np.testing.assert_array_equal(samples.points, whole.points[is_kept])


def test_a_kerbs_face_is_sampled_and_no_sample_hangs_in_a_walls():
    kerb = sample(ramp_photo(), lambda x, y: 0.125 * (y > 1), rings={15: 40})
    _, y, z = kerb.points.T
    np.testing.assert_allclose(z, np.interp(y, (0.95, 1.05), (0, 0.125)), atol=1e-4)
    wall = sample(ramp_photo(), lambda x, y: 0.5 * (y > 1), rings={15: 40})
    np.testing.assert_array_equal(wall.points[:, 2], 0.5 * (wall.points[:, 1] > 1))


def test_a_ridge_hides_the_ground_behind_it():
    samples = sample(ramp_photo(), lambda x, y: 0.5 * ((x > 5) & (x < 6)))
    x, y, _ = samples.points.T
    ahead = x[np.abs(y) < 0.1]
    # The line of sight over the ridge meets the ground at 9 m.
    assert not ((ahead > 6.6) & (ahead < 8)).any()
    assert np.count_nonzero((ahead > 9) & (ahead < 14)) == 2 * 50


def test_a_halved_photo_shows_each_point_in_the_same_colour(tmp_path):
    photo = ramp_photo()
    photo.pixels[..., GREEN] *= 2  # so that the mean of two rows is whole
    photo.labels[:, 101:] = SIDEWALK
    photo.halved().save(tmp_path / "photo")
    half = Photo.open(tmp_path / "photo")
    assert half.pixels.shape == (64, 128, 5)
    assert set(np.unique(half.labels)) == {ROAD, SIDEWALK}
    point = half.camera(CAMERA.world_from_camera).unproject(u=np.array([30]), v=np.array([40]), depth=np.array([5]))
    assert half.rgb[40, 30, GREEN] == pytest.approx(2 * CAMERA.project(point).v[0])


def mask(labels, returns=None):
    return mask_ground(labels, CAMERA.intrinsics, CAMERA.camera_from_world, returns or Returns.of_ground(NO_POINTS))


def picture_of(label):
    return np.full((CAMERA.height, CAMERA.width), label, np.uint8)


def test_what_moves_is_masked_with_a_margin_and_weight_fades_towards_it():
    labels = picture_of(ROAD)
    labels[:, :100] = MOVABLE
    masked = mask(labels)
    assert (masked.labels[:, :100] == NONE).all()
    assert (masked.labels[:, 102:] == ROAD).all()
    assert masked.fades[64, 100] < masked.fades[64, 103] < masked.fades[64, 112] == 255
    assert masked.fades[64, -1] < 30


@pytest.mark.parametrize(("measured", "expected"), [(True, TERRAIN), (False, NONE)])
def test_vegetation_is_terrain_only_with_lidar(measured, expected):
    returns = Returns.of_ground(np.zeros((1, 3), np.float32), measured=measured)
    assert (mask(picture_of(VEGETATION), returns).labels == expected).all()


def test_a_standing_return_masks_the_pixels_from_it_down_to_the_ground():
    clutter = np.array([[4, 0, 0.4], [-4, 1, 0.4]], np.float32)  # the second is behind the camera
    masked = mask(picture_of(ROAD), Returns(NO_POINTS, clutter, clutter[:, 2]))
    rows, columns = np.nonzero(masked.labels == NONE)
    ends = CAMERA.project(np.array([[4, 0, 0.4], [4, 0, 0]]))
    np.testing.assert_allclose([rows.min(), rows.max()], ends.v, atol=4)
    np.testing.assert_allclose([columns.min(), columns.max()], ends.u, atol=4)
