"""A multi-threaded Gaussian rasteriser for the CPU, with the conventions of gsplat's antialiased mode.

Splats travel as [N,12] float32 tables, which NumPy and torch handle quickly. The kernels see each row as a `SPLAT`.
"""

import numpy as np
import torch

from roadvggt.core.camera import Camera
from roadvggt.core.gaussians import Gaussians
from roadvggt.render.channels import ALPHA, CHANNELS
from roadvggt.render.kernels import GAUSSIAN, PIXEL, PIXEL_GRADIENT, SPLAT, Pinhole, composite_band, project_splats
from roadvggt.runtime.threads import Threads

_BANDS_PER_THREAD = 4
"""Several, as some bands of a picture hold far more splats than others."""
_MIN_BAND_ROWS = 32
"""Each band searches all the splats, so thinner ones would not pay."""
_INDEX_BITS = 32
"""A sort key holds a splat's depth above its index."""


def rasterize(gaussians: Gaussians, camera: Camera, threads: Threads) -> np.ndarray:
    """[H,W,5] float32: colour and depth, both multiplied by alpha, and alpha."""
    splats = _project(gaussians, camera, threads)
    return composite(_visible_by_depth(splats), camera, threads)


def composite(splats: np.ndarray, camera: Camera, threads: Threads) -> np.ndarray:
    """The [H,W,5] image of [N,12] splats that come nearest first."""
    image, _ = _composite_in_bands(splats, camera, threads, pixel_gradients=None)
    image[..., ALPHA] = 1 - np.abs(_as_records(image, PIXEL)["transmittance"])
    return image


def composite_backward(
    splats: np.ndarray, image: np.ndarray, image_gradient: np.ndarray, camera: Camera, threads: Threads
) -> np.ndarray:
    """A loss's [N,12] gradient by the splats, from its [H,W,5] gradient by the image that `composite` made of them."""
    # Linearised, the loss is the gradient times the image. Alpha counts as minus the light that passes every splat.
    blended_loss = (image_gradient[..., :ALPHA] * image[..., :ALPHA]).sum(2)
    passing_loss = image_gradient[..., ALPHA] * (1 - image[..., ALPHA])
    pixel_gradients = _as_records(np.array(image_gradient, order="C"), PIXEL_GRADIENT)
    pixel_gradients["loss_behind"] = blended_loss - passing_loss
    _, gradients_by_band = _composite_in_bands(splats, camera, threads, pixel_gradients)
    return np.sum(gradients_by_band, 0)


def _as_records(table: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A [...] view of a contiguous [...,K] float32 array, as records of K numbers."""
    return table.view(dtype)[..., 0]


def _pinhole(camera: Camera) -> Pinhole:
    camera_from_world = camera.camera_from_world[:3].astype(float)
    right, down, ahead = camera_from_world[:, :3].tolist()
    cx, cy = camera.corner_intrinsics[:2, 2].tolist()
    return Pinhole(
        rotation=(tuple(right), tuple(down), tuple(ahead)),
        translation=tuple(camera_from_world[:, 3].tolist()),
        fx=camera.fx,
        fy=camera.fy,
        cx=cx,
        cy=cy,
        width=float(camera.width),
        height=float(camera.height),
    )


def _project(gaussians: Gaussians, camera: Camera, threads: Threads) -> np.ndarray:
    """[N,12] splats."""
    fields = [gaussians.means, gaussians.quats, gaussians.scales_3d, gaussians.opacities[:, None], gaussians.colors]
    table = torch.cat(fields, 1).detach().float().contiguous().numpy()
    splats = np.empty((len(table), SPLAT.itemsize // table.itemsize), np.float32)
    pinhole = _pinhole(camera)

    sources = np.array_split(_as_records(table, GAUSSIAN), threads.count)
    targets = np.array_split(_as_records(splats, SPLAT), threads.count)
    threads.map(lambda part: project_splats(sources[part], pinhole, targets[part]), range(threads.count))
    return splats


def _visible_by_depth(splats: np.ndarray) -> np.ndarray:
    """[M,12]: those of [N,12] splats that are in the picture, nearest first."""
    depths = _as_records(splats, SPLAT)["depth"]
    visible = np.flatnonzero(depths)
    # Positive floats sort as their bits do, so one integer sort orders by depth and breaks ties by index.
    depth_bits = depths[visible].view(np.int32).astype(np.int64)
    keys = np.sort(depth_bits << _INDEX_BITS | visible)
    return splats.take(keys & ((1 << _INDEX_BITS) - 1), 0)


def _composite_in_bands(
    splats: np.ndarray, camera: Camera, threads: Threads, pixel_gradients: np.ndarray | None
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The [H,W,5] image of `PIXEL`s, and, given [H,W] `PIXEL_GRADIENT`, each band's [N,12] gradient by the splats."""
    image = np.zeros((camera.height, camera.width, CHANNELS), np.float32)
    pixels = _as_records(image, PIXEL)
    pixels["transmittance"] = 1
    records = _as_records(splats, SPLAT)
    tops = records["top"].astype(np.int32)
    bottoms = records["bottom"].astype(np.int32)
    band_rows = max(_MIN_BAND_ROWS, camera.height // (_BANDS_PER_THREAD * threads.count))

    def draw_band(first_row: int) -> np.ndarray:
        """Returns its [N,12] gradient, which has no rows if none is asked for."""
        end_row = min(first_row + band_rows, camera.height)
        chosen = np.flatnonzero((tops < end_row) & (bottoms > first_row)).view(np.uint64)
        gradients = np.zeros_like(splats[:0] if pixel_gradients is None else splats)
        composite_band(records, chosen, first_row, end_row, pixels, pixel_gradients, _as_records(gradients, SPLAT))
        return gradients

    return image, threads.map(draw_band, range(0, camera.height, band_rows))
