"""Merging maps that share a world frame into one.

Each map is registered to those before it and turned back into dense Gaussians, and all of those are fused again.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, product
from pathlib import Path

import msgspec
import numpy as np

from roadvggt.calibrate.poses.wide_search import REACH_M, Doubt
from roadvggt.core.columns import COLOR, COVER, MEAN, OPACITY, OPAQUE, SCALE
from roadvggt.core.errors import RoadError
from roadvggt.core.grid import cell_keys, key_cells
from roadvggt.core.poses import Origin, local_from_world, transform, world_from_local
from roadvggt.core.settings import FusionSettings
from roadvggt.fleet.registration import Registration, register
from roadvggt.fusion.dense import TILE_M, DenseCache, DenseChunk
from roadvggt.fusion.finishing import fuse_surface
from roadvggt.fusion.records import encode_records
from roadvggt.fusion.surface import Surface
from roadvggt.maps.identity import MERGED, DriveIdentity, track_of
from roadvggt.maps.manifest import Source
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

_STAGE = "Merging maps"
_PARTS_PER_CELL = 2
"""Along each side of a cell of the new grid, so that none is missed however a map is turned."""
_PAUSE_S = 60
"""Between two drives whose clocks would clash. It is long enough to count as a break in the recording."""


def merge(folders: list[Path], out: Path, runtime: Runtime) -> dict[Path, Registration]:
    """Write one map of them all, on the first one's grid and with their annotations.

    Returns how each of the others was laid.
    """
    distinct = {folder.resolve() for folder in folders}
    if len(distinct) < max(len(folders), 2):
        raise RoadError("Merging takes two or more different maps.")
    check_new_folder(out)
    runtime = replace(runtime, device=CPU)  # each fusion here is used once, and the CPU streams it
    maps = [Workspace(folder, runtime=runtime) for folder in folders]
    _check_same_crs(maps)

    first = maps[0].road
    settings = FusionSettings(resolution=first.surface.resolution, deck=first.fusion_settings.deck)
    with runtime.cache.scratch() as scratch:
        laid = _LaidMaps(first, settings, scratch.path, runtime)
        registrations = _lay_all(laid, maps[1:], runtime)
        surface = laid.fuse()

    motions = [np.eye(4), *(registrations[other].motion for other in maps[1:])]
    survey = _join_surveys([each.road.survey for each in maps], motions)
    survey.warnings += [f"{other.folder} {fit.caveat}" for other, fit in registrations.items() if fit.caveat]
    paths = ", ".join(str(folder.absolute()) for folder in folders)
    source = Source(path=paths, format=MERGED, scene=out.absolute().name, options={})
    track = track_of(survey.times_s, survey.trajectory)
    merged = replace(
        first,
        surface=surface,
        survey=survey,
        source=source,
        identity=DriveIdentity(path=source.path, format=MERGED, scene=source.scene, track=track),
        fusion_settings=settings,
        dense_count=sum(each.road.dense_count for each in maps),
    )

    def add_annotations(draft: Path) -> None:
        check_new_folder(out)  # again, as merging takes a while
        sources = [(each.stored, motion) for each, motion in zip(maps, motions, strict=True)]
        absorb(Annotations(draft, Anchors.of(survey)), sources)

    merged.write(out, add_annotations)
    runtime.progress(_STAGE, len(maps), len(maps))
    return {other.folder: registrations[other] for other in maps[1:]}


def _check_same_crs(maps: list[Workspace]) -> None:
    def world_of(workspace: Workspace) -> str:
        return workspace.road.crs or "its log's own frame"

    first = maps[0]
    for other in maps[1:]:
        if other.road.crs != first.road.crs:
            raise RoadError(
                f"{other.folder} is in {world_of(other)} and {first.folder} in {world_of(first)}, "
                "so they share no world frame."
            )


class _LaidMaps:
    """The maps that have been laid so far, as dense Gaussians on the disk about the first one's origin."""

    def __init__(self, first: RoadMap, settings: FusionSettings, folder: Path, runtime: Runtime) -> None:
        self.origin = first.origin
        self._first = first.surface
        self._settings = settings
        self._runtime = runtime
        self._paths = (chunk_path(folder, number) for number in count())
        self._chunks: list[DenseChunk] = []
        self.add(first.surface, Registration.identity())

    def add(self, surface: Surface, registration: Registration) -> None:
        for chunk in _as_dense(surface, registration, onto=self._first):
            self._chunks.append(DenseChunk.saved([chunk], next(self._paths)))

    def register(self, other: Workspace, tile_keys: np.ndarray) -> Registration | Doubt:
        """How another map lies on these, or why it does not. Only the [T] tiles near it are fused to find out."""
        under = self._dense().only(tile_keys)
        if not len(under):
            return Doubt.APART
        try:
            return register(fuse_surface(under, self._settings, self._runtime), _uncached(other.road.surface))
        except RoadError as error:
            raise _misfit(other, str(error)) from error

    def fuse(self) -> Surface:
        return fuse_surface(self._dense(), self._settings, self._runtime)

    def _dense(self) -> DenseCache:
        return DenseCache(tuple(self._chunks), self.origin)


def _lay_all(laid: _LaidMaps, others: list[Workspace], runtime: Runtime) -> dict[Workspace, Registration]:
    """Lay the other maps on the first, in an order in which each overlaps those before it if it can."""
    waiting = {other: _tiles_around(_uncached(other.road.surface), laid.origin) for other in others}
    registrations: dict[Workspace, Registration] = {}
    while waiting:
        runtime.progress(_STAGE, 1 + len(registrations), 1 + len(others))
        chosen, registration = _choose_next(laid, waiting)
        del waiting[chosen]
        registrations[chosen] = registration
        laid.add(chosen.road.surface, registration)
    return registrations


def _choose_next(laid: _LaidMaps, waiting: dict[Workspace, np.ndarray]) -> tuple[Workspace, Registration]:
    """Of maps with the [T] keys of their tiles, the first that fits those laid, or else one that needs no fit."""
    doubts = {}
    for other, tile_keys in waiting.items():
        outcome = laid.register(other, tile_keys)
        if isinstance(outcome, Registration):
            return other, outcome
        doubts[other] = outcome

    for other, doubt in doubts.items():
        if doubt in (Doubt.REPEATS, Doubt.UNLIKE):
            raise _misfit(other, doubt.value)
    apart, doubt = next(iter(doubts.items()))
    if apart.road.crs is None:
        raise RoadError(
            f"{apart.folder} overlaps no other map: {doubt.value}. "
            "It has no CRS, so nothing shows that they share a world frame."
        )
    return apart, Registration.identity(doubt)


def _misfit(other: Workspace, cause: str) -> RoadError:
    return RoadError(f"{other.folder} will not align with the maps before it: {cause}.")


def _uncached(surface: Surface) -> Surface:
    """A shallow copy. The sample that is drawn from it goes with it, so those of all the maps are not kept."""
    return replace(surface)


def _tiles_around(surface: Surface, origin: Origin) -> np.ndarray:
    """[T] keys of the dense tiles about an origin that a map lies on, or could be moved onto."""
    xy = surface.sample.values[:, :2].numpy() + np.subtract(surface.origin, origin)[:2]
    own_keys = np.unique(cell_keys(xy, TILE_M))
    centres = (key_cells(own_keys) + 0.5) * TILE_M
    reach_tiles = 1 + int(np.ceil(REACH_M / TILE_M))
    offsets = product(TILE_M * np.arange(-reach_tiles, reach_tiles + 1), repeat=2)
    return np.unique([cell_keys(centres + offset, TILE_M) for offset in offsets])


def _as_dense(surface: Surface, registration: Registration, onto: Surface) -> Iterator[DenseChunk]:
    """A map's Gaussians as dense ones again, block by block, about the origin of `onto`.

    Off its own grid each is split into parts that fill its cell and share its weight.
    """
    is_on_grid = surface is onto
    parts = 1 if is_on_grid else _PARTS_PER_CELL * int(np.ceil(surface.resolution / onto.resolution))
    steps = ((np.arange(parts) + 0.5) / parts - 0.5) * surface.resolution
    onto_from_local = local_from_world(onto.origin) @ registration.motion @ world_from_local(surface.origin)

    for key in surface.keys:
        rows = surface.rows(key)
        values = rows.values.numpy()
        centres = values[:, MEAN].astype(float)
        if not is_on_grid:
            centres[:, :2] = (rows.cells.numpy() + 0.5) * surface.resolution - surface.origin[:2]
        values[:, COLOR] *= registration.gains
        values[:, OPACITY] = OPAQUE  # as a view's start out, since the fusion finishes them again
        has_extent = values[:, SCALE] > 0  # a flat Gaussian stays flat
        values[:, SCALE] = has_extent * COVER * onto.resolution / _PARTS_PER_CELL
        logits = rows.logits.numpy() - 2 * np.log(parts)

        records = []
        for x, y in product(steps, repeat=2):
            values[:, MEAN] = transform(onto_from_local, centres + np.array([x, y, 0]))
            records.append(encode_records(values, logits, rows.labels.numpy(), compact=True))
        yield DenseChunk.of(records)


def _join_surveys(surveys: list[Survey], motions: list[np.ndarray]) -> Survey:
    """The drives one after another, each after its [4,4] motion."""
    joined = Survey(poses=[], trajectory=[], times_s=[], models=surveys[0].models, warnings=[], timings={})
    for survey, motion in zip(surveys, motions, strict=True):
        first_frame = len(joined.times_s)
        delay_s = _delay_s(joined.times_s, survey.times_s)
        joined.poses += [
            msgspec.structs.replace(
                pose,
                world_from_sensor=(motion @ pose.world_from_sensor).tolist(),
                frame=first_frame + pose.frame,
                time_s=pose.time_s + delay_s,
            )
            for pose in survey.poses
        ]
        joined.trajectory += (motion @ survey.trajectory).tolist()
        joined.times_s += [time_s + delay_s for time_s in survey.times_s]
        joined.warnings += survey.warnings
        joined.agreement = joined.agreement.followed_by(survey.agreement, first_frame)
    return joined


def _delay_s(taken_s: list[float], new_s: list[float]) -> float:
    """Annotations find their frames by time, so logs that both count from 0 are put one after the other."""
    if set(taken_s).isdisjoint(new_s):
        return 0
    return max(taken_s) + _PAUSE_S - min(new_s)
