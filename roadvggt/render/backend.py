"""Choosing the rasteriser."""

import sys
from threading import Thread

import numpy as np
import torch

from roadvggt.core.camera import Camera
from roadvggt.core.columns import COLUMNS
from roadvggt.core.gaussians import Gaussians
from roadvggt.fusion.rows import empty_rows
from roadvggt.render import cpu, cuda
from roadvggt.runtime.context import Runtime


class Rasterizer:
    """Draws on the CPU until gsplat has shown, in the background, that it builds and runs on this machine's GPU."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.device = torch.device("cpu")
        self.probe = Thread(target=self._try_gsplat, daemon=True)
        self.probe.start()

    def _try_gsplat(self) -> None:
        if self._runtime.device.type != "cuda":
            return
        speck = empty_rows(1)._replace(values=torch.full((1, COLUMNS), 0.5)).gaussians()
        try:
            cuda.rasterize(speck, Camera(np.eye(4), np.eye(3), 4, 4))
        except Exception as error:  # a failed build surfaces as almost any exception
            reason = (str(error).strip().splitlines() or [type(error).__name__])[0][:160]
            print(f"gsplat could not be built or run ({reason}); rendering on the CPU.", file=sys.stderr)
        else:
            self.device = torch.device("cuda")

    def __call__(self, gaussians: Gaussians, camera: Camera) -> np.ndarray:
        """[H,W,5] float32: colour and depth, both multiplied by alpha, and alpha."""
        if self.device.type == "cuda":
            return cuda.rasterize(gaussians, camera)
        return cpu.rasterize(gaussians, camera, self._runtime.threads)


def surface_points(camera: Camera, mask: np.ndarray, depth: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """[N,3] points at the pixels of an [H,W] mask, from a rasteriser's [H,W] depth and alpha."""
    rows, columns = np.nonzero(mask)
    return camera.unproject(columns, rows, depth[mask] / alpha[mask])
