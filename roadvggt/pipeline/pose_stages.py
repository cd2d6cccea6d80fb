"""The stages that solve a drive's poses. Each leaves its input as it is, and honours `--without`."""

from functools import partial

import numpy as np

from roadvggt.calibrate.poses.align import align_views
from roadvggt.calibrate.poses.level import level_frames
from roadvggt.calibrate.poses.loops import close_loops
from roadvggt.calibrate.poses.overlaps import Matcher
from roadvggt.geometry.ground import Ground
from roadvggt.geometry.height_field import HeightField
from roadvggt.logs.log import Frame
from roadvggt.pipeline.drive import Drive, Geometry
from roadvggt.pipeline.views import ViewStore, sample_cells
from roadvggt.semantics.evidence import road_cells


def level_poses(drive: Drive, frames: list[Frame]) -> list[Frame]:
    """Give each frame the height, pitch and roll at which its ground meets that of the frames around it."""
    if not drive.settings.uses("level"):
        return frames
    with drive.runtime.report.timing("level"):
        return level_frames(frames, drive.ground_source, drive.runtime)


def rough_ground(drive: Drive, frames: list[Frame]) -> Ground:
    """Heights from the source's points alone. Each stretch is fitted when it is first asked for."""
    return Ground(frames, drive.ground_source, drive.runtime, drive.withheld, pooled=drive.settings.uses("pool"))


def matcher_on(drive: Drive, views: ViewStore, ground: Ground) -> Matcher:
    """Matches this drive's views on a ground."""
    return Matcher(views.small_photo, ground, drive.assumes_ground, drive.runtime.threads)


def remove_drift(drive: Drive, views: ViewStore, frames: list[Frame]) -> Geometry:
    """Line up the passes of a drive that comes by one place twice."""
    logged = Geometry(frames, rough_ground(drive, frames))
    if not drive.settings.uses("align"):
        return logged
    with drive.runtime.report.timing("align"):
        lined_up = close_loops(frames, views.small_photo, logged.ground.fitted(), drive.runtime)
        if lined_up is None:
            return logged
        levelled = level_poses(drive, lined_up)  # on a slope, the drift was taken for a difference in height
        return Geometry(levelled, rough_ground(drive, levelled).fitted())


def align_poses(drive: Drive, views: ViewStore, rough: Geometry) -> Geometry:
    """Refine mountings, clocks and poses until the views agree on the ground, and fit that ground with its kerbs."""
    refit = partial(ground_with_kerbs, drive, views)
    with drive.runtime.report.timing("align"):
        if not drive.settings.uses("align"):
            return Geometry(rough.frames, refit(rough.frames))
        return Geometry(*align_views(rough.frames, matcher_on(drive, views, rough.ground), refit, drive.runtime))


def ground_with_kerbs(drive: Drive, views: ViewStore, frames: list[Frame]) -> Ground:
    """The fitted ground, with a step between the road and what lies beside it where the pictures show its edge."""

    def find_road(frame_indices: list[int], field: HeightField) -> np.ndarray | None:
        """[x,y] which cells of the field these frames' pictures show to be road."""
        per_view = sample_cells(drive, views, frames, frame_indices, field)
        return road_cells(list(per_view.values()), field) if per_view else None

    ground = Ground(
        frames,
        drive.ground_source,
        drive.runtime,
        drive.withheld,
        find_road if drive.settings.uses("kerbs") else None,
        pooled=drive.settings.uses("pool"),
    )
    return ground.fitted()
