"""The stages that mend a flaw of the log: noisy poses, a wrong clock, and a rig that stands above the ground.

Each first measures its flaw cheaply. It tells the user what it mends, and `--without align` turns it off.
"""

from dataclasses import replace

from roadvggt.calibrate.poses.noise import measure_noise
from roadvggt.calibrate.poses.path import with_later_pictures
from roadvggt.calibrate.poses.rig_height import measure_rig_height, with_origin_on_ground
from roadvggt.calibrate.poses.steady import steady_frames
from roadvggt.calibrate.poses.track import FINE_ROUNDS, ROUGH_ROUNDS, follow_track
from roadvggt.calibrate.poses.turn_clock import measure_clock_in_turn
from roadvggt.check import clock_problem, noise_problem
from roadvggt.check.clock import measure_clock
from roadvggt.core.findings import Finding
from roadvggt.logs.log import Frame
from roadvggt.pipeline.drive import Drive
from roadvggt.pipeline.pose_stages import ground_with_kerbs, level_poses, matcher_on, rough_ground
from roadvggt.pipeline.views import ViewStore

_CLOCK_MEND = "That is added to their times."


def steady_poses(drive: Drive) -> Drive:
    """Put noisy poses on a path that a car could take. `find_track` finishes the work, once pictures are read."""
    noise = measure_noise(drive.logged_frames)
    if not (drive.settings.uses("align") and noise.is_large):
        return drive
    mend = "Each step is taken from the pictures, so the map's shape is far surer than its place."
    drive.runtime.report.warn(Finding(noise_problem(noise), mend))
    return replace(drive.with_frames(steady_frames(drive.logged_frames, noise)), noise=noise)


def set_clock(drive: Drive) -> Drive | None:
    """The drive with its pictures at the times that the LiDAR shows them to have. None if they are there already."""
    if not drive.settings.uses("align"):
        return None
    runtime = drive.runtime
    with runtime.report.timing("align"):
        offset_s = measure_clock(drive.logged_frames, drive.lidar, drive.models.labeller, runtime.threads)
    if offset_s is None:
        return None
    runtime.report.warn(Finding(clock_problem(offset_s), _CLOCK_MEND))
    return drive.with_frames(with_later_pictures(drive.logged_frames, offset_s))


def set_clock_in_turn(drive: Drive, views: ViewStore, frames: list[Frame]) -> list[Frame]:
    """Without LiDAR, give the pictures the times at which they turn as the poses do."""
    if not (drive.settings.uses("align") and drive.assumes_ground) or drive.noise:  # noise would hide it
        return frames
    with drive.runtime.report.timing("align"):
        offset_s = measure_clock_in_turn(frames, matcher_on(drive, views, rough_ground(drive, frames)))
    if offset_s is None:
        return frames
    drive.runtime.report.warn(Finding(clock_problem(offset_s, "the car's turns"), _CLOCK_MEND))
    return with_later_pictures(frames, offset_s)


def find_ground_under_rig(drive: Drive, views: ViewStore, frames: list[Frame]) -> list[Frame]:
    """Where the ground is assumed to lie at the rig's origin, move that origin to where the pictures show it."""
    if not (drive.settings.uses("align") and drive.assumes_ground):
        return frames
    with drive.runtime.report.timing("align"):
        height_m = measure_rig_height(frames, matcher_on(drive, views, rough_ground(drive, frames)), drive.noise)
    if height_m is None:
        return frames
    side = "above" if height_m > 0 else "below"
    problem = f"The pictures show the rig's origin to be {abs(height_m):.2f} m {side} the ground."
    drive.runtime.report.warn(Finding(problem, "The ground is moved there. Check the cameras' heights in the rig."))
    return with_origin_on_ground(frames, height_m)


def find_track(drive: Drive, views: ViewStore, frames: list[Frame]) -> list[Frame]:
    """Take the steps between steadied frames from their pictures."""
    if drive.noise is None:
        return frames
    with drive.runtime.report.timing("align"):
        matcher = matcher_on(drive, views, rough_ground(drive, frames).fitted())
        roughly = level_poses(drive, follow_track(frames, matcher, drive.noise, ROUGH_ROUNDS, drive.runtime))
        matcher = matcher_on(drive, views, ground_with_kerbs(drive, views, roughly))
        return level_poses(drive, follow_track(roughly, matcher, drive.noise, FINE_ROUNDS, drive.runtime))
