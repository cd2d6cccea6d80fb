"""Whether each sensor's mounting, intrinsics and labels make sense."""

from contextlib import suppress

import numpy as np

from roadvggt.check.spacing import evenly_spaced
from roadvggt.core.classes import FROM_VISTAS, GROUND, MOVABLE
from roadvggt.core.errors import RoadError
from roadvggt.core.findings import Finding
from roadvggt.core.pictures import read_ids
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Frame, View

_VISTAS_CLASSES = 66


def _mounting(frame: Frame, view: View) -> Finding | None:
    ego_from_camera = np.linalg.solve(frame.world_from_ego, view.world_from_camera)
    right, down, ahead, height = ego_from_camera[2]
    if down > 0.5:
        mend = "If its axes are OpenGL's (y up, z back), negate y and z; else check its quaternion's order."
        return Finding(f"Camera {view.camera} is upside down.", mend)
    if ahead > 0.7 or abs(right) > 0.7:
        mend = "Cameras have OpenCV axes (x right, y down, z ahead). Check its quaternion's order too."
        return Finding(f"Camera {view.camera} looks at the sky or lies on its side.", mend)
    if not 0.1 < height < 4.5:
        mend = "Give its position in metres, from a point on the ground under the car, and not inverted."
        return Finding(f"Camera {view.camera} is {height:.2f} m above the ground.", mend)
    return None


def _intrinsics(views: list[View]) -> Finding | None:
    sizes = []
    for view in views:
        with suppress(RoadError):  # a broken picture costs only itself
            sizes.append(view.loader.read_size())
    if not sizes or views[0].size in sizes:
        sizes = [views[0].size] if views[0].size else sizes
    if not sizes:
        return None
    (width, height), (cx, cy) = sizes[0], views[0].intrinsics[:2, 2]
    mend = "They seem to be for another picture size. Scale fx and cx with the width, and fy and cy with the height."
    if views[0].size not in (None, (width, height)):
        return Finding(
            f"Camera {views[0].camera} has pictures of {width} x {height}, but intrinsics for {views[0].size}.", mend
        )
    # A picture is often cropped from the top, but seldom from one side.
    if not 0.36 < cx / width < 0.64 or not -0.5 < cy / height < 0.95:
        return Finding(
            f"The intrinsics of camera {views[0].camera} put its centre at {cx:.0f}, {cy:.0f} of {width} x {height}.",
            mend,
        )
    return None


def _labels(views: list[View]) -> Finding | None:
    below, above, highest, faults = [], [], 0, []
    for view in views:
        assert view.labels is not None
        try:
            view.read_ids(view.labels, view.loader.read_size(), 255)
            ids = read_ids(view.labels)
        except RoadError as error:
            faults.append(str(error))
            continue
        classes = FROM_VISTAS[ids]
        ground = np.isin(classes, GROUND)
        sky_row = int((view.intrinsics[1, 2] - 0.15 * view.intrinsics[1, 1]) / view.loader.read_size()[1] * len(ids))
        level = abs(view.world_from_camera[2, 2]) < 0.15
        # Small ids are left out: sets of a few classes use them, and in Vistas they are birds, kerbs and fences.
        below.append(((ground | (classes == MOVABLE)) & (ids > 7))[len(ids) * 2 // 3 :].mean())
        above.append(ground[:sky_row].mean() if sky_row > 0 and level else 0)
        highest = max(highest, int(ids[ids < 255].max(initial=0)))
    if len(faults) == len(views):
        return Finding(faults[0], "Labels are 8-bit PNGs of class ids, of the same shape as their pictures.")
    if highest >= _VISTAS_CLASSES or max(below) < 0.05 or np.mean(above) > 0.1:
        mend = "Convert them to Mapillary Vistas v1.2 ids (road is 13), or use --segmenter builtin."
        return Finding(f"The labels, such as {views[0].labels}, seem to be of another class set.", mend)
    return None


def _lidar(frames: list[Frame], lidar: LidarReturns) -> Finding | None:
    reaches, grounds = [], []
    for k in evenly_spaced([k for k, frame in enumerate(frames) if frame.sweeps], 3):
        with suppress(RoadError):
            reaches.append(np.percentile(np.linalg.norm(frames[k].sweeps[0].points(), axis=1), 75))
            grounds.append(lidar.measured(k).ground)
    if not reaches:
        return None
    if not 1 < np.median(reaches) < 200:
        return Finding(
            f"Most LiDAR points lie within {np.median(reaches):,.2f} m.", "Give them in metres, and check `columns`."
        )
    ground = np.concatenate(grounds)
    near = ground[np.hypot(*ground[:, :2].T) < 12, 2]
    if not len(near) or abs(np.median(near)) > 0.7:
        found = f"the ground {np.median(near):.2f} m from the car's wheels" if len(near) else "no ground"
        return Finding(f"The LiDAR finds {found}.", "Check its units (metres), its `columns` and its mounting.")
    return None


def check_sensors(frames: list[Frame], lidar: LidarReturns, use_labels: bool) -> list[Finding]:
    cameras: dict[str, list[tuple[Frame, View]]] = {}
    for frame in frames:
        for view in frame.views:
            cameras.setdefault(view.camera, []).append((frame, view))
    findings = [_lidar(frames, lidar)]
    for shots in cameras.values():
        findings += [_mounting(*shots[len(shots) // 2]), _intrinsics([view for _, view in evenly_spaced(shots, 3)])]
    if use_labels and (
        labelled := [view for shots in cameras.values() for _, view in evenly_spaced(shots, 2) if view.labels]
    ):
        findings.append(_labels(labelled))
    return [finding for finding in findings if finding]
