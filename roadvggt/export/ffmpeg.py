"""Encoding frames as an MP4 with ffmpeg."""

import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from roadvggt.runtime.destinations import MAKER


def encode_mp4(frames: Iterable[np.ndarray], size: tuple[int, int], fps: int, path: Path) -> None:
    """H.264 of [H,W,3] uint8 frames. Raises `OSError` unless the whole file was written."""
    width, height = size
    command = [
        imageio_ffmpeg.get_ffmpeg_exe(),
        *("-loglevel", "error"),
        *("-f", "rawvideo", "-pix_fmt", "rgb24", "-video_size", f"{width}x{height}", "-framerate", str(fps), "-i", "-"),
        *("-vcodec", "libx264", "-pix_fmt", "yuv420p", "-preset", "veryfast", "-crf", "18"),
        *("-f", "mp4", "-movflags", "+faststart", "-metadata", f"comment={MAKER}"),
        f"file:{path.absolute()}",  # so that no name is taken for an option or a protocol
    ]
    with tempfile.TemporaryFile() as messages:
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
        messages.seek(0)
        errors = messages.read().decode(errors="replace").strip().splitlines()
    # Some versions report a failure to finish the file, and still exit with 0.
    if ffmpeg.returncode or errors:
        reason = errors[0].rpartition(": ")[2] if errors else f"it ended with status {ffmpeg.returncode}"
        raise OSError(f"ffmpeg: {reason}")
