"""Choosing the few frames or pictures that a check looks at."""

from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


def evenly_spaced(items: list[Item], count: int) -> list[Item]:
    """Up to so many items, from all along a list."""
    if not items:
        return []
    indices = np.unique(np.linspace(0, len(items) - 1, count).astype(int))
    return [items[index] for index in indices]
