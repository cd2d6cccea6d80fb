"""Scoring a reconstruction on frames that it was not made from, and the paper's ablation."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from roadvggt.check import refuse_nonsense
from roadvggt.core.classes import NAMES
from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import write_picture
from roadvggt.core.poses import transform
from roadvggt.core.settings import FusionSettings, PredictionSettings
from roadvggt.evaluate.image_metrics import Lpips, match_exposure, psnr, ssim
from roadvggt.evaluate.targets import COVERED_ALPHA, REACH_M, Target
from roadvggt.evaluate.trials import megabytes
from roadvggt.fusion.dense import COMPACT, DenseCache
from roadvggt.fusion.finishing import dense_surface, fuse_surface
from roadvggt.fusion.surface import Surface
from roadvggt.geometry.sampling import sample_ground
from roadvggt.logs.log import Log
from roadvggt.maps.rasters import Rasters
from roadvggt.pipeline.drive import open_drive
from roadvggt.pipeline.method import solve_drive
from roadvggt.pipeline.models import choose_models
from roadvggt.pipeline.reconstruction import select_frames
from roadvggt.pipeline.solution import Solution, predict_gaussians
from roadvggt.render.backend import Rasterizer, surface_points
from roadvggt.render.detail import Pyramid
from roadvggt.runtime.atomic import write_atomically
from roadvggt.runtime.context import Runtime

Figures = dict[str, float | None]
_LABEL_REACH_M = 12.0
_MAX_VIEWS = 12
_MAX_DENSE = 40_000_000


class _Judge:
    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        self._device = solution.drive.runtime.device
        self._lpips = Lpips().to(self._device)
        self._rasterizer = Rasterizer(solution.drive.runtime)
        self._rasterizer.probe.join()
        numbers = [
            number for number, view in enumerate(solution.views.used) if view.frame_index in solution.drive.withheld
        ]
        self._numbers = sorted(np.random.default_rng(0).permutation(numbers)[:_MAX_VIEWS].tolist())

    def __call__(self, surface: Surface, fused: bool, pictures: Path) -> Figures:
        rasters = Rasters(surface, "upper")
        return self._views(surface, rasters, fused, pictures) | {
            "miou": self._miou(rasters),
            "z_rmse_cm": self._z_rmse(rasters),
        }

    @torch.no_grad()
    def _views(self, surface: Surface, rasters: Rasters, fused: bool, pictures: Path) -> Figures:
        pyramid, everything = Pyramid(surface), None if fused else surface.whole().gaussians()
        found, strips = defaultdict(list), []
        for number in self._numbers:
            if (target := Target.of(self._solution.views.small_photo(number), self._solution.pose(number))) is None:
                continue
            started = time.perf_counter()
            image = self._rasterizer(everything or pyramid.visible(target.camera), target.camera)
            found["render_s"].append(time.perf_counter() - started)
            scored = target.ground & target.within_reach(self._camera_height_m(number))
            if scored.any():
                found["coverage"].append(float((image[..., 4] > COVERED_ALPHA)[scored.numpy()].mean()))
            if (pair := target.compared(torch.from_numpy(image))) is None:
                continue
            render, photo, valid = pair[0].clamp(0, 1), pair[1], pair[2]
            found["psnr"].append(psnr(render, photo, valid))
            found["ssim"].append(ssim(render, photo, valid))
            found["lpips"].append(float(self._lpips(*(x.to(self._device) for x in (render, photo, valid)))))
            found["raster_psnr"].append(
                psnr(match_exposure(_draped(rasters, target, image, valid.numpy()), photo, valid), photo, valid)
            )
            strips.append((255 * torch.cat([photo, render * valid[..., None]], 1)).byte().numpy())
        if not strips:
            raise RoadError("No withheld picture shows road that the other frames saw too.")
        widest = max(strip.shape[1] for strip in strips)
        sheet = np.vstack([np.pad(strip, ((0, 4), (0, widest - strip.shape[1]), (0, 0))) for strip in strips])
        with write_atomically(pictures) as draft:
            write_picture(draft, sheet)
        return {name: float(np.mean(values)) for name, values in found.items()}

    def _camera_height_m(self, number: int) -> float:
        frame = self._solution.geometry.frames[self._solution.views.used[number][0]]
        return float(self._solution.pose(number)[2, 3] - frame.position[2])

    def _miou(self, rasters: Rasters) -> float | None:
        solution, size = self._solution, len(NAMES)
        confusion = np.zeros((size, size))
        for number in self._numbers:
            field = solution.geometry.ground.under(solution.views.used[number].frame_index)
            samples = sample_ground(solution.views.photo(number), solution.pose(number), field, {_LABEL_REACH_M: 30})
            np.add.at(confusion, (samples.labels, rasters.labels.at(samples.points)), 1)
        confusion = confusion[1:, 1:]
        present = confusion.sum(1) > 0.002 * confusion.sum()
        either = confusion.sum(0) + confusion.sum(1) - confusion.diagonal()
        return float(np.mean(confusion.diagonal()[present] / either[present])) if present.any() else None

    def _z_rmse(self, rasters: Rasters) -> float | None:
        errors = []
        for k in self._solution.drive.withheld:
            ground = self._solution.drive.lidar.measured(k).ground
            points = transform(
                self._solution.geometry.frames[k].world_from_ego, ground[np.linalg.norm(ground, axis=1) < REACH_M]
            )
            errors.append(rasters.heights.at(points) - points[:, 2])
        known = np.concatenate(errors)
        known = known[np.abs(known) < 2]  # not NaN, nor another deck
        return float(100 * np.sqrt(np.mean((known - np.median(known)) ** 2))) if len(known) else None


def _draped(rasters: Rasters, target: Target, image: np.ndarray, valid: np.ndarray) -> torch.Tensor:
    """The RGB raster on the elevation raster, seen from the target's camera."""
    guesses = surface_points(target.camera, valid, image[..., 3], image[..., 4])
    rgba = rasters.rgba.smooth(rasters.hits(target.camera.world_from_camera[:3, 3], guesses))
    picture = image[..., :3] / np.maximum(image[..., 4:], 0.05)  # the render stands in at the rasters' very edge
    picture[valid] = np.where(rgba[:, 3:] > 1, rgba[:, :3] / np.maximum(rgba[:, 3:], 1), picture[valid])
    return torch.from_numpy(picture)


def _variants(fusion: FusionSettings, ablation: bool) -> Iterator[tuple[str, bool, FusionSettings | None]]:
    """Each row's name, whether its Gaussians are 3D, and how they are fused."""
    if not ablation:
        yield "map", False, fusion
        return
    yield "dense", False, None
    yield from ((f"{metres:.2f} m", False, replace(fusion, resolution=metres)) for metres in (0.02, 0.05, 0.1, 0.2))
    yield "no junction", False, replace(fusion, junction_protection=False)
    yield "no class, no junction", False, replace(fusion, junction_protection=False, category_grouping=False)
    yield "3D", True, fusion


def _surface(cache: DenseCache, fusion: FusionSettings | None, weighted_vote: bool, runtime: Runtime) -> Surface:
    if fusion is not None:
        return fuse_surface(cache, fusion, runtime, weighted_vote=weighted_vote)
    if len(cache) > _MAX_DENSE:
        raise RoadError(
            f"The ablation holds {len(cache):,} dense Gaussians, over its limit of {_MAX_DENSE:,}. Use --frames."
        )
    return dense_surface(cache, runtime)


def evaluate(
    log: Log,
    prediction: PredictionSettings,
    fusion: FusionSettings,
    out: Path,
    runtime: Runtime,
    ablation: bool = False,
) -> dict[str, Figures]:
    """Figures for each variant, with every fifth frame withheld. Photos beside renders are written into `out`."""
    log = select_frames(log, prediction)
    if len(log.frames) < 4:
        raise RoadError(f"{log.root}: evaluation needs at least 4 frames, and {log.scene} has {len(log.frames)}.")
    refuse_nonsense(log, prediction)
    results, started = {}, time.perf_counter()
    withheld = frozenset(range(3, len(log.frames), 5))
    drive = open_drive(log, prediction, choose_models(log, prediction, runtime), runtime, withheld)
    solution = solve_drive(drive)
    with runtime.cache.scratch() as own, runtime.cache.scratch() as solid:
        cache = predict_gaussians(solution, own.path).dense
        predict_s, judge = time.perf_counter() - started, _Judge(solution)
        for name, is_3d, settings in runtime.track("Scoring", list(_variants(fusion, ablation))):
            if is_3d:
                in_3d = replace(drive, settings=replace(prediction, gaussians="3d"))
                cache = predict_gaussians(replace(solution, drive=in_3d), solid.path).dense
            started = time.perf_counter()
            surface = _surface(cache, settings, prediction.uses("vote"), runtime)
            total_s = predict_s + time.perf_counter() - started
            size_mb = megabytes(surface) if settings else len(cache) * COMPACT.itemsize / 1e6
            figures = judge(
                surface, settings is not None, out / f"eval-{name.replace(', ', '-').replace(' ', '-')}.png"
            )
            results[name] = figures | {"gaussians": surface.size, "storage_mb": size_mb, "time_s": total_s}
    return results
