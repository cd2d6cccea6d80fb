"""The command line's part of drive_speed.py."""

import json
import subprocess
import time
from pathlib import Path

from timing import launch, peak_gb


def command(name: str, *arguments: object) -> float:
    started = time.perf_counter()
    memory = peak_gb(launch("roadvggt", *arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
    print(f"{name}: {(elapsed := time.perf_counter() - started):.1f} s, {memory:.1f} GB", flush=True)
    return elapsed


def commands(flags: list[object], work: Path) -> None:
    """It leaves the drive's map in `work`, with its predictions in the cache."""
    on_map = "--map", work / "map"
    command("--help", "--help")
    elapsed = command("reconstruct", "reconstruct", *flags, "--out", work / "map")
    manifest = json.loads((work / "map/manifest.json").read_text())
    print(f"  {elapsed / manifest['counts']['pictures']:.2f} s a picture", manifest["counts"], manifest["timings"])
    command("reconstruct from the cache", "reconstruct", *flags, "--out", work / "map")
    source = manifest["source"]
    command("check", "check", "--log", source["path"], "--scene", source["scene"], "--out", work / "check")
    for kind in ("ply", "glb", "gpkg", "geojson", "cvat"):
        command(f"export {kind}", "export", *on_map, "--format", kind, "--out", work / f"export.{kind}")
    command("import", "import", *on_map, "--cvat", work / "export.cvat")
    command("history", "history", *on_map)
    command("project", "project", *on_map, "--out", work / "labels")
    command(
        "render, 640 x 360 at 1 frame a second",
        "render",
        *on_map,
        "--out",
        work / "a.mp4",
        "--size",
        640,
        360,
        "--fps",
        1,
    )
    command("batch of the first 8 frames", "batch", "--log", source["path"], "--frames", ":8", "--out", work / "batch")
    (part,) = (work / "batch").glob(f"{source['scene']}*/")
    command("merge with those", "merge", *on_map, part, "--out", work / "merged")
    command("eval of the first 8 frames", "eval", *flags, "--frames", ":8", "--out", work / "eval")
