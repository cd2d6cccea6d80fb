"""A saved map opened for work: its rasters, its vectors, and what users have done to them."""

from functools import cached_property
from pathlib import Path

from roadvggt.core.errors import RoadError
from roadvggt.logs.log import Log
from roadvggt.maps.destination import check_destination, read_identity
from roadvggt.maps.files import ANNOTATIONS, HISTORY, MANIFEST
from roadvggt.maps.identity import DriveIdentity
from roadvggt.maps.rasters import Rasters
from roadvggt.maps.road import RoadMap, open_map
from roadvggt.pipeline.identify import source_log
from roadvggt.pipeline.source_photos import SourcePhotos
from roadvggt.runtime.atomic import SetAside, read_consistently
from roadvggt.runtime.context import Runtime
from roadvggt.vectors.anchors import Anchors
from roadvggt.vectors.annotations import Annotations
from roadvggt.vectors.corrections import apply_corrections
from roadvggt.vectors.extract import extract
from roadvggt.vectors.transfer import copy_files, merge_into


def _drive_in(folder: Path) -> DriveIdentity | None:
    return read_consistently(folder, MANIFEST, lambda: read_identity(folder) if (folder / MANIFEST).exists() else None)


class Workspace:
    def __init__(
        self,
        folder: str | Path,
        log: str | Path | Log | None = None,
        road: RoadMap | None = None,
        *,
        runtime: Runtime | None = None,
    ) -> None:
        """`log` is the map's log, if it has moved; only source photos need it.

        `road` stands in for the folder's map.
        """
        self._log = log
        self.road = road or open_map(folder, runtime=runtime)
        drive = _drive_in(Path(folder))
        self._had_map = drive is not None
        self._vouched = drive if drive and drive.compare(self.road.identity) != "different" else None
        """The folder's record of its drive, which the user has tied to `road` and to each that is shown later."""
        self.stored = Annotations(Path(folder), Anchors.of(self.road.survey), self._check_folder)
        """The annotations, with no proposals until `annotations` has been asked for."""
        self._corrected: tuple[object, Rasters] | None = None
        self._proposed_from: Rasters | None = None

    @property
    def folder(self) -> Path:
        return self.stored.folder

    def show(self, road: RoadMap) -> None:
        """Carry on with another fusion or reconstruction of the same drive."""
        if road is not self.road:
            self.road = road
            self._corrected = None
            self.stored.follow(Anchors.of(road.survey), [])
            self.__dict__.pop("sources", None)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path | None:
        """Write the map with its annotations, their history and its hand-overs to a folder, and carry on there.

        Annotations of the same drive that are there already are merged with ours. Another drive needs `overwrite`, and
        if it was annotated this returns where it is kept.
        """
        folder = Path(folder)
        is_own = folder.resolve() == self.folder.resolve()
        vouched = self._vouched if is_own else None
        aside = check_destination(folder, self.road.identity, overwrite, vouched=vouched)
        needs_merging = False

        def before_publishing(draft: Path) -> SetAside | None:
            nonlocal aside, needs_merging
            aside = check_destination(folder, self.road.identity, overwrite, vouched=vouched)
            if not is_own:
                self._check_folder()
                needs_merging = aside is None and any((folder / name).exists() for name in (ANNOTATIONS, HISTORY))
                copy_files(self.folder, draft, only_handovers=needs_merging)
            return aside

        self.road.write(folder, before_publishing)
        if needs_merging:
            merge_into(Annotations(folder, self.stored.anchors), self.stored)
        self.stored.move_to(folder)
        self._had_map = True
        return folder / aside.into if aside else None

    def is_in_its_folder(self) -> bool:
        """False once the folder has been moved, or given to another drive."""
        drive = _drive_in(self.folder)
        if drive is None:
            return not self._had_map
        return drive == self._vouched or drive.compare(self.road.identity) == "same"

    def _check_folder(self) -> None:
        if not self.is_in_its_folder():
            raise RoadError(f"{self.folder}: has been moved, or now holds the map of another drive. Nothing was saved.")

    @property
    def rasters(self) -> Rasters:
        """With the class corrections applied. Its `surface` has them too."""
        corrections = self.stored.corrections()
        if self._corrected is None or self._corrected[0] != corrections:
            self._corrected = (
                corrections,
                Rasters(apply_corrections(self.road.surface, corrections), self.road.fusion_settings.deck),
            )
        return self._corrected[1]

    @property
    def annotations(self) -> Annotations:
        """What users have stored, and proposals for the rest."""
        if (rasters := self.rasters) is not self._proposed_from:
            self.stored.follow(self.stored.anchors, extract(rasters))
            self._proposed_from = rasters
        return self.stored

    @cached_property
    def sources(self) -> SourcePhotos:
        log = self._log
        return SourcePhotos(
            self.road, log if isinstance(log, Log) else source_log(self.road, Path(log) if log else None)
        )
