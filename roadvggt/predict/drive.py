"""One drive, from its log to its dense Gaussians.

The networks run once, chunk by chunk, and each chunk gives provisional Gaussians. The whole-drive solves then work
on small copies of the photos, and the ground is sampled again with what they found.
"""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import count, islice
from pathlib import Path

import numpy as np
import torch

from roadvggt.calibrate.align import aligned
from roadvggt.calibrate.consensus import Consensus
from roadvggt.calibrate.exposure import Exposure
from roadvggt.calibrate.ground import CELL_M, Ground, HeightField
from roadvggt.calibrate.level import levelled
from roadvggt.calibrate.loops import closed
from roadvggt.calibrate.photo import Photo
from roadvggt.calibrate.sampling import Samples, sample_ground
from roadvggt.calibrate.sightings import PER_METRE, Squares
from roadvggt.device import as_done, in_threads
from roadvggt.errors import RoadError
from roadvggt.fusion.dense import MAX_VIEWS, Chunk, DenseCache, records
from roadvggt.geometry import rigid
from roadvggt.logs.log import Frame, Log, View
from roadvggt.predict.head import corrected
from roadvggt.predict.prediction import Prediction, Survey, chunk_path, survey_poses
from roadvggt.predict.prior import RINGS, Prior, prior
from roadvggt.predict.views import Models, Views
from roadvggt.progress import Progress, timed, tracked
from roadvggt.settings import PredictionSettings
from roadvggt.shelf import Shelf
from roadvggt.tidy import Atlas
from roadvggt.tidy.evidence import Evidence, road_cells

_CHUNK_VIEWS = 12
_ASSUMED = "{} of {} frames have no LiDAR near them. Their heights are assumed from the trajectory and the rig."


def _chunks(log: Log, backbone: str) -> list[range]:
    """Runs of consecutive frames: the paper's for its backbone, else short ones, for a viewer to show early."""
    frames = len(log.frames)
    if backbone == "omnivggt":
        first = size = 5 if log.format == "nuscenes" else 6
    else:
        first, size = 1, int(np.clip(_CHUNK_VIEWS // max(len(frame.views) for frame in log.frames), 1, 6))
    return [range(min(first, frames)), *(range(k, min(k + size, frames)) for k in range(first, frames, size))]


class Drive:
    """Everything is relative to `origin`. Views are known by their number in `views`."""

    def __init__(
        self,
        log: Log,
        settings: PredictionSettings,
        models: Models,
        progress: Progress,
        on_chunk: Callable[[Prediction], None] | None = None,
        *,
        withheld: frozenset[int] = frozenset(),
        keep_features: bool = False,
    ) -> None:
        """Runs the networks and the solves. `withheld` frames are posed, but add nothing to the ground or the map."""
        if len(log.views) > MAX_VIEWS:
            raise RoadError(
                f"{log.root}: {len(log.views):,} pictures is over the limit of {MAX_VIEWS:,}. Use --frames."
            )
        self._log, self.settings, self._models, self._progress, self.withheld = (
            log,
            settings,
            models,
            progress,
            withheld,
        )
        self._timings: dict[str, float] = {}
        x, y, z = (100 * np.round(log.frames[0].position / 100) + 0.0).tolist()
        self.origin = (x, y, z)
        self.frames = [frame.moved(rigid(None, (-x, -y, -z))) for frame in log.frames]
        self.views = Views(self.frames, models, keep_features)
        self._consensus: Consensus | None = None
        self._atlases: dict[int, Atlas | None] = {}

        measured = models.backbone == "surface"
        if measured:
            self._level()
        self.ground = self._first_ground(measured)
        with timed(self._timings, "networks"):
            self._take_in(on_chunk)
        if not measured:
            self._level()
            self.ground = self._first_ground()
        with timed(self._timings, "align"):
            self._align()
        with timed(self._timings, "exposure"):
            self.log_gains, self._consensus = self._compare()
        with timed(self._timings, "tidy"):
            stretches = sorted({int(self.ground.stretches[k]) for k, view in self.views.used if self._tidies(view)})
            atlases = in_threads(partial(self._atlas, Shelf()), stretches, partial(progress, "Tidying labels"))
            self._atlases = dict(zip(stretches, atlases, strict=True))

    def _align(self) -> None:
        photos, progress = self.views.small_photo, self._progress
        if not self.settings.uses("align"):
            self.ground = self._refit(self.frames)
            return
        if undrifted := closed(self.frames, photos, self.ground.fitted(progress), progress):
            self.frames = undrifted
            self._level()  # on a slope, the drift was taken for a difference in height
            self.ground = self._first_ground().fitted(progress)
        self.frames, self.ground = aligned(self.frames, photos, self.ground, self._refit, progress)

    def _level(self) -> None:
        if self.settings.uses("level"):
            with timed(self._timings, "level"):
                self.frames = levelled(self.frames, self.views.returns, self._progress)

    def _first_ground(self, pool: bool = True) -> Ground:
        return Ground(self.frames, self.views.returns, self.withheld, pooled=pool and self.settings.uses("pool"))

    def _take_in(self, on_chunk: Callable[[Prediction], None] | None) -> None:
        total, started, offered = len(self._log.views), count(), 0
        chunks: list[Chunk] = []
        for run in _chunks(self._log, self._models.backbone):
            photos = self.views.take_in(run, lambda: self._progress("Reading pictures", next(started), total))
            if on_chunk and photos:
                dense = in_threads(lambda job: self._records(*job), enumerate(photos, len(self.views) - len(photos)))
                chunks.append(Chunk.saved(dense, chunk_path(self.views.scratch.path, len(chunks))))
                if len(chunks) > 1.03 * offered:  # each offer costs as much as the drive so far
                    on_chunk(Prediction(DenseCache(tuple(chunks), self.origin), self._survey(), self.views.scratch))
                    offered = len(chunks)
        self._progress("Reading pictures", total, total)
        if not len(self.views):
            raise RoadError(f"{self._log.root}: no picture can be used. {self.views.warnings[-1]}")
        self.frames = self.views.usable(self.frames)

    def pose(self, number: int, frames: list[Frame] | None = None) -> np.ndarray:
        k, given = self.views.used[number]
        return next(view.world_from_camera for view in (frames or self.frames)[k].views if view.path == given.path)

    def _cell_samples(self, frames: list[Frame], chosen: list[int], field: HeightField) -> dict[int, Samples]:
        """What each view of the chosen frames shows of each cell of a field."""
        rings, wanted = {max(RINGS): round(1 / CELL_M)}, set(chosen) - self.withheld
        numbers = [number for number, (k, _) in enumerate(self.views.used) if k in wanted]
        seen = {n: sample_ground(self.views.small_photo(n), self.pose(n, frames), field, rings) for n in numbers}
        return {number: samples for number, samples in seen.items() if len(samples)}

    def _refit(self, frames: list[Frame]) -> Ground:
        def find_road(chosen: list[int], field: HeightField) -> np.ndarray | None:
            seen = self._cell_samples(frames, chosen, field)
            return road_cells(list(seen.values()), field) if seen else None

        uses = self.settings.uses
        return Ground(
            frames, self.views.returns, self.withheld, find_road if uses("kerbs") else None, pooled=uses("pool")
        ).fitted(self._progress)

    def _compare(self) -> tuple[np.ndarray, Consensus]:
        def seen(number: int) -> Samples:
            self._progress("Evening exposure", number, len(self.views))
            k, rings = self.views.used[number][0], {max(RINGS): PER_METRE}
            samples = sample_ground(self.views.small_photo(number), self.pose(number), self.ground.under(k), rings)
            return samples.where(np.full(len(samples), k not in self.withheld))

        squares = Squares(as_done(seen, range(len(self.views))))
        if not squares.size:
            raise RoadError(f"{self._log.root}: no picture shows road. Check the poses, the mountings and the labels.")
        exposure = Exposure.neutral(np.unique([view.camera for _, view in self.views.used], return_inverse=True)[1])
        if self.settings.uses("exposure"):
            exposure = exposure.solved(squares)
        self._progress("Evening exposure", len(self.views), len(self.views))
        return exposure.gains, Consensus(squares, exposure, correct=self.settings.uses("consensus"))

    def _tidies(self, view: View) -> bool:
        """Labels from the user or from Mask2Former are kept as they are."""
        return self.settings.uses("tidy") and self._models.labeller.source(view) == "builtin"

    def _atlas(self, shelf: Shelf, stretch: int) -> Atlas | None:
        near, field = self.ground.around(stretch), self.ground.under(int(self.ground.stretches.searchsorted(stretch)))
        seen, path = self._cell_samples(self.frames, near, field), np.array([self.frames[k].position[:2] for k in near])
        return (
            Atlas.of(Evidence.of(list(seen.values()), self.log_gains[list(seen)], field, path), shelf) if seen else None
        )

    def prior(self, number: int, photo: Photo | None = None) -> Prior:
        """A view's Gaussians before the head corrects them."""
        k, view = self.views.used[number]
        samples = sample_ground(photo or self.views.photo(number), self.pose(number), self.ground.under(k), RINGS)
        labels, verdict = samples.labels, None
        if self._consensus and len(samples):
            verdict = self._consensus.verdict(number)
            if self._tidies(view) and (atlas := self._atlases.get(int(self.ground.stretches[k]))):
                labels = atlas.labels(samples)
        return prior(samples, labels, verdict, flat=self.settings.gaussians == "2d")

    def _records(self, number: int, photo: Photo | None = None) -> Chunk:
        base = self.prior(number, photo)
        values, logits = base.values, base.logits
        if len(logits) and (found := self.views.corrections(number)):
            tensors = map(torch.from_numpy, (values, logits, base.detail()))
            values, logits = (t.numpy() for t in corrected(*tensors, found.at(torch.from_numpy(base.places))))  # type: ignore[call-arg]
        return Chunk.of([records(values, logits, base.labels, number, compact=True)])

    def predict(self, folder: Path) -> Prediction:
        """Write the dense Gaussians into a folder, from which `Prediction.open` reads them again."""
        numbers = [number for number, (k, _) in enumerate(self.views.used) if k not in self.withheld]
        starts = range(0, len(numbers), _CHUNK_VIEWS)
        with timed(self._timings, "predict"), closing(as_done(self._records, numbers)) as dense:
            chunks = [
                Chunk.saved(islice(dense, _CHUNK_VIEWS), chunk_path(folder, i))
                for i, _ in enumerate(tracked(self._progress, "Predicting Gaussians", starts))
            ]
        prediction = Prediction(DenseCache(tuple(chunks), self.origin, np.exp(self.log_gains)), self._survey())
        prediction.save_index(folder)
        return prediction

    def _survey(self) -> Survey:
        world = [frame.moved(rigid(None, self.origin)) for frame in self.views.usable(self.frames)]
        lidar = self.views.lidar
        warnings = [
            *self._log.warnings,
            *self.views.warnings,
            *(f"{fault} It is left out." for fault in lidar.faults.values()),
        ]
        if lidar.assumed:
            warnings.append(_ASSUMED.format(len(lidar.assumed), len(world)))
        poses = survey_poses(world, self._log.root, self.views.sizes, set(lidar.faults))
        trajectory, times = [frame.world_from_ego.tolist() for frame in world], [frame.time_s for frame in world]
        return Survey(poses, trajectory, times, self._models.names(), warnings, dict(self._timings))
