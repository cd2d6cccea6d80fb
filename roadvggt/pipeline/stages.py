"""The stages that solve for colours and classes. Each leaves its input as it is, and honours `--without`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from roadvggt.calibrate.exposure.consensus import Consensus
from roadvggt.calibrate.exposure.gains import Exposure
from roadvggt.calibrate.exposure.headroom import with_headroom
from roadvggt.calibrate.exposure.observations import PER_METRE, ObservationTiles
from roadvggt.core.errors import RoadError
from roadvggt.geometry.rim import Rim
from roadvggt.geometry.sampling import Samples, sample_ground
from roadvggt.pipeline.drive import Appearance, Atlases, Drive, Geometry, UsedView
from roadvggt.pipeline.views import REACH_M, ViewStore, sample_cells
from roadvggt.runtime.spill import SpillStore
from roadvggt.semantics.atlas import LabelAtlas
from roadvggt.semantics.evidence import Evidence


def even_exposure(drive: Drive, views: ViewStore, geometry: Geometry) -> Appearance:
    """Find each picture's gain and each camera's vignetting, where each view strays from the others, and the rim."""
    runtime = drive.runtime
    stage = "Evening exposure"
    eyes = np.array([view.pose_in(geometry.frames)[:3, 3] for view in views.used])
    rim = Rim(PER_METRE)

    def observe(number: int) -> Samples:
        runtime.progress(stage, number, len(views))
        view = views.used[number]
        field = geometry.ground.under(view.frame_index)
        samples = sample_ground(views.small_photo(number), view.pose_in(geometry.frames), field, {REACH_M: PER_METRE})
        is_withheld = view.frame_index in drive.withheld
        return samples.where(np.full(len(samples), not is_withheld))

    def observe_all() -> Iterator[Samples]:
        for samples, eye in zip(runtime.threads.stream(observe, range(len(views))), eyes, strict=True):
            rim.add(samples.points, eye)
            yield samples

    with runtime.report.timing("exposure"):
        tiles = ObservationTiles(observe_all(), runtime)
        if not tiles.size:
            raise RoadError(f"{drive.log.root}: no picture shows road. Check the poses, the mountings and the labels.")
        _, camera_numbers = np.unique([view.camera for view in views.used], return_inverse=True)
        exposure = Exposure.neutral(camera_numbers)
        if drive.settings.uses("exposure"):
            exposure = with_headroom(exposure.solved(tiles), tiles, eyes)
        runtime.progress(stage, len(views), len(views))
        consensus = Consensus(tiles, exposure, runtime, correct=drive.settings.uses("consensus"))
        return Appearance(exposure.log_gains, consensus, rim)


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


def _atlas_of(
    drive: Drive, views: ViewStore, geometry: Geometry, appearance: Appearance, store: SpillStore, stretch: int
) -> LabelAtlas | None:
    field = geometry.ground.field_of(stretch)
    frame_indices = geometry.ground.frames_around(stretch)
    per_view = sample_cells(drive, views, geometry.frames, frame_indices, field)
    if not per_view:
        return None
    path_xy = np.array([geometry.frames[index].position[:2] for index in frame_indices])
    log_gains = appearance.log_gains[list(per_view)]
    return LabelAtlas.of(Evidence.of(list(per_view.values()), log_gains, field, path_xy), store)
