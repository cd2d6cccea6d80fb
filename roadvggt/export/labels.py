"""The map's classes, projected into every camera picture."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from roadvggt.core.camera import Camera
from roadvggt.core.classes import COLORS
from roadvggt.maps.rasters import Rasters
from roadvggt.pipeline.source_photos import SourcePhotos
from roadvggt.render.backend import Rasterizer, surface_points
from roadvggt.render.detail import Pyramid
from roadvggt.runtime.destinations import new_folder
from roadvggt.runtime.progress import Progress, silent

_DEPTH_SHRINK = 4


def write_labels(rasters: Rasters, sources: SourcePhotos, out: Path, progress: Progress = silent) -> None:
    """An indexed PNG of class ids for each picture, at its path inside the log.

    It is 0 where anything hides the road.
    """
    pyramid, rasterizer = Pyramid(rasters.surface), Rasterizer(rasters.surface.runtime)

    def write(job: tuple[int, Path]) -> None:
        number, folder = job
        progress("Projecting labels", number, len(sources.views))
        view, photo = sources.views[number], sources.photo(number)
        assert view.size is not None
        pose = view.world_from_camera.copy()
        pose[:3, 3] -= rasters.surface.origin
        camera = Camera(pose, view.intrinsics, *view.size)
        small = camera.resized(camera.width // _DEPTH_SHRINK, camera.height // _DEPTH_SHRINK)
        depth, alpha = cv2.split(cv2.resize(rasterizer(pyramid.visible(small), small)[..., 3:].copy(), view.size))
        ground = np.pad(photo.pixels[..., 3] > 0, ((camera.height - len(photo.pixels), 0), (0, 0))) & (alpha > 0.1)
        labels = np.zeros(ground.shape, np.uint8)
        labels[ground] = rasters.labels.at(rasters.hits(pose[:3, 3], surface_points(camera, ground, depth, alpha)))
        picture = Image.fromarray(view.distortion.redone(labels, view.intrinsics) if view.distortion else labels)
        picture.putpalette(COLORS.tobytes())
        path = (folder / view.id).with_suffix(".png")
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path, compress_level=3)

    with new_folder(out) as folder:
        rasters.surface.runtime.threads.map(write, [(number, folder) for number in range(len(sources.views))])
    progress("Projecting labels", len(sources.views), len(sources.views))
