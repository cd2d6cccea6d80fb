"""Encoding frames as an MP4 with ffmpeg."""

import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

import imageio_ffmpeg
import numpy as np

from roadvggt.runtime.destinations import MAKER

_H264_OPTIONS = ("-vcodec", "libx264", "-pix_fmt", "yuv420p", "-preset", "veryfast", "-crf", "18")
"""Every player reads yuv420p, and a rate factor of 18 is about lossless to the eye."""
_MP4_OPTIONS = ("-f", "mp4", "-movflags", "+faststart", "-metadata", f"comment={MAKER}")
"""With `faststart`, a browser can play the file before it has all of it."""


def encode_mp4(frames: Iterable[np.ndarray], size: tuple[int, int], fps: int, path: Path) -> None:
    """H.264 of [H,W,3] uint8 frames. Raises `OSError` unless the whole file was written."""
    with tempfile.TemporaryFile() as messages:  # not a pipe, which could fill up and stall ffmpeg
        status = _run(_command(size, fps, path), frames, messages)
        messages.seek(0)
        errors = messages.read().decode(errors="replace").strip().splitlines()
    if errors:  # some versions report a failure to finish the file, and still exit with 0
        _, _, reason = errors[0].rpartition(": ")
        raise OSError(f"ffmpeg: {reason}")
    if status:
        raise OSError(f"ffmpeg: it ended with status {status}")


def _command(size: tuple[int, int], fps: int, path: Path) -> list[str]:
    width, height = size
    raw_input = ("-f", "rawvideo", "-pix_fmt", "rgb24", "-video_size", f"{width}x{height}", "-framerate", str(fps))
    return [
        imageio_ffmpeg.get_ffmpeg_exe(),
        *("-loglevel", "error"),
        *raw_input,
        *("-i", "-"),
        *_H264_OPTIONS,
        *_MP4_OPTIONS,
        f"file:{path.absolute()}",  # so that no name is taken for an option or a protocol
    ]


def _run(command: list[str], frames: Iterable[np.ndarray], messages: IO[bytes]) -> int:
    """Pipe [H,W,3] frames into ffmpeg, and return its exit status. It never outlives this call."""
    ffmpeg = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=messages)
    assert ffmpeg.stdin is not None
    try:
        with suppress(BrokenPipeError), ffmpeg.stdin:  # if it has given up, its messages say why
            for frame in frames:
                ffmpeg.stdin.write(np.ascontiguousarray(frame).data)
    except BaseException:
        ffmpeg.kill()
        raise
    finally:
        ffmpeg.wait()
    return ffmpeg.returncode
