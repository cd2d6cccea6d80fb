"""A saved map opened for work: its rasters, its vectors, and what users have done to them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.logs.log import Log
from roadvggt.maps.destination import check_destination, read_identity
from roadvggt.maps.files import ANNOTATIONS, HISTORY, MANIFEST
from roadvggt.maps.identity import DriveIdentity
from roadvggt.maps.measure import MapRasters
from roadvggt.maps.road import RoadMap, open_map
from roadvggt.pipeline.identify import source_log
from roadvggt.pipeline.source_photos import SourcePhotos
from roadvggt.runtime.atomic import SetAside, read_consistently
from roadvggt.runtime.context import Runtime
from roadvggt.vectors.anchors import Anchors
from roadvggt.vectors.annotations import Annotations
from roadvggt.vectors.corrections import apply_corrections
from roadvggt.vectors.disputed import find_disputed_spots
from roadvggt.vectors.extract import extract
from roadvggt.vectors.feature import Feature
from roadvggt.vectors.transfer import copy_files, merge_into


@dataclass
class _Derived:
    """What has been worked out from one road, each when it was first asked for. It all goes when that road does."""

    rasters: MapRasters | None = None
    corrections: list[Feature] = field(default_factory=list)
    """Those that `rasters` has had applied."""
    proposed_from: MapRasters | None = None
    """The rasters whose proposals the annotations hold."""
    sources: SourcePhotos | None = None
    disputed_spots: np.ndarray | None = None


class Workspace:
    """A map folder that is open for annotating, measuring and exporting."""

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
        self._derived = _Derived()

        drive = _read_drive(Path(folder))
        self._had_map = drive is not None
        may_be_our_drive = drive is not None and drive.compare(self.road.identity) != "different"
        self._vouched = drive if may_be_our_drive else None
        """The folder's record of its drive, which the user has tied to `road` and to each that is shown later."""
        self.stored = Annotations(Path(folder), Anchors.of(self.road.survey, self.road.identity), self._check_folder)
        """The annotations, with no proposals until `annotations` has been asked for."""

    @property
    def folder(self) -> Path:
        return self.stored.folder

    def show(self, road: RoadMap) -> None:
        """Carry on with another fusion or reconstruction of the same drive."""
        if road is not self.road:
            self.road = road
            self._derived = _Derived()
            self.stored.follow(Anchors.of(road.survey, road.identity), [])

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path | None:
        """Write the map with its annotations, their history and its hand-overs to a folder, and carry on there.

        Annotations of the same drive that are there already are merged with ours. Another drive needs `overwrite`, and
        if it was annotated this returns where it is kept.
        """
        folder = Path(folder)
        is_own_folder = folder.resolve() == self.folder.resolve()
        vouched = self._vouched if is_own_folder else None
        aside = check_destination(folder, self.road.identity, overwrite, vouched=vouched)
        needs_merging = False

        def before_publishing(draft: Path) -> SetAside | None:
            """Check again, as writing takes a while, and add users' work to the draft."""
            nonlocal aside, needs_merging
            aside = check_destination(folder, self.road.identity, overwrite, vouched=vouched)
            if not is_own_folder:
                self._check_folder()
                is_annotated = any((folder / name).exists() for name in (ANNOTATIONS, HISTORY))
                needs_merging = is_annotated and aside is None  # another drive's annotations are set aside
                copy_files(self.folder, draft, only_handovers=needs_merging)
            return aside

        self.road.write(folder, before_publishing)
        if needs_merging:
            merge_into(target=Annotations(folder, self.stored.anchors), source=self.stored)
        self.stored.move_to(folder)
        self._had_map = True
        return folder / aside.into if aside else None

    def is_in_its_folder(self) -> bool:
        """False once the folder has been moved, or given to another drive."""
        drive = _read_drive(self.folder)
        if drive is None:
            return not self._had_map
        return drive == self._vouched or drive.compare(self.road.identity) == "same"

    def _check_folder(self) -> None:
        if not self.is_in_its_folder():
            raise RoadError(f"{self.folder}: has been moved, or now holds the map of another drive. Nothing was saved.")

    @property
    def rasters(self) -> MapRasters:
        """With the class corrections applied. Its `surface` has them too."""
        corrections = self.stored.corrections()
        derived = self._derived
        if derived.rasters is None or derived.corrections != corrections:
            surface = apply_corrections(self.road.surface, corrections)
            derived.rasters = MapRasters(surface, self.road.fusion_settings.deck, self.road.measured_ground)
            derived.corrections = corrections
        return derived.rasters

    @property
    def annotations(self) -> Annotations:
        """What users have stored, and proposals for the rest."""
        rasters = self.rasters
        if rasters is not self._derived.proposed_from:
            self.stored.follow(self.stored.anchors, extract(rasters))
            self._derived.proposed_from = rasters
        return self.stored

    @property
    def sources(self) -> SourcePhotos:
        """The photos that the map was made from. They need its log."""
        derived = self._derived
        if derived.sources is None:
            derived.sources = SourcePhotos(self.road, self._open_log())
        return derived.sources

    @property
    def disputed_spots(self) -> np.ndarray:
        """[N,3] world points on the carriageway where views disagree most, worst first."""
        derived = self._derived
        if derived.disputed_spots is None:
            derived.disputed_spots = self.road.to_world(find_disputed_spots(self.road.surface))
        return derived.disputed_spots

    def _open_log(self) -> Log:
        if isinstance(self._log, Log):
            return self._log
        return source_log(self.road, Path(self._log) if self._log else None)


def _read_drive(folder: Path) -> DriveIdentity | None:
    """The drive of the map in a folder, or None if there is no map."""

    def read() -> DriveIdentity | None:
        return read_identity(folder) if (folder / MANIFEST).exists() else None

    return read_consistently(folder, MANIFEST, read)
