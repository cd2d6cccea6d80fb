"""The whole method, stage by stage. docs/method.md explains each.

`reconstruction.predict` calls `solve_drive`, which works out what a drive's pictures show, and then
`gaussians.predict_gaussians`, which turns each of them into dense Gaussians. `Reconstruction.fuse` fuses those into a
map, and `RoadMap.save` writes it.

On the way, a log's `View` is read as a `LabelledPicture`, masked to a `Photo`, sampled on the ground as `Samples`, made
into a `Prior` of Gaussians and encoded as a `DenseChunk`. Fusion gives `Rows`, which a `Surface` keeps.
"""

from collections.abc import Callable

from roadvggt.logs.log import Frame
from roadvggt.pipeline.agreement import check_agreement
from roadvggt.pipeline.drive import Drive
from roadvggt.pipeline.growing import GrowingRoad
from roadvggt.pipeline.mending import find_ground_under_rig, find_track, set_clock, set_clock_in_turn, steady_poses
from roadvggt.pipeline.pose_stages import align_poses, level_poses, remove_drift
from roadvggt.pipeline.prediction import Prediction
from roadvggt.pipeline.solution import Solution
from roadvggt.pipeline.stages import even_exposure, tidy_labels
from roadvggt.pipeline.views import ViewStore, read_pictures


def solve_drive(
    drive: Drive, on_growth: Callable[[Prediction], None] | None = None, *, keep_features: bool = False
) -> Solution:
    """Run the networks once, and then the solves. `on_growth` gets a provisional road as the pictures are read."""
    drive = steady_poses(drive)
    views, levelled = _read_and_level(drive, on_growth, keep_features)
    if retimed := set_clock(drive):  # LiDAR masked the pictures at the wrong times
        drive = retimed
        views, levelled = _read_and_level(drive, on_growth, keep_features)

    timed = set_clock_in_turn(drive, views, levelled)
    grounded = find_ground_under_rig(drive, views, timed)
    tracked = find_track(drive, views, grounded)
    without_drift = remove_drift(drive, views, tracked)
    aligned = align_poses(drive, views, without_drift)
    drive, geometry, inspection = check_agreement(drive, views, aligned)

    appearance = even_exposure(drive, views, geometry)
    atlases = tidy_labels(drive, views, geometry, appearance)
    return Solution(drive, views, geometry, appearance, atlases, inspection)


def _read_and_level(
    drive: Drive, on_growth: Callable[[Prediction], None] | None, keep_features: bool
) -> tuple[ViewStore, list[Frame]]:
    """The pictures that could be read, and levelled frames with only those."""
    needs_pictures = drive.ground_source.needs_pictures

    # Levelling comes as early as the ground's source allows, so that the provisional road has it too.
    rough_frames = drive.logged_frames if needs_pictures else level_poses(drive, drive.logged_frames)
    on_chunk = GrowingRoad(drive, rough_frames, on_growth).add if on_growth else None
    views = read_pictures(drive, on_chunk, keep_features)
    levelled = level_poses(drive, rough_frames) if needs_pictures else rough_frames
    return views, views.without_unread(levelled)
