"""The one pass of the networks over a drive's pictures, and what later stages need of each picture."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from roadvggt.calibrate.photo import Photo, masked_photo
from roadvggt.calibrate.returns import DriveReturns, PredictedReturns, Returns
from roadvggt.device import best_device, in_threads, network_dtype, shared_cache
from roadvggt.logs.log import Frame, View
from roadvggt.networks.hub import loaded
from roadvggt.networks.omnivggt import checkpoint_file, load_omnivggt
from roadvggt.predict.head import SHIPPED, GaussianHead, Pixelwise, open_pixelwise, save_pixelwise
from roadvggt.predict.omni_backbone import Shot, see
from roadvggt.runtime import cache
from roadvggt.segment.labeller import Labelled, Labeller, PictureError
from roadvggt.settings import PredictionSettings


def photo_of(picture: Labelled, view: View, frame: Frame, lidar: Returns) -> Photo:
    camera_from_ego = np.linalg.solve(view.world_from_camera, frame.world_from_ego)
    return masked_photo(picture.rgb, picture.labels, picture.intrinsics, camera_from_ego, lidar)


def _load_head(path: Path, channels: int) -> GaussianHead:
    return GaussianHead.load(path, channels).to(best_device(), network_dtype(best_device()))


class Models:
    """The networks that a log's settings call for. None is loaded until it is needed."""

    def __init__(self, settings: PredictionSettings, frames: list[Frame]) -> None:
        self.labeller = Labeller(settings, [view for frame in frames for view in frame.views])
        self.backbone = settings.backbone
        if self.backbone == "auto":
            camera_only = not any(frame.sweeps for frame in frames)
            self.backbone = "omnivggt" if camera_only and best_device().type == "cuda" else "surface"
        self.backbone_weights = checkpoint_file(settings.backbone_weights) if self.backbone == "omnivggt" else None
        self.head_weights = settings.head_weights or (SHIPPED if settings.head and self.backbone == "surface" else None)

    def inputs(self) -> tuple[object, ...]:
        """All that the backbone's and the head's outputs depend on, beside their pictures."""
        return self.backbone, self.backbone_weights, self.head_weights

    def names(self) -> dict[str, str]:
        names = {"backbone": self.backbone, "segmenter": ", ".join(self.labeller.sources)}
        names["head"] = self.head_weights.name if self.head_weights else "none"
        return names | ({"backbone_weights": self.backbone_weights.name} if self.backbone_weights else {})

    @torch.no_grad()
    def corrections(self, features: Pixelwise) -> Pixelwise:
        return loaded(_load_head, self.head_weights, features.data.shape[2])([features])[0]


class Views:
    """The usable views, numbered in the order of the frames."""

    def __init__(self, frames: list[Frame], models: Models, keep_features: bool) -> None:
        self._frames, self._models, self._keep_features = frames, models, keep_features
        self.scratch = cache.scratch()
        self.lidar = DriveReturns(frames)
        self.returns = PredictedReturns() if models.backbone == "omnivggt" else self.lidar
        """What the ground is fitted to."""
        self.used: list[tuple[int, View]] = []
        """Each view as the log gave it, with its frame's index."""
        self.sizes: dict[Path, tuple[int, int]] = {}
        self.warnings: list[str] = []

    def __len__(self) -> int:
        return len(self.used)

    def usable(self, frames: list[Frame]) -> list[Frame]:
        """These frames with only the views taken in so far."""
        return [replace(frame, views=tuple(v for v in frame.views if v.path in self.sizes)) for frame in frames]

    def _file(self, kind: str, view: View) -> Path:
        return self.scratch.path / f"{kind}-{id(view)}"

    def photo(self, number: int) -> Photo:
        return self._photo(*self.used[number])[0]

    def small_photo(self, number: int) -> Photo:
        return Photo.open(self._file("photo", self.used[number][1]))

    def features(self, number: int) -> Pixelwise:
        return open_pixelwise(self._file("features", self.used[number][1]))

    def corrections(self, number: int) -> Pixelwise | None:
        return open_pixelwise(self._file("corrections", self.used[number][1])) if self._models.head_weights else None

    def _photo(self, k: int, view: View) -> tuple[Photo, tuple[int, int], Callable[[], torch.Tensor]]:
        frame = self._frames[k]
        picture = self._models.labeller(view, frame)
        return photo_of(picture, view, frame, self.lidar.measured(k)), picture.size, picture.features

    def take_in(self, chunk: range, tick: Callable[[], None]) -> list[Photo]:
        """Run the networks on a chunk of frames. Returns the photos of the views that this adds."""

        def prepared(job: tuple[int, View]) -> tuple[Photo, tuple[int, int]] | PictureError:
            tick()
            try:
                photo, size, features = self._photo(*job)
            except PictureError as error:
                return error
            photo.halved().save(self._file("photo", job[1]))
            if self._models.backbone == "surface":
                self._keep(
                    job[1],
                    (self._models.labeller.inputs(job[1]), photo.pixels.shape),
                    lambda: Pixelwise(features()),
                )
            return photo, size

        jobs, photos = [(k, view) for k in chunk for view in self._frames[k].views], []
        for job, result in zip(jobs, in_threads(prepared, jobs), strict=True):
            if isinstance(result, PictureError):
                self.warnings.append(f"{result} It is left out.")
            else:
                self.used.append(job)
                photos.append(result[0])
                self.sizes[job[1].path] = result[1]
        if isinstance(self.returns, PredictedReturns) and photos:
            self._predict_ground(self.used[-len(photos) :], photos, self.returns)
        return photos

    def _keep(self, view: View, inputs: object, features: Callable[[], Pixelwise]) -> None:
        """Keep the head's output for a view. `features` is called only if the cache does not hold it."""
        if self._keep_features:
            save_pixelwise(features(), self._file("features", view))
        if self._models.head_weights:
            found = cache.cached_file(
                "corrections",
                (self._models.inputs(), inputs),
                read=open_pixelwise,
                write=lambda path: save_pixelwise(self._models.corrections(features()), path),
            )
            save_pixelwise(found, self._file("corrections", view))

    def _predict_ground(self, jobs: list[tuple[int, View]], photos: list[Photo], returns: PredictedReturns) -> None:
        shots = []
        for (k, view), photo in zip(jobs, photos, strict=True):
            lidar = self.lidar.measured(k)
            shots.append(Shot(self._frames[k], view, photo, np.r_[lidar.ground, lidar.clutter]))
        inputs = [(self._models.labeller.inputs(s.view), s.frame) for s in shots]
        sights = shared_cache(lambda _: see(loaded(load_omnivggt, self._models.backbone_weights), shots), 1)

        def read(path: Path) -> list[np.ndarray]:
            with np.load(path) as arrays:
                return list(arrays.values())

        def write(path: Path) -> None:
            with path.open("wb") as file:
                np.savez(file, *(sight.ground for sight in sights(0)))

        grounds = cache.cached_file("depths", (self._models.inputs(), inputs), read, write)
        for i, ((k, view), ground) in enumerate(zip(jobs, grounds, strict=True)):
            returns.add(k, ground)
            self._keep(view, (inputs, i), lambda i=i: sights(0)[i].features)  # type: ignore[misc]
