"""Data augmentation that makes a few hundred daytime front-camera pictures stand for many cameras and streets.

In this package a constant of two numbers is the range of a uniform draw, unless it says otherwise. Each crop has its
own seed, so the order of the draws decides what is trained on.
"""

import numpy as np

from roadvggt.learn.augment.framing import add_bonnet, reframe
from roadvggt.learn.augment.lighting import add_shadows, relight
from roadvggt.learn.augment.markings import add_lines, add_zebra

_LINE_CHANCES = (0.45, 0.25)
"""Of a first and a second set of lines. Paint is a small part of the real labels, so most crops get more."""
_ZEBRA_CHANCE = 0.25
_SHADOW_CHANCE = 0.2
_BONNET_CHANCE = 0.15


def augment(
    rgb: np.ndarray, allowed: np.ndarray, size: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """From an [H,W,3] uint8 picture and its [H,W] allowed classes, a random crop of both of this width and height."""
    canvas = reframe(rgb, allowed, size, rng)
    for chance in _LINE_CHANCES:
        if rng.random() < chance:
            add_lines(canvas, rng)
    if rng.random() < _ZEBRA_CHANCE:
        add_zebra(canvas, rng)
    if rng.random() < _SHADOW_CHANCE:
        add_shadows(canvas, rng)
    if rng.random() < _BONNET_CHANCE:
        add_bonnet(canvas, rng)
    return relight(canvas, rng), canvas.allowed
