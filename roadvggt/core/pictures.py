"""Reading and writing picture files."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from roadvggt.core.errors import RoadError

SUFFIXES = (".png", ".jpg", ".jpeg")
MAX_PIXELS = 50_000_000

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""What brings a picture upright, by its EXIF orientation."""
_FIRST_SIDEWAYS_ORIENTATION = 5
"""From this one on, width and height change places."""
_UPRIGHT = 1


@contextmanager
def _open_picture(path: Path | str, content: bytes | None = None) -> Iterator[Image.Image]:
    try:
        with Image.open(path if content is None else io.BytesIO(content), formats=("PNG", "JPEG")) as image:
            if image.width * image.height > MAX_PIXELS:
                raise RoadError(f"{path}: {image.width} x {image.height} is over the limit of {MAX_PIXELS:,} pixels.")
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise RoadError(f"{path}: cannot be read as a PNG or JPEG picture ({error}).") from error


def _orientation(image: Image.Image, calibrated_size: tuple[int, int] | None) -> int:
    """Its EXIF orientation. That is set aside if only the pixels as stored have the size of the camera's intrinsics."""
    exif = Image.Exif()
    try:
        exif.load(image.info.get("exif", b""))  # `getexif` would decode a whole PNG to look for one
        orientation = exif.get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error):  # a damaged tag need not cost the picture
        return _UPRIGHT
    if orientation not in _TURNS:
        return _UPRIGHT
    changes_size = orientation >= _FIRST_SIDEWAYS_ORIENTATION and image.width != image.height
    return _UPRIGHT if changes_size and image.size == calibrated_size else orientation


def _upright(image: Image.Image, calibrated_size: tuple[int, int] | None = None) -> Image.Image:
    orientation = _orientation(image, calibrated_size)
    return image if orientation == _UPRIGHT else image.transpose(_TURNS[orientation])


def read_size(
    path: Path | str, content: bytes | None = None, calibrated_size: tuple[int, int] | None = None
) -> tuple[int, int]:
    """Width and height of what `read_rgb` gives, from the header alone."""
    with _open_picture(path, content) as image:
        is_sideways = _orientation(image, calibrated_size) >= _FIRST_SIDEWAYS_ORIENTATION
        return (image.height, image.width) if is_sideways else image.size


def read_rgb(
    path: Path | str, content: bytes | None = None, calibrated_size: tuple[int, int] | None = None
) -> np.ndarray:
    """A picture as [H,W,3] uint8, upright. With `content`, `path` only names it in errors."""
    with _open_picture(path, content) as stored:
        image = _upright(stored, calibrated_size)
        if image.mode == "I;16":  # Pillow's own conversion clips 16-bit grey to white
            high_bytes = (np.asarray(image) // 256).astype(np.uint8)
            return cv2.cvtColor(high_bytes, cv2.COLOR_GRAY2RGB)
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def read_ids(path: Path) -> np.ndarray:
    """A picture of class ids as [H,W] uint8."""
    with _open_picture(path) as image:
        ids = np.array(_upright(image))
    is_grey_in_rgb = ids.ndim == 3 and (ids[..., :3] == ids[..., :1]).all()
    if is_grey_in_rgb:
        ids = ids[..., 0]
    if ids.ndim != 2 or ids.max() > 255:
        raise RoadError(f"{path}: a label picture holds one class id (0 to 255) per pixel, not colours.")
    return ids.astype(np.uint8)


def write_picture(path: Path, picture: np.ndarray, ending: str | None = None) -> None:
    """Write [H,W,3] RGB or [H,W] ids, in the format that `ending` or the path names."""
    pixels = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR) if picture.ndim == 3 else picture
    _, encoded = cv2.imencode(ending or path.suffix, pixels)
    path.write_bytes(encoded.data)  # NumPy's `tofile` can miss a full disk


def read_depth(path: Path) -> np.ndarray:
    """[H,W] uint16, in the unit that its rig names."""
    with _open_picture(path) as image:
        if image.mode != "I;16":
            raise RoadError(f"{path}: a depth map is a 16-bit grey PNG.")
        return np.array(_upright(image))


def read_mask(path: Path) -> np.ndarray:
    """[H,W] uint8: 1 where the picture is bright."""
    grey = read_rgb(path).max(2)
    return (grey > grey.max() // 2).astype(np.uint8)


def files_in(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    """A folder's files of these kinds, in name order, without the hidden ones that file managers leave."""
    return sorted(p for p in folder.glob("[!.]*") if p.suffix.lower() in suffixes)
