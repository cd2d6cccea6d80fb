"""The generated street, written as a plain-folder log. `Street.truth` gives its exact heights, classes and colours."""

from pathlib import Path

import msgspec
import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.core.pictures import write_picture
from roadvggt.core.poses import EGO_FROM_OPENCV
from roadvggt.demo.props import bonnet, car, roadside
from roadvggt.demo.sensors import Lens, Moment, scan
from roadvggt.demo.street import Street
from roadvggt.logs.formats.rig import Rig, RigCamera, RigLidar
from roadvggt.logs.trajectory import COLUMNS
from roadvggt.runtime.context import Runtime, default_runtime
from roadvggt.runtime.destinations import new_folder
from roadvggt.runtime.work_folder import WorkFolder

LANE_M = -1.75
_STEP_M, _PERIOD_S = 3.5, 0.5
_MOUNTINGS = {  # x, y, heading in degrees, gain
    "front": (1.7, 0.0, 0, (1.0, 1.0, 1.0)),
    "front_left": (1.5, 0.5, 57, (1.2, 1.16, 1.1)),
    "front_right": (1.5, -0.5, -57, (0.84, 0.86, 0.92)),
    "back": (-0.3, 0.0, 180, (1.14, 1.15, 1.2)),
    "back_left": (0.6, 0.5, 117, (0.9, 0.88, 0.84)),
    "back_right": (0.6, -0.5, -117, (1.08, 1.1, 1.04)),
}
CAMERAS = tuple(_MOUNTINGS)


def _wxyz(rotation: np.ndarray) -> tuple[float, float, float, float]:
    x, y, z, w = Rotation.from_matrix(rotation).as_quat().round(9).tolist()
    return w, x, y, z


def _rig(width: int, cameras: tuple[str, ...]) -> Rig:
    height, focal, mounted = width * 9 // 16, 0.7 * width, {}
    for name in cameras:
        x, y, heading, _ = _MOUNTINGS[name]
        turn = Rotation.from_euler("ZY", [heading, 7], degrees=True).as_matrix() @ EGO_FROM_OPENCV
        mounted[name] = RigCamera(
            (x, y, 1.6), _wxyz(turn), width, height, focal, focal, (width - 1) / 2, (height - 1) / 2
        )
    return Rig(mounted, {"top": RigLidar((0.9, 0.0, 1.9), (1.0, 0.0, 0.0, 0.0))})


def _drive(folder: Path, streets: tuple[Street, ...], rig: Rig, runtime: Runtime) -> None:
    lenses = {name: Lens(c.intrinsics(), c.width, c.height) for name, c in rig.cameras.items()}
    scenery = [prop for street in streets for prop in roadside(street)]
    stops = [(n, along) for n, street in enumerate(streets) for along in np.arange(0, street.length_m, _STEP_M)]
    for street in streets:
        _ = street.paving  # drawn once, before the threads ask for it
    for name in (*(f"{kind}/{camera}" for kind in ("cameras", "labels") for camera in lenses), "lidar/top"):
        (folder / name).mkdir(parents=True)

    def frame(index: int) -> list[float]:
        runtime.progress("Building the demo street", index, len(stops))
        number, along = stops[index]
        street, time = streets[number], index * _PERIOD_S + 60 * number
        rng, ego, oncoming = (
            np.random.default_rng([street.seed, index]),
            street.pose(along, LANE_M),
            street.length_m - 1.3 * along,
        )
        props = [*scenery, *car(street.pose(oncoming, -LANE_M)), bonnet(ego)]
        moment = Moment(streets, props, (street, oncoming + 0.5, -LANE_M - 0.8))
        for name, camera in rig.cameras.items():
            gain = np.array(_MOUNTINGS[name][3]) * rng.normal(1.1, 0.05)
            rgb, labels = lenses[name].photograph(moment, ego @ camera.ego_from_sensor(), gain)
            write_picture(folder / f"cameras/{name}/{time:07.3f}.jpg", rgb)
            write_picture(folder / f"labels/{name}/{time:07.3f}.png", labels)
        sweep = scan(moment, ego @ rig.lidars["top"].ego_from_sensor(), rng)
        (folder / f"lidar/top/{time:07.3f}.bin").write_bytes(sweep.tobytes())
        return [time, *ego[:3, 3], *_wxyz(ego[:3, :3])]

    poses = runtime.threads.map(frame, range(len(stops)))
    np.savetxt(folder / "trajectory.csv", poses, "%.7f", ",", header=",".join(COLUMNS), comments="")
    (folder / "rig.json").write_bytes(msgspec.json.format(msgspec.json.encode(rig)))
    runtime.progress("Building the demo street", len(stops), len(stops))


def write_demo(
    folder: Path,
    streets: tuple[Street, ...] = (Street(),),
    *,
    width: int = 800,
    cameras: tuple[str, ...] = CAMERAS,
    runtime: Runtime | None = None,
) -> None:
    """Drive along each street in turn, and write the log into a new or empty folder."""
    with new_folder(folder) as draft:
        _drive(draft, streets, _rig(width, cameras), runtime or default_runtime())


def cached_demo(runtime: Runtime) -> tuple[Path, WorkFolder]:
    """The demo street's log in the cache, written on first use, and the lease that keeps it there."""
    return runtime.cache.cached_folder(
        "demo",
        inputs=(),
        read=lambda entry: (entry / "demo-street").resolve(strict=True),
        write=lambda entry: write_demo(entry / "demo-street", runtime=runtime),
    )
