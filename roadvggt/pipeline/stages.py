"""The stages that solve over a whole drive. Each leaves its input as it is, and honours `--without`."""

from functools import partial

import numpy as np

from roadvggt.calibrate.exposure.consensus import Consensus
from roadvggt.calibrate.exposure.gains import Exposure
from roadvggt.calibrate.exposure.observations import PER_METRE, ObservationTiles
from roadvggt.calibrate.poses.align import align_views
from roadvggt.calibrate.poses.level import level_frames
from roadvggt.calibrate.poses.loops import close_loops
from roadvggt.core.errors import RoadError
from roadvggt.geometry.ground import Ground
from roadvggt.geometry.height_field import CELL_M, HeightField
from roadvggt.geometry.sampling import Samples, sample_ground
from roadvggt.logs.log import Frame
from roadvggt.pipeline.drive import Appearance, Atlases, Drive, Geometry, UsedView
from roadvggt.pipeline.views import ViewStore
from roadvggt.predict.prior import RINGS
from roadvggt.runtime.spill import SpillStore
from roadvggt.semantics.atlas import LabelAtlas
from roadvggt.semantics.evidence import Evidence, road_cells

_REACH_M = max(RINGS)
"""The solves look as far from each camera as its Gaussians will lie."""


def level_poses(drive: Drive, frames: list[Frame]) -> list[Frame]:
    """Give each frame the height, pitch and roll at which its ground meets that of the frames around it."""
    if not drive.settings.uses("level"):
        return frames
    with drive.runtime.report.timing("level"):
        return level_frames(frames, drive.ground_source, drive.runtime)


def rough_ground(drive: Drive, frames: list[Frame]) -> Ground:
    """Heights from the source's points alone. Each stretch is fitted when it is first asked for."""
    return Ground(frames, drive.ground_source, drive.runtime, drive.withheld, pooled=drive.settings.uses("pool"))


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
    refit = partial(_ground_with_kerbs, drive, views)
    with drive.runtime.report.timing("align"):
        if not drive.settings.uses("align"):
            return Geometry(rough.frames, refit(rough.frames))
        return Geometry(*align_views(rough.frames, views.small_photo, rough.ground, refit, drive.runtime))


def even_exposure(drive: Drive, views: ViewStore, geometry: Geometry) -> Appearance:
    """Find each picture's gain and each camera's vignetting, and then where each view strays from the others."""
    runtime = drive.runtime
    stage = "Evening exposure"

    def observe(number: int) -> Samples:
        runtime.progress(stage, number, len(views))
        view = views.used[number]
        field = geometry.ground.under(view.frame_index)
        samples = sample_ground(views.small_photo(number), view.pose_in(geometry.frames), field, {_REACH_M: PER_METRE})
        is_withheld = view.frame_index in drive.withheld
        return samples.where(np.full(len(samples), not is_withheld))

    with runtime.report.timing("exposure"):
        tiles = ObservationTiles(runtime.threads.stream(observe, range(len(views))), runtime)
        if not tiles.size:
            raise RoadError(f"{drive.log.root}: no picture shows road. Check the poses, the mountings and the labels.")
        _, camera_numbers = np.unique([view.camera for view in views.used], return_inverse=True)
        exposure = Exposure.neutral(camera_numbers)
        if drive.settings.uses("exposure"):
            exposure = exposure.solved(tiles)
        runtime.progress(stage, len(views), len(views))
        consensus = Consensus(tiles, exposure, runtime, correct=drive.settings.uses("consensus"))
        return Appearance(exposure.log_gains, consensus)


def tidy_labels(drive: Drive, views: ViewStore, geometry: Geometry, appearance: Appearance) -> Atlases:
    """Decide the classes of each stretch from above, from all the views of it together."""
    ground = geometry.ground
    store = drive.runtime.spill_store()
    with drive.runtime.report.timing("tidy"):
        stretches = sorted({ground.stretch_of(view.frame_index) for view in views.used if is_tidied(drive, view)})
        make_atlas = partial(_atlas_of, drive, views, geometry, appearance, store)
        atlases = drive.runtime.map("Tidying labels", make_atlas, stretches)
    return {stretch: atlas for stretch, atlas in zip(stretches, atlases, strict=True) if atlas}


def is_tidied(drive: Drive, view: UsedView) -> bool:
    """Whether a view takes its labels from the atlas. Those from files or from Mask2Former are kept as they are."""
    logged = drive.logged_frames[view.frame_index].view(view.id)
    return drive.settings.uses("tidy") and drive.models.labeller.source(logged) == "builtin"


def _sample_cells(
    drive: Drive, views: ViewStore, frames: list[Frame], frame_indices: list[int], field: HeightField
) -> dict[int, Samples]:
    """What the views of these frames show of each cell of a field, by view number. One that shows none is left out."""
    once_per_cell = {_REACH_M: round(1 / CELL_M)}
    wanted = set(frame_indices) - drive.withheld
    per_view = {}
    for number, view in enumerate(views.used):
        if view.frame_index in wanted:
            samples = sample_ground(views.small_photo(number), view.pose_in(frames), field, once_per_cell)
            if len(samples):
                per_view[number] = samples
    return per_view


def _ground_with_kerbs(drive: Drive, views: ViewStore, frames: list[Frame]) -> Ground:
    """The fitted ground, with a step between the road and what lies beside it where the pictures show its edge."""

    def find_road(frame_indices: list[int], field: HeightField) -> np.ndarray | None:
        """[x,y] which cells of the field these frames' pictures show to be road."""
        per_view = _sample_cells(drive, views, frames, frame_indices, field)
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


def _atlas_of(
    drive: Drive, views: ViewStore, geometry: Geometry, appearance: Appearance, store: SpillStore, stretch: int
) -> LabelAtlas | None:
    field = geometry.ground.field_of(stretch)
    frame_indices = geometry.ground.frames_around(stretch)
    per_view = _sample_cells(drive, views, geometry.frames, frame_indices, field)
    if not per_view:
        return None
    path_xy = np.array([geometry.frames[index].position[:2] for index in frame_indices])
    log_gains = appearance.log_gains[list(per_view)]
    return LabelAtlas.of(Evidence.of(list(per_view.values()), log_gains, field, path_xy), store)
