"""A multi-threaded Gaussian rasteriser for the CPU, with the conventions of gsplat's antialiased mode."""

import math

import numpy as np
import torch
from numba import njit

from roadvggt.core.camera import Camera
from roadvggt.core.gaussians import Gaussians
from roadvggt.runtime.threads import Threads

_NEAR_M, _BLUR_PX2 = 0.01, 0.3
_MIN_ALPHA, _MAX_ALPHA, _MIN_TRANSMITTANCE = 1 / 255, 0.999, 1e-4
_BAND_ROWS = 32
U, V, CONIC_A, CONIC_B, CONIC_C, OPACITY, RED, GREEN, BLUE, DEPTH, TOP, BOTTOM = range(12)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _project(table: np.ndarray, view: np.ndarray, lens: np.ndarray, out: np.ndarray) -> None:
    """`table` rows are mean, quaternion, scales, opacity and colour. A splat that misses the picture gets depth 0."""
    fx, fy, cx, cy, width, height = lens[0], lens[1], lens[2], lens[3], lens[4], lens[5]
    for i in range(len(table)):
        out[i, DEPTH] = 0
        px, py, pz, opacity = table[i, 0], table[i, 1], table[i, 2], table[i, 10]
        depth = view[2, 0] * px + view[2, 1] * py + view[2, 2] * pz + view[2, 3]
        if depth < _NEAR_M:
            continue
        x = (view[0, 0] * px + view[0, 1] * py + view[0, 2] * pz + view[0, 3]) / depth
        y = (view[1, 0] * px + view[1, 1] * py + view[1, 2] * pz + view[1, 3]) / depth
        u, v = fx * x + cx, fy * y + cy
        x = min(max(x, -(cx + 0.15 * width) / fx), (1.15 * width - cx) / fx)
        y = min(max(y, -(cy + 0.15 * height) / fy), (1.15 * height - cy) / fy)
        w, a, b, c = table[i, 3], table[i, 4], table[i, 5], table[i, 6]
        two = 2 / (w * w + a * a + b * b + c * c)
        uu, uv, vv = _BLUR_PX2, 0.0, _BLUR_PX2
        for ex, ey, ez, scale in (
            (1 - two * (b * b + c * c), two * (a * b + w * c), two * (a * c - w * b), table[i, 7] / depth),
            (two * (a * b - w * c), 1 - two * (a * a + c * c), two * (b * c + w * a), table[i, 8] / depth),
            (two * (a * c + w * b), two * (b * c - w * a), 1 - two * (a * a + b * b), table[i, 9] / depth),
        ):
            ahead = view[2, 0] * ex + view[2, 1] * ey + view[2, 2] * ez
            du = fx * scale * (view[0, 0] * ex + view[0, 1] * ey + view[0, 2] * ez - x * ahead)
            dv = fy * scale * (view[1, 0] * ex + view[1, 1] * ey + view[1, 2] * ez - y * ahead)
            uu, uv, vv = uu + du * du, uv + du * dv, vv + dv * dv
        # The blur must not add weight, or at a grazing angle the nearest splats would paint over those behind.
        inverse = 1 / (uu * vv - uv * uv)
        opacity *= math.sqrt(max(((uu - _BLUR_PX2) * (vv - _BLUR_PX2) - uv * uv) * inverse, 0.0))
        if opacity <= _MIN_ALPHA:
            continue
        reach = 2 * math.log(opacity / _MIN_ALPHA)
        wide, tall = math.sqrt(reach * uu), math.sqrt(reach * vv)
        if u + wide < 0 or u - wide > width or v + tall < 0 or v - tall > height:
            continue
        out[i, U], out[i, V], out[i, OPACITY], out[i, DEPTH] = u, v, opacity, depth
        out[i, CONIC_A], out[i, CONIC_B], out[i, CONIC_C] = vv * inverse, -uv * inverse, uu * inverse
        out[i, RED], out[i, GREEN], out[i, BLUE] = table[i, 11], table[i, 12], table[i, 13]
        out[i, TOP], out[i, BOTTOM] = max(v - tall + 0.5, 0), min(v + tall + 0.5, height)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _composite(
    splats: np.ndarray,
    chosen: np.ndarray,
    first: int,
    last: int,
    image: np.ndarray,
    upstream: np.ndarray | None,
    slopes: np.ndarray,
) -> None:
    """Blend the chosen splats, nearest first, into rows of an [H,W,5] image whose last channel is the transmittance.

    A pixel that is finished holds its transmittance negated.

    With `upstream`, the same walk also adds the loss's gradients to `slopes`, which is shaped as `splats`. The first
    four channels of `upstream` are the loss's gradient at each pixel. Its last is the loss that the splats still to
    come account for.
    """
    width = image.shape[1]
    for i in chosen:
        top, bottom = max(int(splats[i, TOP]), first), min(int(splats[i, BOTTOM]), last)
        a, b, c, opacity = splats[i, CONIC_A], splats[i, CONIC_B], splats[i, CONIC_C], splats[i, OPACITY]
        red, green, blue, depth = splats[i, RED], splats[i, GREEN], splats[i, BLUE], splats[i, DEPTH]
        reach, decay = 2 * math.log(opacity / _MIN_ALPHA), math.exp(-np.float64(a))
        for row in range(np.uint32(top), np.uint32(bottom)):
            dy = row + 0.5 - splats[i, V]
            room = (b * dy) ** 2 - a * (c * dy * dy - reach)
            if room < 0:
                continue
            middle, half = splats[i, U] - b * dy / a, math.sqrt(room) / a
            left, right = int(max(middle - half + 0.5, 0.0)), int(min(middle + half + 0.5, width))
            if left >= right:
                continue
            # Along a row the Gaussian's ratio from pixel to pixel changes by a constant factor, which saves the exp.
            dx = left + 0.5 - splats[i, U]
            level = np.float64(opacity * math.exp(np.float32(-0.5 * (a * dx * dx + c * dy * dy) - b * dx * dy)))
            ratio = np.float64(math.exp(np.float32(-a * (dx + 0.5) - b * dy)))
            for column in range(np.uint32(left), np.uint32(right)):
                clear = image[row, column, 4]
                if clear > 0:
                    weight = np.float32(min(level, _MAX_ALPHA)) * clear
                    if clear - weight <= _MIN_TRANSMITTANCE:
                        image[row, column, 4] = -clear
                    else:
                        image[row, column, 0] += weight * red
                        image[row, column, 1] += weight * green
                        image[row, column, 2] += weight * blue
                        image[row, column, 3] += weight * depth
                        image[row, column, 4] = clear - weight
                        if upstream is not None:
                            own = 0.0
                            for k in range(4):
                                own += upstream[row, column, k] * splats[i, RED + k]
                                slopes[i, RED + k] += upstream[row, column, k] * weight
                            upstream[row, column, 4] -= own * weight
                            if level < _MAX_ALPHA:
                                by_log = level * (own * clear - upstream[row, column, 4] / (1 - level))
                                dx = column + 0.5 - splats[i, U]
                                slopes[i, OPACITY] += by_log / opacity
                                slopes[i, U] += by_log * (a * dx + b * dy)
                                slopes[i, V] += by_log * (c * dy + b * dx)
                                slopes[i, CONIC_A] -= by_log * dx * dx / 2
                                slopes[i, CONIC_B] -= by_log * dx * dy
                                slopes[i, CONIC_C] -= by_log * dy * dy / 2
                level, ratio = level * ratio, ratio * decay


def rasterize(gaussians: Gaussians, camera: Camera, threads: Threads) -> np.ndarray:
    """[H,W,5] float32: colour and depth, both multiplied by alpha, and alpha."""
    g, k = gaussians, camera.corner_intrinsics
    table = torch.cat([g.means, g.quats, g.scales_3d, g.opacities[:, None], g.colors], 1).detach().float().numpy()
    view, lens = (
        camera.camera_from_world,
        np.array([k[0, 0], k[1, 1], k[0, 2], k[1, 2], camera.width, camera.height], float),
    )
    splats = np.empty((len(table), 12), np.float32)
    parts = zip(np.array_split(table, threads.count), np.array_split(splats, threads.count), strict=True)
    threads.map(lambda part: _project(part[0], view, lens, part[1]), parts)
    # Positive floats sort as their bits do, so one integer sort orders by depth and breaks ties by index.
    visible = np.flatnonzero(splats[:, DEPTH])
    keys = np.sort(splats[visible, DEPTH].view(np.int32).astype(np.int64) << 32 | visible)
    return composite(splats.take(keys & 0xFFFFFFFF, 0), camera, threads)[0]


def composite(
    splats: np.ndarray, camera: Camera, threads: Threads, upstream: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The image of depth-sorted splats, and with `upstream` (see `_composite`) their gradients."""
    image = np.zeros((camera.height, camera.width, 5), np.float32)
    image[..., 4] = 1
    bands = range(0, camera.height, max(_BAND_ROWS, camera.height // (4 * threads.count)))
    tops, bottoms = (splats[:, k].astype(np.int32) for k in (TOP, BOTTOM))

    def band(first: int) -> np.ndarray:
        slopes = np.zeros_like(splats[:0] if upstream is None else splats)
        last = min(first + bands.step, camera.height)
        _composite(
            splats,
            np.flatnonzero((tops < last) & (bottoms > first)).view(np.uint64),
            first,
            last,
            image,
            upstream,
            slopes,
        )
        return slopes

    slopes = np.sum(threads.map(band, bands), 0)
    image[..., 4] = 1 - np.abs(image[..., 4])
    return image, slopes
