"""What a reconstruction says of a log as it is, and with flaws that no solve can mend.

    python benchmarks/agreement.py --log PATH [--scene NAME] [--flaws none no-lidar lens]

Each flaw is made in the log as it was read, so any format will do.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import tyro

import roadvggt
from roadvggt.core.poses import nudge, rigid
from roadvggt.logs.lens import Distortion
from roadvggt.logs.log import Frame, Log, View


def change_views(log: Log, change: Callable[[View], View]) -> Log:
    return replace(log, frames=[replace(frame, views=tuple(map(change, frame.views))) for frame in log.frames])


def without_lidar(log: Log) -> Log:
    return replace(log, frames=[replace(frame, sweeps=()) for frame in log.frames])


def wrong_lens(log: Log, k1: float) -> Log:
    """Pictures that have no distortion are said to have some."""
    return change_views(log, lambda view: replace(view, distortion=Distortion((k1, 0.0, 0.0, 0.0))))


def wrong_focal_length(log: Log, factor: float) -> Log:
    return change_views(log, lambda view: replace(view, intrinsics=view.intrinsics @ np.diag([factor, factor, 1])))


def wrong_pitch(log: Log, degrees: float) -> Log:
    turn = nudge(0, (np.radians(degrees), 0, 0))
    return change_views(log, lambda view: replace(view, world_from_camera=view.world_from_camera @ turn))


def late_pictures(log: Log, seconds: float) -> Log:
    """Each frame gets the pictures that were taken about so long before it. The first frames are lost."""
    times_s = np.array([frame.time_s for frame in log.frames])
    lag = int(np.abs(times_s - times_s[0] - seconds).argmin())

    def with_pictures_of(frame: Frame, earlier: Frame) -> Frame:
        taken = {view.camera: view for view in earlier.views}
        views = [
            replace(view, loader=taken[view.camera].loader, labels=taken[view.camera].labels)
            for view in frame.views
            if view.camera in taken
        ]
        return replace(frame, views=tuple(views))

    return replace(log, frames=list(map(with_pictures_of, log.frames[lag:], log.frames)))


def wrong_poses(log: Log, frames: range, metres: float = 4.0, degrees: float = 20.0) -> Log:
    """These frames are moved and turned at random, by so much in each direction."""
    rng = np.random.default_rng(1)

    def moved(frame: Frame) -> Frame:
        x, y, yaw = rng.normal(0, (metres, metres, np.radians(degrees)))
        return frame.moved(nudge((x, y, 0), (0, 0, yaw), about=frame.position))

    return replace(log, frames=[moved(frame) if index in frames else frame for index, frame in enumerate(log.frames)])


def loose_cameras(log: Log, frames: range) -> Log:
    """In these frames alone, the cameras are not mounted as the log says."""
    pitched = wrong_pitch(log, degrees=-4).frames
    return replace(log, frames=[pitched[index] if index in frames else frame for index, frame in enumerate(log.frames)])


def wrong_scale(log: Log, factor: float) -> Log:
    """Of the distances driven, as from a wheel of another size."""
    start = log.frames[0].position
    return replace(
        log, frames=[frame.moved(rigid(None, (factor - 1) * (frame.position - start))) for frame in log.frames]
    )


def middle_fifth(log: Log) -> range:
    count = len(log.frames)
    return range(2 * count // 5, 3 * count // 5)


FLAWS: dict[str, Callable[[Log], Log]] = {
    "none": lambda log: log,
    "no-lidar": without_lidar,
    "stretch": lambda log: wrong_poses(log, middle_fifth(log)),
    "stretch-no-lidar": lambda log: without_lidar(wrong_poses(log, middle_fifth(log))),
    "loose": lambda log: loose_cameras(log, middle_fifth(log)),
    "scale": partial(wrong_scale, factor=1.25),
    "poses": lambda log: wrong_poses(log, range(len(log.frames))),
    "lens": partial(wrong_lens, k1=-0.3),
    "focal": partial(wrong_focal_length, factor=0.8),
    "pitch": partial(wrong_pitch, degrees=-6),
    "clock": partial(late_pictures, seconds=2),
}


def outcome(log: Log) -> str:
    try:
        road = roadvggt.reconstruct(log)
    except roadvggt.RoadError as error:
        return f"refused: {' '.join(str(error).split())}"
    timings = road.survey.timings
    share = timings["agreement"] / sum(timings.values())
    left_out = sorted(road.agreement.left_out_frames)
    return f"{road.agreement.describe()} Frames left out: {left_out}. The check took {share:.1%} of the time."


def main(log: Path, scene: str | None = None, flaws: tuple[str, ...] = tuple(FLAWS)) -> None:
    opened = roadvggt.open_log(log, scene)
    for name in flaws:
        print(f"{opened.scene}, {name}: {outcome(FLAWS[name](opened))}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
