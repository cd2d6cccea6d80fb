"""A rolling shutter's pictures of a known ground, taken line by line from a car that drives and turns."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from roadvggt import open_log, reconstruct
from roadvggt.core.camera import Camera, intrinsic_matrix
from roadvggt.core.classes import NONE, ROAD
from roadvggt.core.poses import EGO_FROM_OPENCV, rigid
from roadvggt.geometry.shutter import undo_rolling_shutter
from roadvggt.logs.log import Frame, MotionRates, RollingShutter, View
from roadvggt.segment.labeller import LabelledPicture

WIDTH, HEIGHT, TOP = 480, 320, 120
READOUT_S = 0.044
RATES = MotionRates(velocity=np.array([15.0, 0, 0]), turn_rate=np.array([0, 0, 0.2]))


def ground_points(camera, delays_s):
    """[H,W,2] where each pixel's ray meets the ground, if it is taken after its [H,W] delay."""
    turns = Rotation.from_rotvec(delays_s.reshape(-1, 1) * RATES.turn_rate)
    rays = turns.apply(camera.rays(np.arange(camera.width), np.arange(camera.height)[:, None]).reshape(-1, 3))
    eyes = turns.apply(camera.eye.copy()) + delays_s.reshape(-1, 1) * RATES.velocity
    return (eyes - rays * eyes[:, 2:] / rays[:, 2:])[:, :2].reshape(*delays_s.shape, 2)


@pytest.mark.parametrize("yaw_deg", [0, 90])
@pytest.mark.parametrize("direction", ["right", "left", "down", "up"])
def test_each_pixel_shows_the_ground_that_a_global_shutter_would(direction, yaw_deg):
    pose = rigid(Rotation.from_euler("z", yaw_deg, degrees=True).as_matrix() @ EGO_FROM_OPENCV, (1.5, 0, 2))
    whole = Camera(pose, intrinsic_matrix(500, 500, 240, 110), WIDTH, HEIGHT)
    band = whole.cropped(0, TOP, WIDTH, HEIGHT - TOP)
    rows, columns = np.mgrid[TOP:HEIGHT, :WIDTH] + 0.5
    shares = {"right": columns / WIDTH, "left": 1 - columns / WIDTH, "down": rows / HEIGHT, "up": 1 - rows / HEIGHT}
    taken = ground_points(band, READOUT_S * (shares[direction] - 0.5))
    wanted = ground_points(band, np.zeros_like(rows))

    # Its colours are the places that its pixels show.
    colors = np.dstack([taken, 0 * rows]).astype(np.float32)
    picture = LabelledPicture(colors, np.full(rows.shape, ROAD, np.uint8), band.intrinsics, (WIDTH, HEIGHT), None)
    shutter = RollingShutter(READOUT_S, direction)
    view = View(
        id="", loader=None, camera="", time_s=0, intrinsics=whole.intrinsics, world_from_camera=pose, shutter=shutter
    )
    mended = undo_rolling_shutter(picture, view, Frame(0, rigid(), (view,), ()), RATES)

    is_judged = (np.linalg.norm(wanted - pose[:2, 3], axis=2) < 15) & (mended.labels != NONE)
    assert np.count_nonzero(is_judged) > 50_000
    assert np.linalg.norm(taken - wanted, axis=2)[is_judged].max() > 0.25
    assert np.percentile(np.linalg.norm(mended.rgb[..., :2] - wanted, axis=2)[is_judged], 98) < 0.015


def test_a_shutter_in_the_rig_reaches_the_map(own_log):
    def start_of_lane_m():
        road = reconstruct(open_log(own_log), frames="0:2", cameras_off=("back",), without=("align",), resolution=0.1)
        x, y, _ = (road.gaussians.means.numpy() + road.origin).T
        return x[np.abs(y - np.median(y[x < x.min() + 1])) < 0.5].min()

    global_start_m = start_of_lane_m()
    rig = json.loads((own_log / "rig.json").read_text())
    rig["cameras"]["front"]["shutter"] = {"readout_s": 0.1, "direction": "down"}
    (own_log / "rig.json").write_text(json.dumps(rig))
    # The lowest rows were taken up to 50 ms after the middle, at 7 m/s.
    assert start_of_lane_m() - global_start_m == pytest.approx(0.3, abs=0.11)
