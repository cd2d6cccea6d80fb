"""How a picture or a sweep is got from wherever its log keeps it.

A loader is a dataclass, and a function in one is a `partial` of a module's function, so that all that it depends on is
part of its fingerprint.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import read_rgb, read_size

_FLOAT32_BYTES = 4


class Loader(Protocol):
    """What all loaders have. One that fails raises `RoadError`, with its location."""

    @property
    def file(self) -> Path:
        """The file that holds the record, perhaps among many."""

    @property
    def location(self) -> str:
        """Where a user would find the record."""


class PictureLoader(Loader, Protocol):
    """Gives one picture as the camera took it."""

    def read_size(self) -> tuple[int, int]:
        """Its width and height, as cheaply as they can be had."""

    def read_rgb(self) -> np.ndarray:
        """[H,W,3] uint8."""


class PointLoader(Loader, Protocol):
    """Gives one sweep's points."""

    def read_points(self) -> np.ndarray:
        """[N,3] in the sensor's frame. The caller checks them."""


@dataclass(frozen=True, eq=False)
class _InFile:
    """The place of a record, which the loaders below share."""

    file: Path
    record: str = ""
    """Which of the file's records it is, if there are many."""

    @property
    def location(self) -> str:
        return f"{self.file}, {self.record}" if self.record else str(self.file)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, TypeError, EOFError) as error:
            raise RoadError(f"{self.location}: cannot be read ({error}).") from error


@dataclass(frozen=True, eq=False)
class PictureFile(_InFile):
    """A PNG or JPEG file, turned upright as its EXIF orientation says."""

    calibrated_size: tuple[int, int] | None = None
    """Its camera's width and height, where those may be of the pixels as they are stored."""

    def read_size(self) -> tuple[int, int]:
        return read_size(self.file, calibrated_size=self.calibrated_size)

    def read_rgb(self) -> np.ndarray:
        """[H,W,3] uint8."""
        return read_rgb(self.file, calibrated_size=self.calibrated_size)


@dataclass(frozen=True, eq=False, kw_only=True)
class EmbeddedPicture(_InFile):
    """A PNG or JPEG inside a larger file."""

    fetch: Callable[[], bytes]
    """Gives the picture's encoded bytes."""

    def read_size(self) -> tuple[int, int]:
        with self._decoding():
            return read_size(self.location, self.fetch())

    def read_rgb(self) -> np.ndarray:
        """[H,W,3] uint8."""
        with self._decoding():
            return read_rgb(self.location, self.fetch())


@dataclass(frozen=True, eq=False, kw_only=True)
class PointFile(_InFile):
    """A file of float32 rows that start with x, y and z."""

    columns: int = 4
    """Numbers in a row."""

    def read_points(self) -> np.ndarray:
        """[N,3], mapped and not yet read, so that a file over the limit costs nothing."""
        with self._decoding():
            if self.file.stat().st_size % (_FLOAT32_BYTES * self.columns):
                raise ValueError(f"it is cut short, or does not hold rows of {self.columns} float32 numbers")
            return np.memmap(self.file, "<f4", "r").reshape(-1, self.columns)[:, :3]


@dataclass(frozen=True, eq=False, kw_only=True)
class DecodedPoints(_InFile):
    """Points in any other form, such as a range image or a depth map."""

    decode: Callable[[], np.ndarray]

    def read_points(self) -> np.ndarray:
        """[N,3]."""
        with self._decoding():
            return self.decode()
