"""A road map, in memory and as a folder. docs/maps.md describes the files."""

import os
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from roadvggt.errors import RoadError
from roadvggt.fusion.quantised import Grid
from roadvggt.fusion.rows import Rows
from roadvggt.fusion.surface import Surface
from roadvggt.gaussians import Gaussians, collected
from roadvggt.logs.files import read_json
from roadvggt.maps.manifest import FORMAT_VERSION, READY, Manifest, Settings, Source, read_manifest
from roadvggt.maps.packing import read_surface, write_surface
from roadvggt.predict.prediction import Matrix, Pose, Survey
from roadvggt.render.paths import CameraPath
from roadvggt.settings import FusionSettings, PredictionSettings, as_flags
from roadvggt.writing import ANNOTATIONS, folder_lock

_FILES = ("gaussians.npz", "poses.json", "trajectory.json", "manifest.json")
_RASTERS = ("rgb", "semantic", "elevation", "views", "footprint", "disagreement")
_DRAFT = ".roadvggt-draft-"


class _Stop(msgspec.Struct):
    time_s: float
    world_from_ego: Matrix


def _write_json(path: Path, content: object) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(content, enc_hook=str), indent=1))


@dataclass(frozen=True, eq=False)
class RoadMap:
    surface: Surface
    survey: Survey
    source: Source
    crs: str | None
    prediction_settings: PredictionSettings
    fusion_settings: FusionSettings
    dense_count: int

    @cached_property
    def gaussians(self) -> Gaussians:
        """Relative to `origin`. They are all unpacked, at 57 bytes each."""
        return collected(self.surface.each(Rows.gaussians), self.surface.size)

    @property
    def origin(self) -> tuple[float, float, float]:
        return self.surface.origin

    @property
    def warnings(self) -> list[str]:
        return self.survey.warnings

    @property
    def counts(self) -> dict[str, int]:
        pictures = len(self.survey.pictures)
        return {
            "frames": len(self.survey.trajectory),
            "pictures": pictures,
            "sweeps": len(self.survey.poses) - pictures,
            "dense_gaussians": self.dense_count,
            "gaussians": self.surface.size,
        }

    def drive_path(self, lane_shift: float = 0, height: float = 0) -> CameraPath:
        """The recorded drive, moved to the left and up by so many metres."""
        return CameraPath.of_drive(np.array(self.survey.trajectory), self.survey.times_s, lane_shift, height)

    def command(self) -> str:
        """The shell command that makes this map."""
        source = self.source
        words = ["roadvggt", "reconstruct", "--log", source.path, "--scene", source.scene, "--out", "map"]
        options = [f"--{name}" for name, on in source.options.items() if on]
        return shlex.join([*words, *options, *as_flags(self.prediction_settings), *as_flags(self.fusion_settings)])

    def save(self, folder: str | Path) -> None:
        """Write the map folder. An earlier map there stays whole until this one is, and other files are left alone."""
        from roadvggt.maps.geotiff import write_rasters  # GDAL is slow to import, and showing a map needs none of it

        folder = Path(folder)
        if not self.surface.size:
            raise RoadError(f"{folder}: there is no road to save. No camera that is on saw any.")
        check_destination(folder, self.source.scene, self.survey.times_s)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with folder_lock(folder):
                _finish_saving(folder)
                for stale in folder.glob(f"{_DRAFT}*"):
                    shutil.rmtree(stale)
                with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=folder) as work:
                    draft = Path(work) / "map"
                    draft.mkdir()
                    write_rasters(self.surface, self.fusion_settings.deck, self.crs, draft / "bev")
                    write_surface(self.surface, draft / "gaussians.npz")
                    _write_json(draft / "poses.json", self.survey.poses)
                    _write_json(
                        draft / "trajectory.json", list(map(_Stop, self.survey.times_s, self.survey.trajectory))
                    )
                    _write_json(draft / "manifest.json", self._manifest())
                    draft.rename(folder / READY)
                _finish_saving(folder)
        except OSError as error:
            raise RoadError(f"{folder}: the map cannot be written ({error.strerror or error}).") from error

    def _manifest(self) -> Manifest:
        survey, settings = self.survey, Settings(self.prediction_settings, self.fusion_settings)
        return Manifest(
            FORMAT_VERSION,
            self.source,
            settings,
            survey.models,
            self.crs,
            self.origin,
            self.counts,
            survey.timings,
            survey.warnings,
        )


def _our_files() -> list[str]:
    return [*(f"bev/{name}.tif" for name in _RASTERS), *_FILES]


def _finish_saving(folder: Path) -> None:
    """Move a complete draft into place. If that is interrupted, the next save or open carries on."""
    ready = folder / READY
    if ready.is_dir():
        (folder / "bev").mkdir(exist_ok=True)
        for name in _our_files():
            if (ready / name).exists():
                (ready / name).replace(folder / name)
        shutil.rmtree(ready)


def check_destination(folder: Path, scene: str, times_s: list[float]) -> None:
    """Refuse a place where saving would fail, replace files that are not a map's, or strand annotations."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise RoadError(f"{existing}: is not a folder that can be written to.")
    if (folder / "manifest.json").exists():
        earlier = read_manifest(folder).source.scene
        if (folder / ANNOTATIONS).exists():
            shared = set(times_s) & {stop.time_s for stop in read_json(folder / "trajectory.json", list[_Stop])}
            # Times that count from 0 say nothing of which drive they belong to.
            if not shared or (earlier != scene and max(shared) < 1e6):
                raise RoadError(f"{folder}: holds annotations of another drive ({earlier}). Choose another folder.")
    elif not (folder / READY).exists() and (taken := [name for name in _our_files() if (folder / name).exists()]):
        raise RoadError(
            f"{folder}: is not a map folder, and saving would replace its {taken[0]}. Choose another folder."
        )


def open_map(folder: str | Path) -> RoadMap:
    """Read a saved map. It needs neither its log nor the cache."""
    folder = Path(folder)
    if (folder / READY).exists():
        with folder_lock(folder):
            _finish_saving(folder)
    manifest = read_manifest(folder)
    poses, stops = read_json(folder / "poses.json", list[Pose]), read_json(folder / "trajectory.json", list[_Stop])
    trajectory, times = [stop.world_from_ego for stop in stops], [stop.time_s for stop in stops]
    return RoadMap(
        read_surface(folder / "gaussians.npz", Grid(manifest.settings.fusion.resolution, manifest.origin)),
        Survey(poses, trajectory, times, manifest.models, manifest.warnings, manifest.timings),
        manifest.source,
        manifest.crs,
        manifest.settings.prediction,
        manifest.settings.fusion,
        manifest.counts.get("dense_gaussians", 0),
    )
