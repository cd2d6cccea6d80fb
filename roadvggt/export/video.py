"""Flythroughs: an MP4 rendered here, and the camera path as a file."""

from contextlib import closing
from pathlib import Path

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.export.ffmpeg import encode_mp4
from roadvggt.fusion.surface import Surface
from roadvggt.maps.camera_path import CameraPath
from roadvggt.maps.decks import Decks
from roadvggt.render.backend import Rasterizer
from roadvggt.render.painter import Painter, Style
from roadvggt.runtime.destinations import MAKER, export_file
from roadvggt.runtime.progress import Progress, silent

_MIN_SIDE_PX = 16
"""One macroblock of H.264."""
_MAX_SIDE_PX = 7680
"""The width of 8K."""
_MAX_FPS = 240
_MAX_PIXELS_AT_ONCE = 40_000_000
"""In all the frames that are being rendered, each of which takes some 60 bytes a pixel."""


def save_path(path: CameraPath, out: str | Path) -> None:
    """Write a camera path as the JSON that `CameraPath.load` reads."""
    with export_file(Path(out), "path") as draft:
        draft.write_bytes(path.encode(MAKER))


def write_video(
    surface: Surface,
    path: CameraPath,
    out: str | Path,
    size: tuple[int, int] = (1280, 720),
    fps: int = 30,
    layer: str = "RGB",
    progress: Progress = silent,
) -> None:
    """Render a flight along `path` as an H.264 MP4. If `progress` cancels it, no file is left.

    Where roads lie above one another, those that cover the one the camera drives on are left out.
    """
    _check_size_and_rate(size, fps)
    width, height = size
    runtime = surface.runtime.for_job(progress)
    painter = Painter(surface, "upper", Rasterizer(runtime))
    decks = Decks(surface)
    style = Style(layer)
    frames = range(round(path.seconds * fps) + 1)

    def render(frame: int) -> np.ndarray:  # [H,W,3] uint8
        viewpoint = path.at(frame / fps, surface.origin)
        return painter.paint(viewpoint.camera(width, height), style, without=decks.over_view(viewpoint))

    # Part of each render uses only one core, so a frame for each core is quickest, where memory allows.
    if runtime.threads.count * width * height <= _MAX_PIXELS_AT_ONCE:
        pictures = runtime.threads.stream(render, frames)
    else:
        pictures = (render(frame) for frame in frames)
    with export_file(Path(out), "video") as draft, closing(pictures):
        with_progress = (next(pictures) for _ in runtime.track("Rendering", frames))
        encode_mp4(with_progress, size, fps, draft)


def _check_size_and_rate(size: tuple[int, int], fps: int) -> None:
    """Sides are even because the video keeps its colour at half the resolution."""
    has_usable_sides = all(_MIN_SIDE_PX <= side <= _MAX_SIDE_PX and side % 2 == 0 for side in size)
    if not has_usable_sides or not 1 <= fps <= _MAX_FPS:
        raise RoadError(
            f"A video's sides are even numbers from {_MIN_SIDE_PX} to {_MAX_SIDE_PX}, "
            f"and its rate 1 to {_MAX_FPS} frames a second."
        )
