"""A road map, in memory and as a folder. docs/maps.md describes the files."""

import shlex
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from roadvggt.core.camera import Camera
from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_json
from roadvggt.core.gaussians import Gaussians, collect_gaussians
from roadvggt.core.poses import local_from_world
from roadvggt.core.settings import FusionSettings, PredictionSettings, as_flags
from roadvggt.fusion.quantised import Grid
from roadvggt.fusion.rows import Rows
from roadvggt.fusion.surface import Surface
from roadvggt.maps.camera_path import CameraPath
from roadvggt.maps.destination import check_destination, read_identity
from roadvggt.maps.files import GAUSSIANS, IDENTITY, MANIFEST, POSES, RASTER_FOLDER, TRAJECTORY
from roadvggt.maps.identity import DriveIdentity
from roadvggt.maps.manifest import FORMAT_VERSION, Manifest, Settings, Source, read_manifest
from roadvggt.maps.packing import read_surface, write_surface
from roadvggt.maps.survey import SensorPose, Survey, TrajectoryRow
from roadvggt.runtime.atomic import BeforePublishing, read_consistently, write_atomically
from roadvggt.runtime.context import Runtime, default_runtime


def _write_json(path: Path, content: object) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(content, enc_hook=str), indent=1))


@dataclass(frozen=True, eq=False)
class RoadMap:
    surface: Surface
    survey: Survey
    source: Source
    identity: DriveIdentity
    crs: str | None
    prediction_settings: PredictionSettings
    fusion_settings: FusionSettings
    dense_count: int

    @cached_property
    def gaussians(self) -> Gaussians:
        """Relative to `origin`. They are all unpacked, at 57 bytes each."""
        return collect_gaussians(self.surface.each(Rows.gaussians), self.surface.size)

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

    def to_local(self, points: ArrayLike) -> np.ndarray:
        """[...,3] world points in the coordinates of the Gaussians."""
        return np.subtract(points, self.origin)

    def to_world(self, points: ArrayLike) -> np.ndarray:
        """The inverse of `to_local`."""
        return np.add(points, self.origin)

    def local_trajectory(self) -> np.ndarray:
        """[frames,4,4] each frame's pose in the coordinates of the Gaussians."""
        return local_from_world(self.origin) @ np.array(self.survey.trajectory)

    def local_camera(self, picture: SensorPose) -> Camera:
        """The camera of one of `survey.pictures`, in the coordinates of the Gaussians."""
        assert picture.size is not None
        in_world = Camera(np.array(picture.world_from_sensor), np.array(picture.intrinsics), *picture.size)
        return in_world.moved(local_from_world(self.origin))

    def drive_path(self, lane_shift: float = 0, height: float = 0) -> CameraPath:
        """The recorded drive, moved to the left and up by so many metres."""
        return CameraPath.of_drive(np.array(self.survey.trajectory), self.survey.times_s, lane_shift, height)

    def command(self) -> str:
        """The shell command that makes this map."""
        source = self.source
        words = ["roadvggt", "reconstruct", "--log", source.path, "--scene", source.scene, "--out", "map"]
        options = [f"--{name}" for name, on in source.options.items() if on]
        return shlex.join([*words, *options, *as_flags(self.prediction_settings), *as_flags(self.fusion_settings)])

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the map folder. An earlier map there stays whole until this one is, and other files are left alone.

        The map of another drive is replaced only with `overwrite`.
        """
        check = partial(check_destination, Path(folder), self.identity, overwrite)
        check()
        self.write(Path(folder), lambda _: check())  # again, as writing takes a while

    def write(self, folder: Path, before_publishing: BeforePublishing) -> None:
        """The writing part of `save`, for a caller that checks the folder itself and has files to add to the draft."""
        from roadvggt.maps.geotiff import write_rasters  # GDAL is slow to import, and showing a map needs none of it

        if not self.surface.size:
            raise RoadError(f"{folder}: there is no road to save. No camera that is on saw any.")
        with write_atomically(folder, before_publishing) as draft:
            draft.mkdir()
            write_rasters(self.surface, self.fusion_settings.deck, self.crs, draft / RASTER_FOLDER)
            write_surface(self.surface, draft / GAUSSIANS)
            _write_json(draft / POSES, self.survey.poses)
            _write_json(draft / TRAJECTORY, list(map(TrajectoryRow, self.survey.times_s, self.survey.trajectory)))
            _write_json(draft / IDENTITY, self.identity)
            _write_json(draft / MANIFEST, self._manifest())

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


def open_map(folder: str | Path, *, runtime: Runtime | None = None) -> RoadMap:
    """Read a saved map. It needs neither its log nor the cache."""
    return read_consistently(Path(folder), MANIFEST, partial(_read, Path(folder), runtime or default_runtime()))


def _read(folder: Path, runtime: Runtime) -> RoadMap:
    manifest = read_manifest(folder)
    poses = read_json(folder / POSES, list[SensorPose])
    stops = read_json(folder / TRAJECTORY, list[TrajectoryRow])
    trajectory = [stop.world_from_ego for stop in stops]
    times_s = [stop.time_s for stop in stops]
    return RoadMap(
        read_surface(folder / GAUSSIANS, Grid(manifest.settings.fusion.resolution, manifest.origin), runtime),
        Survey(
            poses=poses,
            trajectory=trajectory,
            times_s=times_s,
            models=manifest.models,
            warnings=manifest.warnings,
            timings=manifest.timings,
        ),
        manifest.source,
        read_identity(folder),
        manifest.crs,
        manifest.settings.prediction,
        manifest.settings.fusion,
        manifest.counts.get("dense_gaussians", 0),
    )
