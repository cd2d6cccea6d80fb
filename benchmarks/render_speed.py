"""Rendering a road of 1.5 million Gaussians, beside drawing all of them at every frame.

python benchmarks/render_speed.py
"""

import numpy as np
from fusion_speed import dense_road
from timing import seconds

from roadvggt import DenseCache
from roadvggt.core.poses import nudge
from roadvggt.core.settings import FusionSettings
from roadvggt.fusion.finishing import fuse_surface
from roadvggt.maps import viewpoints
from roadvggt.render.backend import Rasterizer
from roadvggt.render.detail import MOVING
from roadvggt.render.painter import Painter, Style
from roadvggt.runtime.context import default_runtime


def main() -> None:
    surface = fuse_surface(DenseCache.from_gaussians(dense_road(20_000_000)), FusionSettings(), default_runtime())
    poses = np.array([nudge((0.8 * s, 0.6 * s, 0.02 * s), (0, 0, np.arctan2(3, 4))) for s in range(-70, 180, 10)])
    rasterizer, gaussians = Rasterizer(default_runtime()), surface.whole().gaussians()
    rasterizer.probe.join()
    print(f"{len(gaussians):,} Gaussians on {rasterizer.device}")

    def row(view: viewpoints.Viewpoint) -> str:
        small, large = view.camera(640, 360), view.camera(1280, 720)
        baseline = seconds(lambda: rasterizer(gaussians, small), 3)
        painter = Painter(surface, "upper", rasterizer)
        first = seconds(lambda: painter.paint(small, Style()))
        moving, still = (
            seconds(lambda: painter.paint(small, Style(), MOVING), 9),
            seconds(lambda: painter.paint(large, Style()), 9),
        )
        return f"all {1 / baseline:.1f} fps; first {first:.2f} s, 360p {1 / moving:.0f} fps, 720p {still:.3f} s"

    for name, view in (
        ("driver", viewpoints.driver(poses[0])),
        ("chase", viewpoints.chase(poses[0])),
        ("top", viewpoints.top(poses, 16 / 9)),
    ):
        print(f"{name}: {row(view)}")


if __name__ == "__main__":
    main()
