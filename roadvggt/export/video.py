"""Flythroughs: an MP4 rendered here, and the camera path as a file."""

from contextlib import closing
from pathlib import Path

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.export.ffmpeg import encode_mp4
from roadvggt.fusion.surface import Surface
from roadvggt.maps.camera_path import CameraPath
from roadvggt.render.backend import Rasterizer
from roadvggt.render.painter import Painter, Style
from roadvggt.runtime.destinations import MAKER, export_file
from roadvggt.runtime.progress import Progress, silent

_MAX_SIDE_PX = 7680
_MAX_PIXELS_AT_ONCE = 40_000_000
"""In all the frames that are being rendered, each of which takes some 60 bytes a pixel."""


def save_path(path: CameraPath, out: str | Path) -> None:
    with export_file(Path(out), "path") as draft:
        draft.write_bytes(path.encoded(MAKER))


def write_video(
    surface: Surface,
    path: CameraPath,
    out: str | Path,
    size: tuple[int, int] = (1280, 720),
    fps: int = 30,
    layer: str = "RGB",
    progress: Progress = silent,
) -> None:
    """H.264. If `progress` cancels it, no file is left."""
    if not all(16 <= side <= _MAX_SIDE_PX and side % 2 == 0 for side in size) or not 1 <= fps <= 240:
        raise RoadError(
            f"A video's sides are even numbers from 16 to {_MAX_SIDE_PX}, and its rate 1 to 240 frames a second."
        )
    runtime = surface.runtime.for_job(progress)
    painter, style = Painter(surface, "upper", Rasterizer(runtime)), Style(layer)
    frames = range(round(path.seconds * fps) + 1)

    def picture(frame: int) -> np.ndarray:
        return painter.paint(path.at(frame / fps, surface.origin).camera(*size), style)

    # Part of each render uses only one core, so a frame for each core is quickest, where memory allows.
    if runtime.threads.count * size[0] * size[1] <= _MAX_PIXELS_AT_ONCE:
        pictures = runtime.threads.stream(picture, frames)
    else:
        pictures = (picture(frame) for frame in frames)
    with export_file(Path(out), "video") as draft, closing(pictures):
        encode_mp4((next(pictures) for _ in runtime.track("Rendering", frames)), size, fps, draft)
