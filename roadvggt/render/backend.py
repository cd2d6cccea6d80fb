"""Choosing the rasteriser: gsplat where it runs, and our own on the CPU otherwise."""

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

_MAX_REASON_CHARS = 160
"""A failed build can report pages of compiler output."""


class Rasterizer:
    """Draws Gaussians into an image.

    It uses the CPU until gsplat has shown, in the background, that it builds and runs on this machine's GPU.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.device = torch.device("cpu")
        self.probe = Thread(target=self._try_gsplat, daemon=True)
        """Join it to wait until `device` is settled."""
        self.probe.start()

    def _try_gsplat(self) -> None:
        if self._runtime.device.type != "cuda":
            return
        one_gaussian = empty_rows(1)._replace(values=torch.full((1, COLUMNS), 0.5)).gaussians()
        try:
            cuda.rasterize(one_gaussian, Camera(np.eye(4), np.eye(3), width=4, height=4))
        except Exception as error:  # a failed build surfaces as almost any exception
            lines = str(error).strip().splitlines()
            reason = lines[0][:_MAX_REASON_CHARS] if lines else type(error).__name__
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
