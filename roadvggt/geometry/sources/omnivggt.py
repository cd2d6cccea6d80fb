"""The ground as OmniVGGT predicts it: the paper's backbone."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from roadvggt.geometry.returns import NO_POINTS, Returns
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.geometry.sources.omnivggt_depth import ViewDepth, predict_depths
from roadvggt.geometry.sources.protocol import Shot
from roadvggt.networks.feature_map import FeatureMap
from roadvggt.networks.omnivggt import load_omnivggt
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.memo import shared_cache
from roadvggt.runtime.spill import Spilled


class OmniVggtGround:
    """A `GroundSource` of the network's depths. LiDAR, where there is any, is one of the network's inputs."""

    needs_pictures = True

    def __init__(self, weights: Path, lidar: LidarReturns, runtime: Runtime) -> None:
        self._weights = weights
        self._lidar = lidar
        self._runtime = runtime
        self._store = runtime.spill_store()
        self._points = defaultdict[int, list[Spilled]](list)
        """For each frame's index, the [N,3] ground points of each of its views."""

    def observe(self, shots: list[Shot]) -> list[Shot]:
        # The network takes a chunk's pictures together, so each one's result depends on them all.
        chunk_inputs = (self._weights, [(shot.inputs, shot.frame) for shot in shots])
        depths = self._predict_lazily(shots)
        grounds = self._runtime.cache.cached_file(
            "depths", chunk_inputs, read=_read_grounds, write=lambda path: _write_grounds(depths(), path)
        )
        for shot, ground in zip(shots, grounds, strict=True):
            self._points[shot.frame_index].append(self._store.put(ground))
        return [
            replace(shot, features=partial(_features_of, depths, place), inputs=(chunk_inputs, place))
            for place, shot in enumerate(shots)
        ]

    def returns(self, frame_index: int) -> Returns:
        per_view = [points() for points in self._points.get(frame_index, ())]
        return Returns.of_ground(np.concatenate([NO_POINTS, *per_view]))

    def report(self) -> None:
        """Every frame with a picture has its own depths, so there is nothing to add."""

    def _predict_lazily(self, shots: list[Shot]) -> Callable[[], list[ViewDepth]]:
        """The network runs only if the result is called, and once at most, however many threads call it."""
        only_key = None
        return partial(shared_cache(lambda _: self._predict(shots), 1), only_key)

    def _predict(self, shots: list[Shot]) -> list[ViewDepth]:
        network = self._runtime.networks.get(load_omnivggt, self._weights, self._runtime.device)
        return predict_depths(network, shots, self._lidar)


def _features_of(depths: Callable[[], list[ViewDepth]], place: int) -> FeatureMap:
    return depths()[place].features


def _write_grounds(depths: list[ViewDepth], path: Path) -> None:
    with path.open("wb") as file:
        np.savez(file, *(depth.ground for depth in depths))


def _read_grounds(path: Path) -> list[np.ndarray]:
    """[N,3] points for each view."""
    with np.load(path) as arrays:
        return list(arrays.values())
