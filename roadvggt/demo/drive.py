"""Driving the demo car along its streets, and writing what its sensors record as a plain-folder log."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from roadvggt.core.pictures import write_picture
from roadvggt.demo.paving import LANE_CENTRE_M
from roadvggt.demo.props import Prop
from roadvggt.demo.rig import CAMERAS, LIDAR, MOUNTS, demo_rig, to_wxyz
from roadvggt.demo.scene import Scene, Shadow
from roadvggt.demo.scenery import bonnet, car, roadside
from roadvggt.demo.sensors import SimulatedCamera, scan_lidar
from roadvggt.demo.street import Street
from roadvggt.logs.formats.rig import Rig
from roadvggt.logs.trajectory_file import COLUMNS
from roadvggt.runtime.context import Runtime, default_runtime
from roadvggt.runtime.destinations import new_folder
from roadvggt.runtime.work_folder import WorkFolder

LANE_M = -LANE_CENTRE_M
"""How far left of the centre line the car drives: it keeps to the right-hand lane."""
_STEP_M = 3.5
_FRAME_PERIOD_S = 0.5
"""Two frames a second at 25 km/h, like nuScenes' keyframes in town."""
_PAUSE_BETWEEN_STREETS_S = 60
"""So that the way from one street to the next is a break in the recording, and not a drive."""
_ONCOMING_SPEED_RATIO = 1.3
"""Another car starts from the far end, this much faster than ours."""
_SHADOW_AHEAD_M = 0.5
_SHADOW_RIGHT_M = 0.8
"""Its shadow falls beside it, where no label hides it from the reconstruction."""
_EXPOSURE_MEAN = 1.1
_EXPOSURE_SIGMA = 0.05
"""Each picture's brightness varies, as under automatic exposure."""
_STAGE = "Building the demo street"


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
        _write_log(draft, streets, demo_rig(width, cameras), runtime or default_runtime())


def cached_demo(runtime: Runtime) -> tuple[Path, WorkFolder]:
    """The demo street's log in the cache, written on first use, and the lease that keeps it there."""
    return runtime.cache.cached_folder(
        "demo",
        inputs=(),
        read=lambda entry: (entry / "demo-street").resolve(strict=True),
        write=lambda entry: write_demo(entry / "demo-street", runtime=runtime),
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class _DemoFrame:
    """Where the car is when its sensors record."""

    index: int
    time_s: float
    street: Street
    along_m: float
    world_from_ego: np.ndarray
    """[4,4]."""


def _write_log(folder: Path, streets: tuple[Street, ...], rig: Rig, runtime: Runtime) -> None:
    frames = _plan_frames(streets)
    recorder = _Recorder(folder, rig)
    scenery = [prop for street in streets for prop in roadside(street)]
    for street in streets:
        _ = street.paving  # drawn once, before the threads ask for it

    def record(frame: _DemoFrame) -> None:
        runtime.progress(_STAGE, frame.index, len(frames))
        recorder.record(frame, _scene_at(frame, streets, scenery))

    runtime.threads.map(record, frames)
    _write_trajectory(folder / "trajectory.csv", frames)
    (folder / "rig.json").write_bytes(msgspec.json.format(msgspec.json.encode(rig)))
    runtime.progress(_STAGE, len(frames), len(frames))


def _plan_frames(streets: tuple[Street, ...]) -> list[_DemoFrame]:
    frames: list[_DemoFrame] = []
    for street_index, street in enumerate(streets):
        for along_m in np.arange(0, street.length_m, _STEP_M):
            index = len(frames)
            time_s = index * _FRAME_PERIOD_S + street_index * _PAUSE_BETWEEN_STREETS_S
            pose = street.pose(along_m, LANE_M)
            frames.append(_DemoFrame(index=index, time_s=time_s, street=street, along_m=along_m, world_from_ego=pose))
    return frames


def _scene_at(frame: _DemoFrame, streets: tuple[Street, ...], scenery: list[Prop]) -> Scene:
    """The fixed scenery, with our own bonnet and an oncoming car."""
    street = frame.street
    oncoming_along_m = street.length_m - _ONCOMING_SPEED_RATIO * frame.along_m
    oncoming_across_m = -LANE_M
    oncoming = car(street.pose(oncoming_along_m, oncoming_across_m))
    shadow = Shadow(street, along_m=oncoming_along_m + _SHADOW_AHEAD_M, across_m=oncoming_across_m - _SHADOW_RIGHT_M)
    return Scene(streets, props=(*scenery, *oncoming, bonnet(frame.world_from_ego)), shadow=shadow)


class _Recorder:
    """Writes each frame's pictures, labels and sweep into a log's folder."""

    def __init__(self, folder: Path, rig: Rig) -> None:
        self._folder = folder
        self._rig = rig
        self._cameras = {name: SimulatedCamera(camera.pinhole_at_origin()) for name, camera in rig.cameras.items()}
        for name in rig.cameras:
            (folder / "cameras" / name).mkdir(parents=True)
            (folder / "labels" / name).mkdir(parents=True)
        (folder / "lidar" / LIDAR).mkdir(parents=True)

    def record(self, frame: _DemoFrame, scene: Scene) -> None:
        rng = np.random.default_rng([frame.street.seed, frame.index])  # its own, so the threads' order does not matter
        stem = f"{frame.time_s:07.3f}"
        for name, camera in self._cameras.items():
            world_from_camera = frame.world_from_ego @ self._rig.cameras[name].ego_from_sensor()
            rgb_gain = np.array(MOUNTS[name].rgb_gain) * rng.normal(_EXPOSURE_MEAN, _EXPOSURE_SIGMA)
            photo = camera.photograph(scene, world_from_camera, rgb_gain)
            write_picture(self._folder / "cameras" / name / f"{stem}.jpg", photo.colors)
            write_picture(self._folder / "labels" / name / f"{stem}.png", photo.vistas_ids)
        world_from_lidar = frame.world_from_ego @ self._rig.lidars[LIDAR].ego_from_sensor()
        sweep = scan_lidar(scene, world_from_lidar, rng)
        (self._folder / "lidar" / LIDAR / f"{stem}.bin").write_bytes(sweep.tobytes())


def _write_trajectory(path: Path, frames: list[_DemoFrame]) -> None:
    rows = [[frame.time_s, *frame.world_from_ego[:3, 3], *to_wxyz(frame.world_from_ego[:3, :3])] for frame in frames]
    np.savetxt(path, rows, fmt="%.7f", delimiter=",", header=",".join(COLUMNS), comments="")
