"""What the Gaussian head trains on: a photo, and the frozen priors and features of the views around it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save

from roadvggt.core.columns import COLOR, MEAN
from roadvggt.core.poses import transform
from roadvggt.evaluate.targets import REACH_M, Target
from roadvggt.geometry.photo import Photo
from roadvggt.networks.feature_map import FeatureMap, read_feature_map, write_feature_map
from roadvggt.pipeline.solution import Solution, view_prior

_MARGIN_M = 0.15


def write_drive(solution: Solution, folder: Path) -> None:
    """Keep what is frozen, so that steps run no backbone and no solve."""

    gains = solution.gains()
    assert gains is not None

    def write(number: int) -> bool:
        prior = view_prior(solution, number)
        if not len(prior.logits):
            return False
        prior.values[:, COLOR] *= gains[number]
        arrays = {**prior._asdict(), "detail": prior.detail()}
        content = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        (folder / f"{number}.prior").write_bytes(content)
        write_feature_map(solution.views.features(number), folder / f"{number}.features")
        solution.views.small_photo(number).save(folder / f"{number}.photo")
        return True

    numbers = np.flatnonzero(solution.drive.runtime.threads.map(write, range(len(solution.views)))).tolist()
    frames, poses = [solution.views.used[n].frame_index for n in numbers], [solution.pose(n) for n in numbers]
    np.savez(folder / "views.npz", numbers=numbers, frames=frames, poses=poses)


@dataclass(frozen=True, eq=False)
class SourceView:
    features: FeatureMap
    prior: dict[str, torch.Tensor]
    """The fields of `Prior`, and its detail, for the samples that the target sees."""


class TrainingDrive:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with np.load(folder / "views.npz") as views:
            self._numbers, self._frames, self._poses = views["numbers"], views["frames"], views["poses"]
        self.channels = read_feature_map(folder / f"{self._numbers[0]}.features").data.shape[2]

    def draw(
        self, views: int, crop: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Target, list[SourceView]] | None:
        """A window of one photo, and the views of other frames that see its ground best."""
        own = rng.integers(len(self._numbers))
        photo, pose = Photo.open(self._folder / f"{self._numbers[own]}.photo"), self._poses[own]
        height, width = photo.pixels.shape[:2]
        top, left = (
            max(height - crop[1] - int(rng.integers(height // 6 + 1)), 0),
            int(rng.integers(max(width - crop[0], 0) + 1)),
        )
        target = Target.of(photo, pose, (slice(top, top + crop[1]), slice(left, left + crop[0])))
        if target is None:
            return None
        looking_at = self._poses[:, :3, 3] + 7 * self._poses[:, :3, 2]
        others = np.flatnonzero(self._frames != self._frames[own])
        nearest = others[np.linalg.norm(looking_at[others] - looking_at[own], axis=1).argsort()[:views]]
        sources = [source for i in nearest if (source := self._source(self._numbers[i], target))]
        return (target, sources) if sources else None

    def _source(self, number: int, target: Target) -> SourceView | None:
        prior, camera = load_file(self._folder / f"{number}.prior"), target.camera
        u, v, depth = (transform(camera.camera_from_world, prior["values"][:, MEAN]) @ camera.corner_intrinsics.T).T
        margin = _MARGIN_M * camera.intrinsics[0, 0]
        inside = (
            (u > -margin) & (u < camera.width * depth + margin) & (v > -margin) & (v < camera.height * depth + margin)
        )
        seen = np.flatnonzero(inside & (depth > 0.5) & (depth < REACH_M + 1))
        if not len(seen):
            return None
        kept = {name: torch.from_numpy(array.take(seen, 0)) for name, array in prior.items()}
        return SourceView(read_feature_map(self._folder / f"{number}.features"), kept)
