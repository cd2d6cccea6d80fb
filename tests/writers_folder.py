"""A plain folder with any trajectory and empty pictures, for tests that read only poses."""

import json
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

CAMERA = {
    "position": [1.7, 0, 1.6],
    "wxyz": [0.5, -0.5, 0.5, -0.5],
    **{"width": 64, "height": 48, "fx": 50, "fy": 50, "cx": 31.5, "cy": 23.5},
}
HEADER = "time,x,y,z,qw,qx,qy,qz"


class Drive(NamedTuple):
    times: np.ndarray
    """[N]."""
    positions: np.ndarray
    """[N,3]."""
    rotations: Rotation
    """[N]."""


def drive_at(times_s, speed_m_s=12.0, heading=0.2, turn_rate=0.02, slope=0.03):
    """A steady bend from the origin, uphill. `heading` is anticlockwise from x."""
    times_s = np.asarray(times_s, float)
    yaws = heading + turn_rate * times_s
    radius_m = speed_m_s / turn_rate
    x = radius_m * (np.sin(yaws) - np.sin(heading))
    y = radius_m * (np.cos(heading) - np.cos(yaws))
    pitches = np.full_like(yaws, -np.arctan(slope))
    return Drive(times_s, np.c_[x, y, slope * speed_m_s * times_s], Rotation.from_euler("ZY", np.c_[yaws, pitches]))


def write_folder(folder, drive, picture_times=None, crs=None, header=HEADER, **camera_fields):
    """By default there is a picture at each row's time."""
    (folder / "cameras/front").mkdir(parents=True)
    for time in drive.times if picture_times is None else picture_times:
        (folder / f"cameras/front/{np.format_float_positional(time, 6, trim='-')}.jpg").write_text(str(time))
    (folder / "rig.json").write_text(json.dumps({"cameras": {"front": CAMERA | camera_fields}, "crs": crs}))
    rows = np.c_[drive.times, drive.positions, np.roll(drive.rotations.as_quat(), 1, axis=1)]
    np.savetxt(folder / "trajectory.csv", rows, "%.17g", ",", header=header, comments="")
    return folder


def assert_drives(log, drive, atol_m=1e-3):
    """That a log has one frame for each of a drive's poses."""
    poses = np.array([frame.world_from_ego for frame in log.frames])
    np.testing.assert_allclose([frame.time_s for frame in log.frames], drive.times, atol=1e-5, rtol=0)
    np.testing.assert_allclose(poses[:, :3, 3], drive.positions, atol=atol_m, rtol=0)
    np.testing.assert_allclose(poses[:, :3, :3], drive.rotations.as_matrix(), atol=1e-4)
