"""The last stage before fusion: each view's dense Gaussians, from all that was solved for its drive."""

from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

from roadvggt.fusion.dense import DenseCache, DenseChunk
from roadvggt.fusion.records import encode_records
from roadvggt.geometry.photo import Photo
from roadvggt.geometry.sampling import sample_ground
from roadvggt.pipeline.prediction import Prediction, chunk_path
from roadvggt.pipeline.solution import Solution
from roadvggt.pipeline.stages import is_tidied
from roadvggt.pipeline.surveying import survey_drive
from roadvggt.predict.head import correct_prior
from roadvggt.predict.prior import RINGS, Prior, make_prior

_DENSE_CHUNK_VIEWS = 12
"""The views whose dense Gaussians share a file."""


def view_prior(solution: Solution, number: int, photo: Photo | None = None) -> Prior:
    """A view's Gaussians before the head corrects them. `photo` saves reading its picture again."""
    drive = solution.drive
    ground = solution.geometry.ground
    view = solution.views.used[number]
    photo = photo or solution.views.photo(number)
    samples = sample_ground(photo, solution.pose(number), ground.under(view.frame_index), RINGS)
    if solution.appearance and drive.settings.uses("rim"):
        samples = samples.where(solution.appearance.rim.holds(samples.points))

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
    elif len(gaussians.logits) and solution.drive.settings.uses("sharpen"):
        gaussians.sharpen()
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
