"""What the Gaussian head trains on: a photo, and the frozen priors and features of the views around it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.numpy import load_file, save

from roadvggt.core.camera import Camera
from roadvggt.core.columns import COLOR, MEAN
from roadvggt.evaluate.targets import REACH_M, Target
from roadvggt.geometry.photo import Photo
from roadvggt.networks.feature_map import FeatureMap, read_feature_map, write_feature_map
from roadvggt.pipeline.gaussians import view_prior
from roadvggt.pipeline.solution import Solution

_INDEX = "views.npz"
_MARGIN_M = 0.15
"""A Gaussian so far outside a window still bears on its edge, through its cell and its splat."""
_MIN_DEPTH_M = 0.5
"""Nearer than this, a splat would fill the window."""
_MAX_DEPTH_M = REACH_M + 1
"""A little beyond the pixels that count, so that the last of them are covered."""
_LOOK_AHEAD_M = 7
"""Two views see the same ground best if the points this far ahead of them are close."""
_HEIGHT_PER_MAX_LIFT = 6
"""A window stays within a sixth of a photo's height from its bottom, where the ground is near and sharp."""


class SourcePrior(NamedTuple):
    """A view's Gaussians before the head corrects them, with all else that `apply_head` needs."""

    values: torch.Tensor
    """[N,COLUMNS]."""
    logits: torch.Tensor
    """[N] the logs of their weights in fusion."""
    labels: torch.Tensor
    """[N] uint8 map classes."""
    places: torch.Tensor
    """[N,2] across and down the view's photo, from 0 to 1."""
    detail: torch.Tensor
    """[N] log brightness above that of the ground just around."""

    def to(self, device: torch.device) -> "SourcePrior":
        return SourcePrior(*(tensor.to(device) for tensor in self))


@dataclass(frozen=True, eq=False)
class SourceView:
    """One input picture of an instance."""

    features: FeatureMap
    prior: SourcePrior
    """Only the samples that the target sees."""


@dataclass(frozen=True, eq=False)
class Instance:
    """One training example: a window of a photo, and the views of other frames to render it from."""

    target: Target
    sources: list[SourceView]


def write_drive(solution: Solution, folder: Path) -> None:
    """Keep what is frozen, so that steps run no backbone and no solve. `TrainingDrive` reads it."""
    gains = solution.gains()
    assert gains is not None
    write = partial(_write_view, solution, gains, folder)
    is_written = solution.drive.runtime.threads.map(write, range(len(solution.views)))
    numbers = np.flatnonzero(is_written).tolist()
    np.savez(
        folder / _INDEX,
        numbers=numbers,
        frames=[solution.views.used[number].frame_index for number in numbers],
        poses=[solution.pose(number) for number in numbers],
    )


def _write_view(solution: Solution, gains: np.ndarray, folder: Path, number: int) -> bool:
    """False for a view that shows no ground, or was left out as wrong. `gains` are [views,3] factors for colours."""
    if solution.views.used[number].frame_index in solution.drive.withheld:
        return False
    prior = view_prior(solution, number)
    if not len(prior.logits):
        return False
    prior.values[:, COLOR] *= gains[number]
    arrays = {
        "values": prior.values,
        "logits": prior.logits,
        "labels": prior.labels,
        "places": prior.places,
        "detail": prior.detail(),
    }
    content = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    (folder / f"{number}.prior").write_bytes(content)
    write_feature_map(solution.views.features(number), folder / f"{number}.features")
    solution.views.small_photo(number).save(folder / f"{number}.photo")
    return True


def _is_seen(points: np.ndarray, camera: Camera) -> np.ndarray:
    """[N] whether Gaussians at [N,3] points can bear on the pixels that count."""
    projection = camera.project(points)
    is_in_range = (projection.depth > _MIN_DEPTH_M) & (projection.depth < _MAX_DEPTH_M)
    margin_px = _MARGIN_M * camera.fx / np.maximum(projection.depth, _MIN_DEPTH_M)
    # `contains` measures inwards from the outermost pixels' centres, and this margin outwards from their edges.
    return is_in_range & camera.contains(projection, -margin_px - 0.5)


class TrainingDrive:
    """A drive that `write_drive` has prepared, from which instances are drawn."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with np.load(folder / _INDEX) as index:
            self._numbers = index["numbers"]
            self._frame_indices = index["frames"]
            self._poses = index["poses"]  # [views,4,4] world_from_camera
        eyes = self._poses[:, :3, 3]
        aheads = self._poses[:, :3, 2]
        self._looking_at = eyes + _LOOK_AHEAD_M * aheads
        self.feature_channels = read_feature_map(self._file(0, "features")).data.shape[2]

    def draw(self, views: int, crop: tuple[int, int], rng: np.random.Generator) -> Instance | None:
        """A window of one photo, and the views of other frames that see its ground best. None if none does."""
        chosen = int(rng.integers(len(self._numbers)))
        target = self._draw_window(chosen, crop, rng)
        if target is None:
            return None
        others = np.flatnonzero(self._frame_indices != self._frame_indices[chosen])
        distances_m = np.linalg.norm(self._looking_at[others] - self._looking_at[chosen], axis=1)
        nearest = others[distances_m.argsort()[:views]]
        sources = [source for view in nearest if (source := self._read_source(view, target.camera))]
        return Instance(target, sources) if sources else None

    def _draw_window(self, view: int, crop: tuple[int, int], rng: np.random.Generator) -> Target | None:
        photo = Photo.open(self._file(view, "photo"))
        height, width = photo.labels.shape
        crop_width, crop_height = crop
        lift_px = int(rng.integers(height // _HEIGHT_PER_MAX_LIFT + 1))
        top = max(height - crop_height - lift_px, 0)
        left = int(rng.integers(max(width - crop_width, 0) + 1))
        return Target.of_window(photo, self._poses[view], left=left, top=top, size=crop)

    def _read_source(self, view: int, target_camera: Camera) -> SourceView | None:
        arrays = load_file(self._file(view, "prior"))
        seen = np.flatnonzero(_is_seen(arrays["values"][:, MEAN], target_camera))
        if not len(seen):
            return None
        prior = SourcePrior(**{name: torch.from_numpy(array.take(seen, 0)) for name, array in arrays.items()})
        return SourceView(read_feature_map(self._file(view, "features")), prior)

    def _file(self, view: int, kind: str) -> Path:
        """`view` counts only the views that were written."""
        return self._folder / f"{self._numbers[view]}.{kind}"
