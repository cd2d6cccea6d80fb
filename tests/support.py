import os

import numpy as np
import pytest
import torch

from roadvggt import Gaussians

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def unavailable(reason):
    """Skip on a developer's machine. CI must have everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def random_gaussians(count, seed=0, spread=1.0, **given):
    rng = torch.Generator().manual_seed(seed)

    def uniform(*shape):
        return torch.rand(count, *shape, generator=rng)

    drawn = {
        "means": (2 * uniform(3) - 1) * spread,
        "colors": uniform(3),
        "opacities": uniform(),
        "scales": 0.01 + 0.1 * uniform(2),
        "quats": torch.nn.functional.normalize(torch.randn(count, 4, generator=rng), dim=1),
        "labels": (1 + 7 * uniform()).to(torch.uint8),
        "confidences": 6 * uniform() - 3,
    }
    return Gaussians(**(drawn | given))


def files(folder):
    """The content of each file in a folder that is not hidden."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path: (folder / path).read_bytes() for path in paths if not any(p.startswith(".") for p in path.parts)}


def shift_trajectory(log, east, north):
    path = log / "trajectory.csv"
    rows = np.loadtxt(path, delimiter=",", skiprows=1)
    rows[:, 1:3] += (east, north)
    np.savetxt(path, rows, "%.7f", ",", header=path.read_text().splitlines()[0], comments="")
