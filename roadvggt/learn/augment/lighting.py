"""Augmentations of the light: shadows, exposure, colour balance, haze, night and sensor noise."""

from dataclasses import dataclass

import numpy as np

from roadvggt.learn.augment.canvas import Canvas

_SHADOW_CELLS = (3, 30)
"""Across, and again down: from a building's shadow to a tree's flecks."""
_SHADOW_SHARPNESS = (3, 12)
_SHADOW_DEPTH = (0.3, 0.7)
"""The share of the light that a shadow takes."""
_SHADOW_LOSS_RGB = np.array([1, 0.97, 0.9], np.float32)
"""Shade is lit by the sky, so it keeps more blue."""

_SATURATION = (0.35, 1.3)
_GAMMA = (0.6, 1.3)
_LOG_EXPOSURE_DEVIATION = 0.2
_UNEVENNESS_CELLS = (4, 3)
"""Across and down."""
_HAZE = (0, 0.35)
"""The share of the way to mid grey."""
_HAZE_CHANCE = 0.5
"""By day only."""
_NIGHT_CHANCE = 0.12


@dataclass(frozen=True, kw_only=True)
class _Light:
    """How a time of day lights a picture. The first three are in log brightness."""

    mean_exposure: float
    color_deviation: float
    unevenness: float
    max_noise: float
    """The deviation of the sensor's noise, on a scale of 0 to 1."""


_DAY = _Light(mean_exposure=0, color_deviation=0.04, unevenness=0.1, max_noise=0.012)
_NIGHT = _Light(mean_exposure=-0.9, color_deviation=0.12, unevenness=0.4, max_noise=0.035)
"""Dark and noisy, with the colours and pools of street lamps."""


def add_shadows(canvas: Canvas, rng: np.random.Generator) -> None:
    """Darken random patches, between which sunlit road could be mistaken for paint."""
    across = int(rng.integers(*_SHADOW_CELLS))
    down = int(rng.integers(*_SHADOW_CELLS))
    noise = canvas.smooth_noise((across, down), rng)
    shade = np.clip(noise * rng.uniform(*_SHADOW_SHARPNESS), 0, 1)
    canvas.picture[:] *= 1 - shade[..., None] * rng.uniform(*_SHADOW_DEPTH) * _SHADOW_LOSS_RGB


def relight(canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
    """[H,W,3] uint8: the picture as another camera might take it, by day or by night."""
    grey = canvas.picture.mean(2, keepdims=True)
    picture = grey + (canvas.picture - grey) * rng.uniform(*_SATURATION)
    picture = np.clip(picture, 0, 1) ** rng.uniform(*_GAMMA)

    light = _NIGHT if rng.random() < _NIGHT_CHANCE else _DAY
    log_exposure = rng.normal(light.mean_exposure, _LOG_EXPOSURE_DEVIATION)
    log_color_balance = rng.normal(0, light.color_deviation, size=3)
    log_unevenness = light.unevenness * canvas.smooth_noise(_UNEVENNESS_CELLS, rng)
    picture = picture * np.exp(log_exposure + log_color_balance) * np.exp(log_unevenness)[..., None]

    haze = rng.uniform(*_HAZE)
    if light is _DAY and rng.random() < _HAZE_CHANCE:
        picture += (0.5 - picture) * haze
    picture += rng.standard_normal(picture.shape, np.float32) * rng.uniform(0, light.max_noise)
    return (np.clip(picture, 0, 1) * 255).astype(np.uint8)
