"""The CPU rasteriser's compiled loops: projecting Gaussians to splats, and compositing splats into an image.

They follow gsplat's antialiased mode, and share its constants. numba refreshes a compiled kernel only when its own file
changes, so all that they read is defined here.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit


class _Splat(NamedTuple):
    """A Gaussian as it appears in a picture."""

    u: float
    """Pixels from the picture's corner."""
    v: float
    conic_uu: float
    """The conic is the inverse of the covariance in the picture."""
    conic_uv: float
    conic_vv: float
    opacity: float
    red: float
    green: float
    blue: float
    depth: float
    """Metres; 0 for a splat that misses the picture."""
    top: float
    """Rounded down, the first row that it reaches."""
    bottom: float
    """Rounded down, the row after the last."""


GAUSSIAN = np.dtype([("mean", "f4", 3), ("quat", "f4", 4), ("scales", "f4", 3), ("opacity", "f4"), ("color", "f4", 3)])
SPLAT = np.dtype([(name, "f4") for name in _Splat._fields])
_BLENDED = [("red", "f4"), ("green", "f4"), ("blue", "f4"), ("depth", "f4")]
PIXEL = np.dtype([*_BLENDED, ("transmittance", "f4")])
"""A pixel while it is composited. One that is finished holds its transmittance negated."""
PIXEL_GRADIENT = np.dtype([*_BLENDED, ("loss_behind", "f4")])
"""The loss's gradient at a pixel, and the part of the loss that the splats still to come account for."""

MIN_ALPHA = 1 / 255
"""A splat ends where it is fainter than one grey level."""
_MAX_ALPHA = 0.999
"""Below 1, as the gradient divides by what a splat lets through."""
_MIN_TRANSMITTANCE = 1e-4
"""A pixel is finished when a splat would leave no more than this."""
_NEAR_M = 0.01
"""The near plane."""
_BLUR_PX2 = 0.3
"""The variance of the antialiasing filter, which keeps a splat from falling between pixel centres."""
_LINEARISE_MARGIN = 0.15
"""The projection is linearised no further outside the picture than this share of it, or splats there would be huge."""

_kernel = njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
_step = njit(inline="always", fastmath=True, error_model="numpy")

Vector = tuple[float, float, float]


class Pinhole(NamedTuple):
    """A `Camera` as plain floats, with the picture's corner at 0."""

    rotation: tuple[Vector, Vector, Vector]
    """The rows of camera_from_world's rotation."""
    translation: Vector
    fx: float
    fy: float
    cx: float
    cy: float
    width: float
    height: float


class _Covariance(NamedTuple):
    """Of a splat, in pixels squared."""

    uu: float
    uv: float
    vv: float


@_kernel
def project_splats(gaussians: np.ndarray, camera: Pinhole, splats: np.ndarray) -> None:
    """Fill [N] `SPLAT` from [N] `GAUSSIAN`."""
    for i in range(len(gaussians)):
        gaussian = gaussians[i]
        splat = splats[i]
        splat.depth = 0
        right, down, ahead = _rotate(camera, (gaussian.mean[0], gaussian.mean[1], gaussian.mean[2]))
        depth = ahead + camera.translation[2]
        if depth < _NEAR_M:
            continue
        x = (right + camera.translation[0]) / depth
        y = (down + camera.translation[1]) / depth
        uu, uv, vv = _blurred_covariance(gaussian, camera, x, y, depth)

        # The blur must not add weight, or at a grazing angle the nearest splats would paint over those behind.
        per_determinant = 1 / (uu * vv - uv * uv)
        sharp_determinant = (uu - _BLUR_PX2) * (vv - _BLUR_PX2) - uv * uv
        opacity = gaussian.opacity * math.sqrt(max(sharp_determinant * per_determinant, 0.0))
        if opacity <= MIN_ALPHA:
            continue

        u = camera.fx * x + camera.cx
        v = camera.fy * y + camera.cy
        reach = _squared_reach(opacity)
        half_width = math.sqrt(reach * uu)
        half_height = math.sqrt(reach * vv)
        if u + half_width < 0 or u - half_width > camera.width:
            continue
        if v + half_height < 0 or v - half_height > camera.height:
            continue

        splat.u = u
        splat.v = v
        splat.conic_uu = vv * per_determinant
        splat.conic_uv = -uv * per_determinant
        splat.conic_vv = uu * per_determinant
        splat.opacity = opacity
        splat.red = gaussian.color[0]
        splat.green = gaussian.color[1]
        splat.blue = gaussian.color[2]
        splat.depth = depth
        splat.top = max(v - half_height + 0.5, 0)
        splat.bottom = min(v + half_height + 0.5, camera.height)


@_step
def _rotate(camera: Pinhole, vector: Vector) -> Vector:
    """From the world's axes to the camera's."""
    x, y, z = vector
    right, down, ahead = camera.rotation
    return (
        right[0] * x + right[1] * y + right[2] * z,
        down[0] * x + down[1] * y + down[2] * z,
        ahead[0] * x + ahead[1] * y + ahead[2] * z,
    )


@_step
def _own_axes(gaussian: np.record) -> tuple[Vector, Vector, Vector]:
    """A Gaussian's axes in the world: the columns of its quaternion's rotation."""
    w, x, y, z = gaussian.quat[0], gaussian.quat[1], gaussian.quat[2], gaussian.quat[3]
    factor = 2 / (w * w + x * x + y * y + z * z)
    return (
        (1 - factor * (y * y + z * z), factor * (x * y + w * z), factor * (x * z - w * y)),
        (factor * (x * y - w * z), 1 - factor * (x * x + z * z), factor * (y * z + w * x)),
        (factor * (x * z + w * y), factor * (y * z - w * x), 1 - factor * (x * x + y * y)),
    )


@_step
def _near_picture(slope: float, focal_px: float, centre_px: float, size_px: float) -> float:
    """Clamp a ray's x / z or y / z to the picture and its margin."""
    lowest = -(centre_px + _LINEARISE_MARGIN * size_px) / focal_px
    highest = ((1 + _LINEARISE_MARGIN) * size_px - centre_px) / focal_px
    return min(max(slope, lowest), highest)


@_step
def _blurred_covariance(gaussian: np.record, camera: Pinhole, x: float, y: float, depth: float) -> _Covariance:
    """The covariance in the picture of a Gaussian on the ray (x, y, 1), with the projection linearised there."""
    slope_x = _near_picture(x, camera.fx, camera.cx, camera.width)
    slope_y = _near_picture(y, camera.fy, camera.cy, camera.height)
    axes = _own_axes(gaussian)
    uu = _BLUR_PX2
    uv = 0.0
    vv = _BLUR_PX2
    for k in range(3):
        right, down, ahead = _rotate(camera, axes[k])
        angular_scale = gaussian.scales[k] / depth
        du = camera.fx * angular_scale * (right - slope_x * ahead)
        dv = camera.fy * angular_scale * (down - slope_y * ahead)
        uu += du * du
        uv += du * dv
        vv += dv * dv
    return _Covariance(uu, uv, vv)


@_step
def _squared_reach(opacity: float) -> float:
    """The squared Mahalanobis distance at which a splat has faded to `MIN_ALPHA`."""
    return 2 * math.log(opacity / MIN_ALPHA)


@_kernel
def composite_band(
    splats: np.ndarray,  # [N] `SPLAT`, nearest first
    chosen: np.ndarray,  # [M] uint64: those that reach the band
    first_row: int,
    end_row: int,
    image: np.ndarray,  # [H,W] `PIXEL`
    pixel_gradients: np.ndarray | None,  # [H,W] `PIXEL_GRADIENT`
    splat_gradients: np.ndarray,  # [N] `SPLAT`
) -> None:
    """Blend splats into a band of an image's rows. With `pixel_gradients`, also add up the splats' gradients.

    numba compiles the case without gradients apart, so it pays nothing for them.
    """
    for i in chosen:
        splat = _load_splat(splats[i])
        reach = _squared_reach(splat.opacity)
        # Along a row, alpha's ratio from pixel to pixel changes by a constant factor, which saves an exp for each.
        ratio_factor = math.exp(-np.float64(splat.conic_uu))
        top = max(int(splat.top), first_row)
        bottom = min(int(splat.bottom), end_row)
        for row in range(np.uint32(top), np.uint32(bottom)):  # numba tests a signed index for being negative
            dv = row + 0.5 - splat.v
            left, right = _columns_reached(splat, dv, reach, image.shape[1])
            if left >= right:
                continue
            alpha, ratio = _alpha_and_ratio(splat, left + 0.5 - splat.u, dv)
            for column in range(np.uint32(left), np.uint32(right)):
                pixel = image[row, column]
                transmittance = pixel.transmittance
                if transmittance > 0:
                    weight = np.float32(min(alpha, _MAX_ALPHA)) * transmittance
                    if transmittance - weight <= _MIN_TRANSMITTANCE:
                        pixel.transmittance = -transmittance
                    else:
                        _blend(pixel, splat, weight)
                        if pixel_gradients is not None:
                            sample = _Sample(column + 0.5 - splat.u, dv, alpha, transmittance, weight)
                            _add_gradients(splat, sample, pixel_gradients[row, column], splat_gradients[i])
                alpha *= ratio
                ratio *= ratio_factor


@_step
def _load_splat(record: np.record) -> _Splat:
    """A copy that can stay in registers. The record would be read again after each write to a pixel."""
    return _Splat(
        record.u,
        record.v,
        record.conic_uu,
        record.conic_uv,
        record.conic_vv,
        record.opacity,
        record.red,
        record.green,
        record.blue,
        record.depth,
        record.top,
        record.bottom,
    )


@_step
def _columns_reached(splat: _Splat, dv: float, reach: float, width: int) -> tuple[int, int]:
    """The first column within a splat's reach, on the row `dv` below its centre, and the column after the last."""
    discriminant = (splat.conic_uv * dv) ** 2 - splat.conic_uu * (splat.conic_vv * dv * dv - reach)
    if discriminant < 0:
        return 0, 0
    middle = splat.u - splat.conic_uv * dv / splat.conic_uu
    half_width = math.sqrt(discriminant) / splat.conic_uu
    return int(max(middle - half_width + 0.5, 0.0)), int(min(middle + half_width + 0.5, width))


@_step
def _alpha_and_ratio(splat: _Splat, du: float, dv: float) -> tuple[float, float]:
    """A splat's alpha so many pixels from its centre, and the factor that takes it to the next pixel on the right."""
    exponent = -0.5 * (splat.conic_uu * du * du + splat.conic_vv * dv * dv) - splat.conic_uv * du * dv
    exponent_step = -splat.conic_uu * (du + 0.5) - splat.conic_uv * dv
    alpha = splat.opacity * math.exp(np.float32(exponent))
    return np.float64(alpha), np.float64(math.exp(np.float32(exponent_step)))


@_step
def _blend(pixel: np.record, splat: _Splat, weight: np.float32) -> None:
    pixel.red += weight * splat.red
    pixel.green += weight * splat.green
    pixel.blue += weight * splat.blue
    pixel.depth += weight * splat.depth
    pixel.transmittance -= weight


class _Sample(NamedTuple):
    """A splat at one pixel."""

    du: float
    """Pixels from its centre."""
    dv: float
    alpha: float
    """Before it is clamped to `_MAX_ALPHA`."""
    transmittance: np.float32
    """What the nearer splats let through."""
    weight: np.float32


@_step
def _add_gradients(splat: _Splat, sample: _Sample, at_pixel: np.record, gradient: np.record) -> None:
    """Add one pixel's part to a splat's gradient, and take the splat off that pixel's `loss_behind`."""
    du, dv, alpha, transmittance, weight = sample
    loss_per_weight = np.float64(at_pixel.red * splat.red)
    loss_per_weight += at_pixel.green * splat.green
    loss_per_weight += at_pixel.blue * splat.blue
    loss_per_weight += at_pixel.depth * splat.depth
    gradient.red += at_pixel.red * weight
    gradient.green += at_pixel.green * weight
    gradient.blue += at_pixel.blue * weight
    gradient.depth += at_pixel.depth * weight
    at_pixel.loss_behind -= loss_per_weight * weight

    if alpha < _MAX_ALPHA:
        # More alpha shows more of this splat, and less of all that lies behind it.
        by_log_alpha = alpha * (loss_per_weight * transmittance - at_pixel.loss_behind / (1 - alpha))
        by_u = by_log_alpha * (splat.conic_uu * du + splat.conic_uv * dv)
        by_v = by_log_alpha * (splat.conic_vv * dv + splat.conic_uv * du)
        gradient.opacity += by_log_alpha / splat.opacity
        gradient.u += by_u
        gradient.v += by_v
        gradient.conic_uu -= by_log_alpha * du * du / 2
        gradient.conic_uv -= by_log_alpha * du * dv
        gradient.conic_vv -= by_log_alpha * dv * dv / 2
