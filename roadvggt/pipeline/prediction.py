"""A drive's dense Gaussians with all that was learned on the way, and their form in the cache."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from roadvggt.core.poses import Origin
from roadvggt.fusion.dense import DenseCache, DenseChunk
from roadvggt.maps.survey import Survey
from roadvggt.runtime.work_folder import WorkFolder

_INDEX = "index.json"
"""It is written last, so a folder that has it is whole."""


class _Index(msgspec.Struct):
    survey: Survey
    chunks: int
    origin: Origin
    gains: list[list[float]]


@dataclass(frozen=True, eq=False)
class Prediction:
    """All that comes before fusion."""

    dense: DenseCache
    survey: Survey
    lease: WorkFolder | None = field(default=None, repr=False)
    """The chunks' files stay on the disk for as long as this is kept."""

    def save_index(self, folder: Path) -> None:
        """Complete a folder that holds the chunks at their `chunk_path`."""
        assert self.dense.gains is not None
        index = _Index(self.survey, len(self.dense.chunks), self.dense.origin, self.dense.gains.tolist())
        (folder / _INDEX).write_bytes(msgspec.json.encode(index))

    @classmethod
    def open(cls, folder: Path) -> "Prediction":
        """Read a completed folder. The Gaussians stay on the disk."""
        index = msgspec.json.decode((folder / _INDEX).read_bytes(), type=_Index)
        completed_at = (folder / _INDEX).stat().st_mtime_ns
        if any(path.stat().st_mtime_ns > completed_at for path in folder.iterdir()):  # the kernels trust what they read
            raise ValueError(f"{folder} was changed after it was written")
        chunks = tuple(DenseChunk.open(chunk_path(folder, number)) for number in range(index.chunks))
        return cls(DenseCache(chunks, index.origin, np.array(index.gains)), index.survey)


def chunk_path(folder: Path, number: int) -> Path:
    return folder / f"chunk-{number:05}.bin"
