"""Joining maps that share a world frame into one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

import msgspec
import numpy as np

from roadvggt.core.columns import COLOR, COVER, MEAN, OPACITY, SCALE
from roadvggt.core.errors import RoadError
from roadvggt.core.grid import cell_keys, key_cells
from roadvggt.core.poses import rigid, transform
from roadvggt.core.settings import FusionSettings
from roadvggt.fleet.registration import Registration, register
from roadvggt.fusion.dense import TILE_M, Chunk, DenseCache, encode_records
from roadvggt.fusion.finishing import fuse_surface
from roadvggt.fusion.surface import Surface
from roadvggt.maps.identity import MERGED, DriveIdentity, track_of
from roadvggt.maps.manifest import Source
from roadvggt.maps.rasters import Rasters
from roadvggt.maps.road import RoadMap
from roadvggt.maps.survey import Survey
from roadvggt.pipeline.prediction import chunk_path
from roadvggt.pipeline.workspace import Workspace
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.destinations import check_new_folder
from roadvggt.runtime.device import CPU
from roadvggt.vectors.anchors import Anchors
from roadvggt.vectors.annotations import Annotations
from roadvggt.vectors.transfer import absorb


def _as_dense(surface: Surface, fit: Registration, onto: Surface, paths: Iterator[Path]) -> list[Chunk]:
    """A map's Gaussians as dense ones again.

    Off its own grid each is split, so that no cell of the new one is missed.
    """
    on_grid = surface is onto
    parts = 1 if on_grid else 2 * int(np.ceil(surface.resolution / onto.resolution))
    steps = ((np.arange(parts) + 0.5) / parts - 0.5) * surface.resolution
    motion, chunks = rigid(None, np.negative(onto.origin)) @ fit.motion @ rigid(None, surface.origin), []
    for rows in map(surface.rows, surface.heights):
        values, dense = rows.values.numpy(), []
        means = values[:, MEAN].astype(float)
        if not on_grid:
            means[:, :2] = (rows.cells.numpy() + 0.5) * surface.resolution - surface.origin[:2]
        values[:, COLOR] *= fit.gains
        values[:, OPACITY], values[:, SCALE] = 0.99, (values[:, SCALE] > 0) * COVER * onto.resolution / 2
        for offset in ((x, y, 0) for x in steps for y in steps):
            values[:, MEAN] = transform(motion, means + offset)
            dense.append(
                encode_records(values, rows.logits.numpy() - 2 * np.log(parts), rows.labels.numpy(), compact=True)
            )
        chunks.append(Chunk.saved([Chunk.of(dense)], next(paths)))
    return chunks


def _joined_surveys(surveys: list[Survey], motions: list[np.ndarray]) -> Survey:
    whole = Survey(poses=[], trajectory=[], times_s=[], models=surveys[0].models, warnings=[], timings={})
    for survey, motion in zip(surveys, motions, strict=True):
        # Annotations find their frames by time, so logs that both count from 0 are put one after the other.
        delay = max(whole.times_s) + 60 - min(survey.times_s) if set(whole.times_s) & set(survey.times_s) else 0
        whole.poses += [
            msgspec.structs.replace(
                p,
                world_from_sensor=(motion @ p.world_from_sensor).tolist(),
                frame=p.frame + len(whole.times_s),
                time_s=p.time_s + delay,
            )
            for p in survey.poses
        ]
        whole.trajectory += (motion @ survey.trajectory).tolist()
        whole.times_s += [time + delay for time in survey.times_s]
        whole.warnings += survey.warnings
    return whole


def merge(folders: list[Path], out: Path, runtime: Runtime) -> dict[Path, Registration]:
    """Write one map of them all, on the first one's grid and with their annotations.

    Returns how each other was laid.
    """
    if len({folder.resolve() for folder in folders}) < max(len(folders), 2):
        raise RoadError("Merging takes two or more different maps.")
    check_new_folder(out)
    runtime = replace(runtime, device=CPU)  # each fusion here is used once, and the CPU streams it
    works = [Workspace(folder, runtime=runtime) for folder in folders]
    first, still = works[0].road, Registration(np.eye(4), np.ones(3))
    for work in works:
        if work.road.crs != first.crs:
            frames = (road.crs or "its log's own frame" for road in (work.road, first))
            raise RoadError(
                f"{work.folder} is in {next(frames)} and {folders[0]} in {next(frames)}, so they share no world frame."
            )
    settings = FusionSettings(resolution=first.surface.resolution, deck=first.fusion_settings.deck)
    fits = {folders[0]: still}
    # Copies of the surfaces are used, so that the samples drawn from them are not all kept.
    waiting = {work: _footprint(replace(work.road.surface), first.origin) for work in works[1:]}
    with runtime.cache.scratch() as scratch:
        paths = (chunk_path(scratch.path, number) for number in count())
        chunks = _as_dense(first.surface, still, first.surface, paths)
        while waiting:
            runtime.progress("Merging maps", len(fits), len(works))
            work, fit = _next_to_lay(DenseCache(tuple(chunks), first.origin), settings, waiting, first.crs, runtime)
            del waiting[work]
            fits[work.folder] = fit or still
            chunks += _as_dense(work.road.surface, fit or still, first.surface, paths)
        surface = fuse_surface(DenseCache(tuple(chunks), first.origin), settings, runtime)
    motions = [fits[work.folder].motion for work in works]
    source = Source(", ".join(str(folder.absolute()) for folder in folders), MERGED, out.absolute().name, {})
    survey = _joined_surveys([work.road.survey for work in works], motions)
    road: RoadMap = replace(
        first,
        surface=surface,
        survey=survey,
        source=source,
        identity=DriveIdentity(source.path, MERGED, source.scene, track_of(survey.times_s, survey.trajectory)),
        fusion_settings=settings,
        dense_count=sum(work.road.dense_count for work in works),
    )

    def add_annotations(draft: Path) -> None:
        check_new_folder(out)
        sources = [(work.stored, motion) for work, motion in zip(works, motions, strict=True)]
        absorb(Annotations(draft, Anchors.of(survey)), sources)

    road.write(out, add_annotations)
    runtime.progress("Merging maps", len(works), len(works))
    return {folder: fits[folder] for folder in folders[1:]}


def _footprint(surface: Surface, origin: tuple[float, float, float]) -> np.ndarray:
    """The dense tiles that a map lies on or beside."""
    xy = surface.sample.values[:, :2].numpy() + np.subtract(surface.origin, origin)[:2]
    middles = (key_cells(np.unique(cell_keys(xy, TILE_M))) + 0.5) * TILE_M
    return np.unique([cell_keys(middles + TILE_M * (np.array(to) - 1), TILE_M) for to in np.ndindex(3, 3)])


def _next_to_lay(
    merged: DenseCache,
    settings: FusionSettings,
    waiting: dict[Workspace, np.ndarray],
    crs: str | None,
    runtime: Runtime,
) -> tuple[Workspace, Registration | None]:
    """One that overlaps what is merged so far, if any does. Only the ground under it is fused to find out."""
    for work, footprint in waiting.items():
        if not len(near := merged.only(footprint)):
            continue
        try:
            if fit := register(
                Rasters(fuse_surface(near, settings, runtime), settings.deck),
                Rasters(replace(work.road.surface), "upper"),
            ):
                return work, fit
        except RoadError as error:
            raise RoadError(f"{work.folder} will not align with the maps before it: {error}.") from error
    work = next(iter(waiting))
    if crs is None:
        raise RoadError(
            f"{work.folder} overlaps no other map and has no CRS, so nothing shows that they share a world frame."
        )
    return work, None
