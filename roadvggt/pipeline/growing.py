"""The provisional road that grows while a drive's pictures are read, before any whole-drive solve."""

from collections.abc import Callable

from roadvggt.fusion.dense import DenseCache, DenseChunk
from roadvggt.geometry.ground import Ground
from roadvggt.geometry.photo import Photo
from roadvggt.logs.log import Frame
from roadvggt.pipeline.drive import Drive, Geometry
from roadvggt.pipeline.gaussians import view_gaussians
from roadvggt.pipeline.prediction import Prediction, chunk_path
from roadvggt.pipeline.solution import Solution
from roadvggt.pipeline.surveying import survey_drive
from roadvggt.pipeline.views import ViewStore

_GROWTH_PER_OFFER = 1.03
"""Each offer costs as much as the drive so far, so offers come ever more seldom."""


class GrowingRoad:
    """Turns each chunk of pictures into dense Gaussians on rough geometry, and offers all of them so far."""

    def __init__(self, drive: Drive, frames: list[Frame], offer: Callable[[Prediction], None]) -> None:
        self._drive = drive
        self._offer = offer
        # A source that needs pictures has no points yet for the frames ahead, so each frame is fitted alone.
        pooled = drive.settings.uses("pool") and not drive.ground_source.needs_pictures
        ground = Ground(frames, drive.ground_source, drive.runtime, drive.withheld, pooled=pooled)
        self._geometry = Geometry(frames, ground)
        self._chunks: list[DenseChunk] = []
        self._chunks_offered = 0

    def add(self, views: ViewStore, photos: list[Photo]) -> None:
        """`photos` are those of the last few views."""
        solution = Solution(self._drive, views, self._geometry)
        numbered = enumerate(photos, len(views) - len(photos))
        per_view = self._drive.runtime.threads.map(lambda job: view_gaussians(solution, *job), numbered)
        self._chunks.append(DenseChunk.saved(per_view, chunk_path(views.scratch.path, len(self._chunks))))
        if len(self._chunks) > _GROWTH_PER_OFFER * self._chunks_offered:
            dense = DenseCache(tuple(self._chunks), self._drive.origin)
            self._offer(Prediction(dense, survey_drive(solution), lease=views.scratch))
            self._chunks_offered = len(self._chunks)
