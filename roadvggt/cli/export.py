"""The commands that work on a saved map."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from roadvggt.cli.console import progress_bars
from roadvggt.core.settings import Conflicts, Deletions
from roadvggt.export import Format, export_map

if TYPE_CHECKING:
    from roadvggt.pipeline.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class OnMap:
    """The option that all commands on a saved map share."""

    map: Path
    """A map folder."""

    def open(self, log: Path | None = None) -> "Workspace":
        from roadvggt.pipeline.workspace import Workspace

        return Workspace(self.map, log)


@dataclass(frozen=True, kw_only=True)
class Export(OnMap):
    """Write a map, with its annotations, in another format."""

    format: Format
    out: Path
    """A file; for cvat, a new folder."""

    def run(self) -> None:
        export_map(self.open(), self.format, self.out)
        print(f"{self.out}: written.")


@dataclass(frozen=True, kw_only=True)
class Import(OnMap):
    """Bring edits back from CVAT."""

    cvat: Path
    """What CVAT exports as "CVAT for images 1.1": the zip, or its annotations.xml."""
    conflicts: Conflicts = "list"
    """Where both sides changed one field: keep the map's value and list it, or settle it for the map or for CVAT."""
    deletions: Deletions = "check"
    """What was deleted in CVAT: `check` refuses a mass deletion, `apply` confirms one, and `skip` deletes nothing."""
    dry_run: bool = False
    """Say what would happen, and change nothing."""

    def run(self) -> None:
        from roadvggt.export.cvat.importing import import_cvat

        report = import_cvat(
            self.open(), self.cvat, conflicts=self.conflicts, deletions=self.deletions, dry_run=self.dry_run
        )
        for line in report.lines():
            print(line)
        print(f"{self.map}: {report.summary}." + (" This was a dry run: nothing is changed." if self.dry_run else ""))
        if report.conflicts:
            print("In each conflict the map keeps its own. Settle them with --conflicts map or --conflicts cvat.")


@dataclass(frozen=True, kw_only=True)
class Project(OnMap):
    """Project the map's classes into every camera picture."""

    out: Path
    """A new folder."""
    log: Path | None = None
    """Where the map's log is, if it has moved."""

    def run(self) -> None:
        from roadvggt.export.labels import write_labels

        work = self.open(self.log)
        with progress_bars() as progress:
            write_labels(work.rasters, work.sources, self.out, progress)
        print(f"{self.out}: {len(work.sources.views)} label pictures.")


@dataclass(frozen=True, kw_only=True)
class Render(OnMap):
    """Render a flythrough as an MP4."""

    out: Path
    lane_shift: float = 0.0
    """Metres to the left of the recorded drive."""
    height: float = 0.0
    """Metres above the driver's eyes."""
    path: Path | None = None
    """A camera path saved by the viewer, in place of the recorded drive."""
    size: tuple[int, int] = (1280, 720)
    fps: int = 30
    layer: Literal["RGB", "Semantic", "Elevation"] = "RGB"

    def run(self) -> None:
        from roadvggt.export.video import write_video
        from roadvggt.maps.camera_path import CameraPath

        work = self.open()
        path = CameraPath.load(self.path) if self.path else work.road.drive_path(self.lane_shift, self.height)
        with progress_bars() as progress:
            write_video(work.rasters.surface, path, self.out, self.size, self.fps, self.layer, progress)
        print(f"{self.out}: {path.seconds:.1f} s of video.")
