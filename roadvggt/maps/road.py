"""A road map, in memory and as a folder. docs/maps.md describes the files."""

import shlex
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from roadvggt.core.agreement import Agreement
from roadvggt.core.camera import Camera
from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_json
from roadvggt.core.gaussians import Gaussians, collect_gaussians
from roadvggt.core.poses import Origin, local_from_world
from roadvggt.core.settings import FusionSettings, PredictionSettings, as_flags
from roadvggt.fusion.quantised import Grid
from roadvggt.fusion.rows import Rows
from roadvggt.fusion.surface import Surface
from roadvggt.maps.camera_path import CameraPath
from roadvggt.maps.destination import check_destination, read_identity
from roadvggt.maps.files import GAUSSIANS, IDENTITY, MANIFEST, POSES, RASTER_FOLDER, TRAJECTORY
from roadvggt.maps.identity import DriveIdentity
from roadvggt.maps.manifest import FORMAT_VERSION, Manifest, Settings, Source, read_manifest
from roadvggt.maps.measured_ground import MeasuredGround
from roadvggt.maps.packing import read_surface, write_surface
from roadvggt.maps.survey import SensorPose, Survey, TrajectoryRow
from roadvggt.runtime.atomic import BeforePublishing, read_consistently, write_atomically
from roadvggt.runtime.context import Runtime, default_runtime


def _write_json(path: Path, content: object) -> None:
    compact = msgspec.json.encode(content, enc_hook=str)  # the hook writes paths as text
    path.write_bytes(msgspec.json.format(compact, indent=1))


@dataclass(frozen=True, eq=False)
class RoadMap:
    """A reconstructed road: its fused Gaussians, the drive that saw them, and how they were made."""

    surface: Surface
    survey: Survey
    source: Source
    identity: DriveIdentity
    crs: str | None
    """The world's coordinate reference system, if the log is placed on the earth."""
    prediction_settings: PredictionSettings
    fusion_settings: FusionSettings
    dense_count: int
    """How many Gaussians were predicted, before fusion."""

    @cached_property
    def gaussians(self) -> Gaussians:
        """Relative to `origin`. They are all unpacked, at 57 bytes each."""
        return collect_gaussians(self.surface.each(Rows.gaussians), self.surface.size)

    @property
    def origin(self) -> Origin:
        """The world position that the Gaussians are relative to."""
        return self.surface.origin

    @property
    def warnings(self) -> list[str]:
        return self.survey.warnings

    @property
    def agreement(self) -> Agreement:
        """How well its views agree with one another and with the LiDAR, stretch by stretch."""
        return self.survey.agreement

    @cached_property
    def measured_ground(self) -> MeasuredGround:
        return MeasuredGround(self.survey)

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
        """[...,3] points in the coordinates of the Gaussians, in the world."""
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
        words += [f"--{name}" for name, is_on in source.options.items() if is_on]
        words += as_flags(self.prediction_settings)
        words += as_flags(self.fusion_settings)
        return shlex.join(words)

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
        frames = list(map(TrajectoryRow, self.survey.times_s, self.survey.trajectory))
        with write_atomically(folder, before_publishing) as draft:
            draft.mkdir()
            write_rasters(self.surface, self.fusion_settings.deck, self.crs, draft / RASTER_FOLDER)
            write_surface(self.surface, draft / GAUSSIANS)
            _write_json(draft / POSES, self.survey.poses)
            _write_json(draft / TRAJECTORY, frames)
            _write_json(draft / IDENTITY, self.identity)
            _write_json(draft / MANIFEST, self._manifest())

    def _manifest(self) -> Manifest:
        return Manifest(
            format_version=FORMAT_VERSION,
            source=self.source,
            settings=Settings(self.prediction_settings, self.fusion_settings),
            models=self.survey.models,
            crs=self.crs,
            origin=self.origin,
            counts=self.counts,
            timings=self.survey.timings,
            warnings=self.survey.warnings,
            agreement=self.agreement,
        )


def open_map(folder: str | Path, *, runtime: Runtime | None = None) -> RoadMap:
    """Read a saved map. It needs neither its log nor the cache."""
    read = partial(_read_map, Path(folder), runtime or default_runtime())
    return read_consistently(Path(folder), MANIFEST, read)


def _read_map(folder: Path, runtime: Runtime) -> RoadMap:
    manifest = read_manifest(folder)
    survey = _read_survey(folder, manifest)
    grid = Grid(manifest.settings.fusion.resolution, manifest.origin)
    return RoadMap(
        surface=read_surface(folder / GAUSSIANS, grid, runtime),
        survey=survey,
        source=manifest.source,
        identity=read_identity(folder),
        crs=manifest.crs,
        prediction_settings=manifest.settings.prediction,
        fusion_settings=manifest.settings.fusion,
        dense_count=manifest.counts.get("dense_gaussians", 0),
    )


def _read_survey(folder: Path, manifest: Manifest) -> Survey:
    poses = read_json(folder / POSES, list[SensorPose])
    frames = read_json(folder / TRAJECTORY, list[TrajectoryRow])
    return Survey(
        poses=poses,
        trajectory=[frame.world_from_ego for frame in frames],
        times_s=[frame.time_s for frame in frames],
        models=manifest.models,
        warnings=manifest.warnings,
        timings=manifest.timings,
        agreement=manifest.agreement,
    )
