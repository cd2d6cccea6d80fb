"""The stage that reads pictures: the networks' one pass over a drive, and what later stages need of each picture."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.findings import Finding
from roadvggt.geometry.bodywork import Bodywork, find_bodywork, telling_pairs
from roadvggt.geometry.bodywork.evidence import PosedPhoto
from roadvggt.geometry.height_field import CELL_M, HeightField
from roadvggt.geometry.photo import Photo, ground_photo
from roadvggt.geometry.sampling import Samples, sample_ground
from roadvggt.geometry.sources.protocol import Shot
from roadvggt.logs.log import Frame, View, motion_rates, travel_m
from roadvggt.networks.feature_map import FeatureMap, read_feature_map, write_feature_map
from roadvggt.pipeline.drive import Drive, UsedView
from roadvggt.predict.head import run_head
from roadvggt.predict.prior import RINGS
from roadvggt.segment.labeller import PictureError

REACH_M = max(RINGS)
"""The solves look as far from each camera as its Gaussians will lie."""
_FRAME_CHUNK_VIEWS = 12
"""Pictures that are read together: enough to keep the cores busy, and few enough to show a road early."""
_MAX_CHUNK_FRAMES = 6
_PAPER_CHUNK_FRAMES = {"nuscenes": 5}
"""What the paper gives OmniVGGT at a time, where that is not `_MAX_CHUNK_FRAMES`."""
_STAGE = "Reading pictures"


class ViewStore:
    """What is kept on the disk of each view that could be read: a half-size photo, and what the networks gave.

    A view's `number` is its index in `used`, which is in the order of the frames.
    """

    def __init__(self, drive: Drive, keep_features: bool) -> None:
        self._drive = drive
        self._keeps_features = keep_features
        self.scratch = drive.runtime.cache.scratch()
        self.used: list[UsedView] = []
        self._bodywork: dict[str, Bodywork | None] = {}

    def __len__(self) -> int:
        return len(self.used)

    def without_unread(self, frames: list[Frame]) -> list[Frame]:
        """These frames with only the views that have been read."""
        ids = {view.id for view in self.used}
        return [replace(frame, views=tuple(view for view in frame.views if view.id in ids)) for frame in frames]

    def photo(self, number: int) -> Photo:
        """At full size. The picture is read again, and its labels come from the cache."""
        used = self.used[number]
        view = self._drive.logged_frames[used.frame_index].view(used.id)
        photo = read_shot(self._drive, used.frame_index, view).photo
        bodywork = self._bodywork.get(used.camera)
        return bodywork.masked(photo) if bodywork else photo

    def small_photo(self, number: int) -> Photo:
        """At half size, which is enough for the solves."""
        return Photo.open(self._file("photo", number))

    def features(self, number: int) -> FeatureMap:
        """The backbone's. They are there only with `keep_features`, which training asks for."""
        return read_feature_map(self._file("features", number))

    def head_output(self, number: int) -> FeatureMap | None:
        """The Gaussian head's output for a view, or None without a head."""
        return read_feature_map(self._file("head", number)) if self._drive.models.head_weights else None

    def add(self, shots: list[Shot]) -> None:
        """Number these pictures, and keep what later stages need of them."""
        numbered = list(enumerate(shots, len(self.used)))
        self._drive.runtime.threads.map(lambda job: self._keep(*job), numbered)
        self.used += [UsedView(shot.frame_index, shot.view.id, shot.view.camera, shot.size) for shot in shots]

    def mask_bodywork(self) -> None:
        """Find where each camera sees its own car, and take that out of all its photos from now on."""
        threads = self._drive.runtime.threads
        cameras = sorted({view.camera for view in self.used})
        self._bodywork = dict(zip(cameras, threads.map(self._find_bodywork, cameras), strict=True))
        threads.map(self._mask_small_photo, range(len(self)))

    def _find_bodywork(self, camera: str) -> Bodywork | None:
        frames = self._drive.logged_frames
        numbers = [number for number, view in enumerate(self.used) if view.camera == camera]
        first = self.used[numbers[0]]
        if frames[first.frame_index].view(first.id).mask:
            return None

        def posed(index: int) -> PosedPhoto:
            view = self.used[numbers[index]]
            return PosedPhoto(
                self.small_photo(numbers[index]), view.pose_in(frames), frames[view.frame_index].world_from_ego
            )

        pairs = telling_pairs(travel_m(frames)[[self.used[number].frame_index for number in numbers]])
        return find_bodywork([(posed(earlier), posed(later)) for earlier, later in pairs]) if pairs else None

    def _mask_small_photo(self, number: int) -> None:
        if bodywork := self._bodywork[self.used[number].camera]:
            bodywork.masked(self.small_photo(number)).save(self._file("photo", number))

    def _keep(self, number: int, shot: Shot) -> None:
        shot.photo.halved().save(self._file("photo", number))
        if self._keeps_features:
            write_feature_map(shot.features(), self._file("features", number))
        if weights := self._drive.models.head_weights:
            runtime = self._drive.runtime
            output = runtime.cache.cached_file(
                "head",
                (weights, shot.inputs),
                read=read_feature_map,
                write=lambda path: write_feature_map(run_head(weights, shot.features(), runtime), path),
            )
            write_feature_map(output, self._file("head", number))

    def _file(self, kind: str, number: int) -> Path:
        return self.scratch.path / f"{kind}-{number}"


OnChunk = Callable[[ViewStore, list[Photo]], None]
"""Called with the views so far, and the photos of the last few of them, which have just been added."""


def read_pictures(drive: Drive, on_chunk: OnChunk | None = None, keep_features: bool = False) -> ViewStore:
    """Label and mask each picture, and show it to the ground's source and to the head, a few frames at a time."""
    runtime = drive.runtime
    views = ViewStore(drive, keep_features)
    total = len(drive.log.views)
    started = count()
    last_fault = None

    def try_to_read(job: tuple[int, View]) -> Shot | PictureError:
        runtime.progress(_STAGE, next(started), total)
        try:
            return read_shot(drive, *job)
        except PictureError as error:
            return error

    with runtime.report.timing("networks"):
        for chunk in _frame_chunks(drive):
            jobs = [(index, view) for index in chunk for view in drive.logged_frames[index].views]
            shots = []
            for outcome in runtime.threads.map(try_to_read, jobs):
                if isinstance(outcome, Shot):
                    shots.append(outcome)
                else:
                    last_fault = Finding(str(outcome), "It is left out.")
                    runtime.report.warn(last_fault)
            if shots:
                views.add(drive.ground_source.observe(shots))
                if on_chunk:
                    on_chunk(views, [shot.photo for shot in shots])
    runtime.progress(_STAGE, total, total)
    if not len(views):
        raise RoadError(f"{drive.log.root}: no picture can be used. {last_fault}")
    if drive.settings.uses("body"):
        with runtime.report.timing("networks"):
            views.mask_bodywork()
    return views


def read_shot(drive: Drive, frame_index: int, view: View) -> Shot:
    """Read one picture, label it, and mask all but the ground."""
    frame = drive.logged_frames[frame_index]
    labeller = drive.models.labeller
    picture = labeller.label(view, frame)
    photo = ground_photo(
        picture, view, frame, drive.lidar.of_frame(frame_index), motion_rates(drive.logged_frames, frame_index)
    )
    return Shot(
        frame_index=frame_index,
        frame=frame,
        view=view,
        photo=photo,
        size=picture.size,
        features=lambda: FeatureMap(picture.features()),
        inputs=(labeller.inputs(view), photo.pixels.shape),
    )


def sample_cells(
    drive: Drive, views: ViewStore, frames: list[Frame], frame_indices: list[int], field: HeightField
) -> dict[int, Samples]:
    """What the views of these frames show of each cell of a field, by view number. One that shows none is left out."""
    once_per_cell = {REACH_M: round(1 / CELL_M)}
    wanted = set(frame_indices) - drive.withheld
    per_view = {}
    for number, view in enumerate(views.used):
        if view.frame_index in wanted:
            samples = sample_ground(views.small_photo(number), view.pose_in(frames), field, once_per_cell)
            if len(samples):
                per_view[number] = samples
    return per_view


def _frame_chunks(drive: Drive) -> list[range]:
    """Runs of consecutive frames: the paper's for its backbone, or else short ones after a single frame."""
    frames = drive.logged_frames
    if drive.models.backbone == "omnivggt":
        size = _PAPER_CHUNK_FRAMES.get(drive.log.format, _MAX_CHUNK_FRAMES)
        first_size = size
    else:
        most_views = max(len(frame.views) for frame in frames)
        size = int(np.clip(_FRAME_CHUNK_VIEWS // most_views, 1, _MAX_CHUNK_FRAMES))
        first_size = 1
    starts = [0, *range(first_size, len(frames), size)]
    ends = [*starts[1:], len(frames)]
    return [range(start, end) for start, end in zip(starts, ends, strict=True)]
