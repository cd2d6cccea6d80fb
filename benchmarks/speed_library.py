"""Python's part of drive_speed.py."""

import resource
from collections.abc import Callable
from pathlib import Path

import numpy as np
from timing import seconds

import roadvggt


def timed(name: str, work: Callable[[], object], repeats: int = 1) -> None:
    print(f"Python {name}: {seconds(work, repeats):.3f} s", flush=True)


def library(folder: Path) -> None:
    """The commands' times include the imports, and these leave them out."""
    work = roadvggt.Workspace(folder / "map")
    open_map = roadvggt.open_map  # its import is not timed
    road = work.road
    source = road.source
    pose = np.array(road.survey.trajectory[len(road.survey.trajectory) // 2])
    across = (pose @ np.array([[8, -3, 0, 1], [8, 3, 0, 1]]).T).T[:, :3]
    timed("open_log", lambda: roadvggt.open_log(source.path, source.scene))
    log = roadvggt.open_log(source.path, source.scene)
    segmenter = road.prediction_settings.segmenter
    timed("reconstruct from the cache", lambda: roadvggt.reconstruct(log, segmenter=segmenter))
    timed("save", lambda: road.save(folder / "saved"))
    timed("open_map", lambda: open_map(folder / "map"))
    timed("measure", lambda: roadvggt.measure(work.rasters, across))
    timed("source photos", lambda: work.sources.sightings(across[0]))
    timed("vectors", lambda: work.annotations)
    timed("edit", lambda: work.annotations.add("flag", across[:1]), 3)
    timed("undo", work.annotations.undo)
    timed("export gpkg after that", lambda: roadvggt.export_map(work, "gpkg", folder / "python.gpkg"))
    path = roadvggt.CameraPath(road.drive_path().keyframes[:5])
    filming = seconds(lambda: roadvggt.write_video(road.surface, path, folder / "python.mp4"))
    print(f"Python video at 1280 x 720: {(30 * path.seconds + 1) / filming:.1f} frames a second")
    frame_rates(road)
    print(f"  {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB", flush=True)


def frame_rates(road: "roadvggt.RoadMap") -> None:
    """As the viewer renders for a moving camera, which goes at the car's speed."""
    # Imported here: with torch in the first process, each command's peak memory would start from it.
    from roadvggt.maps.viewpoints import Viewpoint, top
    from roadvggt.render.backend import Rasterizer
    from roadvggt.render.detail import MOVING
    from roadvggt.render.painter import Painter, Style
    from roadvggt.runtime.context import default_runtime

    painter = Painter(road.surface, "upper", Rasterizer(default_runtime()))
    path = road.drive_path()
    poses = np.array(road.survey.trajectory)
    painter.pyramid.prepare()
    whole = np.array(top(poses, 16 / 9)) - road.origin
    for name, views in (
        ("driver", [path.at(i / 20, road.origin) for i in range(100)]),
        ("above", [Viewpoint(*(whole + np.array([i / 10, 0, 0]))) for i in range(100)]),
    ):
        times = [seconds(lambda view=view: painter.paint(view.camera(640, 360), Style(), MOVING)) for view in views]
        print(f"Python moving at 640 x 360, {name}: {1 / np.mean(times[1:]):.0f} frames a second")
