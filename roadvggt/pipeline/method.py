"""The whole method, stage by stage. docs/method.md explains each.

`solve_drive` works out what a drive's pictures show. `solution.predict_gaussians` then turns each of them into dense
Gaussians, and `Reconstruction.fuse` fuses those into a map.
"""

from collections.abc import Callable

from roadvggt.pipeline.drive import Drive
from roadvggt.pipeline.growing import GrowingRoad
from roadvggt.pipeline.prediction import Prediction
from roadvggt.pipeline.solution import Solution
from roadvggt.pipeline.stages import align_poses, even_exposure, level_poses, remove_drift, tidy_labels
from roadvggt.pipeline.views import read_pictures


def solve_drive(
    drive: Drive, on_growth: Callable[[Prediction], None] | None = None, *, keep_features: bool = False
) -> Solution:
    """Run the networks once, and then the solves. `on_growth` gets a provisional road as the pictures are read."""
    needs_pictures = drive.ground_source.needs_pictures

    # Levelling comes as early as the ground's source allows, so that the provisional road has it too.
    first_frames = drive.logged_frames if needs_pictures else level_poses(drive, drive.logged_frames)
    on_chunk = GrowingRoad(drive, first_frames, on_growth).add if on_growth else None
    views = read_pictures(drive, on_chunk, keep_features)
    levelled = level_poses(drive, first_frames) if needs_pictures else first_frames

    rough = remove_drift(drive, views, views.without_unread(levelled))
    geometry = align_poses(drive, views, rough)
    appearance = even_exposure(drive, views, geometry)
    atlases = tidy_labels(drive, views, geometry, appearance)
    return Solution(drive, views, geometry, appearance, atlases)
