"""`roadvggt check`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from roadvggt.core.errors import RoadError


@dataclass(frozen=True)
class Check:
    """Say what a log holds and what is wrong with it."""

    log: Path
    scene: str | None = None
    """Which scene, where the log has several."""
    out: Path | None = None
    """A new folder for pictures of the LiDAR drawn over photos. By default a temporary one."""

    def run(self) -> None:
        from roadvggt.check import check_log, contents
        from roadvggt.logs import open_log
        from roadvggt.runtime.destinations import new_folder

        log = open_log(self.log, self.scene)
        print(*contents(log), *(f"Warning: {warning}" for warning in log.warnings), sep="\n")
        out = self.out or Path(tempfile.mkdtemp(prefix="roadvggt-check-"))
        with new_folder(out) as draft:
            findings = check_log(log, draft)
        if any(out.glob("*.jpg")):
            print(f"LiDAR drawn over photos: {out}")
        if findings:
            raise RoadError("\n  ".join([f"{log.root}: {log.scene} has faults.", *map(str, findings)]))
        print("No fault found.")
