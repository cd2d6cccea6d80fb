"""The map's classes, projected into every camera picture."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from roadvggt.core.camera import Camera
from roadvggt.core.classes import COLORS, NONE
from roadvggt.core.poses import local_from_world
from roadvggt.geometry.photo import Photo
from roadvggt.maps.rasters import Rasters
from roadvggt.pipeline.source_photos import SourcePhotos
from roadvggt.render.backend import Rasterizer, surface_points
from roadvggt.render.detail import Pyramid
from roadvggt.runtime.destinations import new_folder
from roadvggt.runtime.progress import Progress, silent

_STAGE = "Projecting labels"
_DEPTH_SHRINK = 4
"""Depth is rendered this many times smaller. It is only a guess, which `Rasters.hits` then makes exact."""
_MIN_ALPHA = 0.1
"""Where the render is fainter, the map has no ground."""
_DEPTH_AND_ALPHA = slice(3, 5)
"""Of a rasteriser's channels."""
_PNG_LEVEL = 3
"""Quicker than the default, and a picture of a few classes is small at any level."""


def write_labels(rasters: Rasters, sources: SourcePhotos, out: Path, progress: Progress = silent) -> None:
    """An indexed PNG of class ids for each picture, at its path inside the log.

    It is 0 where anything hides the road.
    """
    projector = _Projector(rasters)
    total = len(sources.views)

    def write(folder: Path, number: int) -> None:
        progress(_STAGE, number, total)
        view = sources.views[number]
        camera = view.pinhole().moved(local_from_world(rasters.surface.origin))
        labels = projector.project(camera, _unhidden_ground(sources.photo(number), camera.height))
        if view.distortion:
            labels = view.distortion.distort(labels, view.intrinsics)
        _save_indexed_png(labels, (folder / view.id).with_suffix(".png"))

    with new_folder(out) as folder:
        rasters.surface.runtime.threads.map(partial(write, folder), range(total))
    progress(_STAGE, total, total)


class _Projector:
    """Finds the map's class under a camera's pixels. Cameras are relative to the local origin."""

    def __init__(self, rasters: Rasters) -> None:
        self._rasters = rasters
        self._pyramid = Pyramid(rasters.surface)
        self._rasterizer = Rasterizer(rasters.surface.runtime)

    def project(self, camera: Camera, mask: np.ndarray) -> np.ndarray:
        """[H,W] uint8 classes inside an [H,W] mask, and `NONE` outside it."""
        depth, alpha = self._render_depth_and_alpha(camera)
        is_on_map = mask & (alpha > _MIN_ALPHA)
        guesses = surface_points(camera, is_on_map, depth, alpha)
        points = self._rasters.hits(camera.eye, guesses)
        labels = np.full(mask.shape, NONE, np.uint8)
        labels[is_on_map] = self._rasters.labels.at(points)
        return labels

    def _render_depth_and_alpha(self, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """[H,W] each. Depth is multiplied by alpha."""
        small = camera.resized(camera.width // _DEPTH_SHRINK, camera.height // _DEPTH_SHRINK)
        render = self._rasterizer(self._pyramid.visible(small), small)
        enlarged = cv2.resize(render[..., _DEPTH_AND_ALPHA].copy(), (camera.width, camera.height))
        return cv2.split(enlarged)


def _unhidden_ground(photo: Photo, height: int) -> np.ndarray:
    """[height,W] where a picture shows the ground. Its photo lacks the rows of sky at the top."""
    is_ground = photo.labels != NONE
    sky_rows = height - len(is_ground)
    return np.pad(is_ground, ((sky_rows, 0), (0, 0)))


def _save_indexed_png(labels: np.ndarray, path: Path) -> None:
    """[H,W] uint8 class ids, which a picture viewer shows in the classes' colours."""
    picture = Image.fromarray(labels)
    picture.putpalette(COLORS.tobytes())
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, compress_level=_PNG_LEVEL)
