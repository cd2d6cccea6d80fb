"""The last stage before fusion: each view's dense Gaussians, from all that was solved for its drive."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from roadvggt.core.poses import world_from_local
from roadvggt.fusion.dense import DenseCache, DenseChunk
from roadvggt.fusion.records import encode_records
from roadvggt.geometry.photo import Photo
from roadvggt.geometry.sampling import sample_ground
from roadvggt.logs.log import Frame
from roadvggt.maps.survey import SensorPose, Survey
from roadvggt.pipeline.drive import Appearance, Atlases, Drive, Geometry
from roadvggt.pipeline.prediction import Prediction, chunk_path
from roadvggt.pipeline.stages import is_tidied
from roadvggt.pipeline.views import ViewStore
from roadvggt.predict.head import correct_prior
from roadvggt.predict.prior import RINGS, Prior, make_prior

_DENSE_CHUNK_VIEWS = 12
"""The views whose dense Gaussians share a file."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A drive with what has been solved for it. While its pictures are still being read, that is rough geometry."""

    drive: Drive
    views: ViewStore
    geometry: Geometry
    appearance: Appearance | None = None
    atlases: Atlases | None = None

    def pose(self, number: int) -> np.ndarray:
        """[4,4] a view's refined world_from_camera."""
        return self.views.used[number].pose_in(self.geometry.frames)

    def gains(self) -> np.ndarray | None:
        """[views,3] factors for each view's colours. They are applied in fusion, and not by `view_prior`."""
        return np.exp(self.appearance.log_gains) if self.appearance else None


def view_prior(solution: Solution, number: int, photo: Photo | None = None) -> Prior:
    """A view's Gaussians before the head corrects them. `photo` saves reading its picture again."""
    drive = solution.drive
    ground = solution.geometry.ground
    view = solution.views.used[number]
    photo = photo or solution.views.photo(number)
    samples = sample_ground(photo, solution.pose(number), ground.under(view.frame_index), RINGS)

    correction = None
    if solution.appearance and len(samples):
        correction = solution.appearance.consensus.correction(number)
    atlas = None
    if solution.atlases and len(samples) and is_tidied(drive, view):
        atlas = solution.atlases.get(ground.stretch_of(view.frame_index))
    labels = atlas.labels(samples) if atlas else samples.labels
    return make_prior(samples, labels, correction, flat=drive.settings.gaussians == "2d")


def view_gaussians(solution: Solution, number: int, photo: Photo | None = None) -> DenseChunk:
    """A view's dense Gaussians, as fusion reads them."""
    gaussians = view_prior(solution, number, photo)
    if len(gaussians.logits) and (head_output := solution.views.head_output(number)):
        gaussians = correct_prior(gaussians, head_output)
    return DenseChunk.of([encode_records(gaussians.values, gaussians.logits, gaussians.labels, number, compact=True)])


def predict_gaussians(solution: Solution, folder: Path) -> Prediction:
    """Write all views' dense Gaussians into an empty folder, from which `Prediction.open` reads them again."""
    drive = solution.drive
    runtime = drive.runtime
    numbers = [number for number, view in enumerate(solution.views.used) if view.frame_index not in drive.withheld]
    chunk_count = len(range(0, len(numbers), _DENSE_CHUNK_VIEWS))
    chunks = []
    per_view = runtime.threads.stream(partial(view_gaussians, solution), numbers)
    with runtime.report.timing("predict"), closing(per_view):
        for index in runtime.track("Predicting Gaussians", range(chunk_count)):
            chunks.append(DenseChunk.saved(islice(per_view, _DENSE_CHUNK_VIEWS), chunk_path(folder, index)))
    drive.ground_source.report()
    prediction = Prediction(DenseCache(tuple(chunks), drive.origin, solution.gains()), survey_drive(solution))
    prediction.save_index(folder)
    return prediction


def survey_drive(solution: Solution) -> Survey:
    """The refined poses in the world, with the models, findings and timings so far."""
    drive = solution.drive
    report = drive.runtime.report
    local_frames = solution.views.without_unread(solution.geometry.frames)
    frames = [frame.moved(world_from_local(drive.origin)) for frame in local_frames]
    return Survey(
        poses=_sensor_poses(solution, frames),
        trajectory=[frame.world_from_ego.tolist() for frame in frames],
        times_s=[frame.time_s for frame in frames],
        models=drive.models.names(),
        warnings=[*drive.log.warnings, *sorted(map(str, report.findings))],  # threads find them in any order
        timings=dict(report.timings),
    )


def _sensor_poses(solution: Solution, frames: list[Frame]) -> list[SensorPose]:
    sizes = {view.id: view.size for view in solution.views.used}
    poses = []
    for index, frame in enumerate(frames):
        poses += [
            SensorPose(
                file=view.id,
                world_from_sensor=view.world_from_camera.tolist(),
                frame=index,
                time_s=view.time_s,
                camera=view.camera,
                intrinsics=view.intrinsics.tolist(),
                size=sizes[view.id],
            )
            for view in frame.views
        ]
        poses += [
            SensorPose(
                file=sweep.id, world_from_sensor=sweep.world_from_lidar.tolist(), frame=index, time_s=sweep.time_s
            )
            for sweep in frame.sweeps
            if sweep.id not in solution.drive.lidar.broken_sweeps
        ]
    return poses
