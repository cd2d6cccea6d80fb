"""Scoring a reconstruction on frames that it was not made from, and the paper's ablation."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from roadvggt.calibrate.sampling import sample_ground
from roadvggt.check import refuse_nonsense
from roadvggt.classes import NAMES
from roadvggt.device import best_device
from roadvggt.errors import RoadError
from roadvggt.fusion.dense import COMPACT, DenseCache
from roadvggt.fusion.finishing import dense_surface, fused_surface
from roadvggt.fusion.surface import Surface
from roadvggt.geometry import transform
from roadvggt.learn.likeness import Lpips, exposed, psnr, ssim
from roadvggt.learn.targets import COVERED_ALPHA, REACH_M, Target
from roadvggt.learn.trials import megabytes
from roadvggt.logs.log import Log
from roadvggt.pictures import write_picture
from roadvggt.pipeline import selected
from roadvggt.predict.drive import Drive
from roadvggt.predict.views import Models
from roadvggt.progress import Progress, silent, tracked
from roadvggt.render.backend import Rasterizer
from roadvggt.render.detail import Pyramid
from roadvggt.render.rasters import Rasters
from roadvggt.runtime.atomic import write_atomically
from roadvggt.runtime.cache import scratch
from roadvggt.settings import FusionSettings, PredictionSettings

Figures = dict[str, float | None]
_LABEL_REACH_M = 12.0
_MAX_VIEWS = 12
_MAX_DENSE = 40_000_000


class _Judge:
    def __init__(self, drive: Drive) -> None:
        self._drive, self._lpips, self._rasterizer = drive, Lpips().to(best_device()), Rasterizer()
        self._rasterizer.probe.join()
        numbers = [number for number, (k, _) in enumerate(drive.views.used) if k in drive.withheld]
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
            if (target := Target.of(self._drive.views.small_photo(number), self._drive.pose(number))) is None:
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
            found["lpips"].append(float(self._lpips(*(x.to(best_device()) for x in (render, photo, valid)))))
            found["raster_psnr"].append(
                psnr(exposed(_draped(rasters, target, image, valid.numpy()), photo, valid), photo, valid)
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
        frame = self._drive.frames[self._drive.views.used[number][0]]
        return float(self._drive.pose(number)[2, 3] - frame.position[2])

    def _miou(self, rasters: Rasters) -> float | None:
        drive, size = self._drive, len(NAMES)
        confusion = np.zeros((size, size))
        for number in self._numbers:
            field = drive.ground.under(drive.views.used[number][0])
            samples = sample_ground(drive.views.photo(number), drive.pose(number), field, {_LABEL_REACH_M: 30})
            np.add.at(confusion, (samples.labels, rasters.labels.at(samples.points)), 1)
        confusion = confusion[1:, 1:]
        present = confusion.sum(1) > 0.002 * confusion.sum()
        either = confusion.sum(0) + confusion.sum(1) - confusion.diagonal()
        return float(np.mean(confusion.diagonal()[present] / either[present])) if present.any() else None

    def _z_rmse(self, rasters: Rasters) -> float | None:
        errors = []
        for k in self._drive.withheld:
            ground = self._drive.views.lidar.measured(k).ground
            points = transform(self._drive.frames[k].world_from_ego, ground[np.linalg.norm(ground, axis=1) < REACH_M])
            errors.append(rasters.heights.at(points) - points[:, 2])
        known = np.concatenate(errors)
        known = known[np.abs(known) < 2]  # not NaN, nor another deck
        return float(100 * np.sqrt(np.mean((known - np.median(known)) ** 2))) if len(known) else None


def _draped(rasters: Rasters, target: Target, image: np.ndarray, valid: np.ndarray) -> torch.Tensor:
    """The RGB raster on the elevation raster, seen from the target's camera."""
    guesses = target.camera.unproject(valid, image[..., 3], image[..., 4])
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


def _surface(cache: DenseCache, fusion: FusionSettings | None, weighted_vote: bool) -> Surface:
    if fusion is not None:
        return fused_surface(cache, fusion, best_device(), weighted_vote)
    if len(cache) > _MAX_DENSE:
        raise RoadError(
            f"The ablation holds {len(cache):,} dense Gaussians, over its limit of {_MAX_DENSE:,}. Use --frames."
        )
    return dense_surface(cache)


def evaluate(
    log: Log,
    prediction: PredictionSettings,
    fusion: FusionSettings,
    out: Path,
    ablation: bool = False,
    progress: Progress = silent,
) -> dict[str, Figures]:
    """Figures for each variant, with every fifth frame withheld. Photos beside renders are written into `out`."""
    log = selected(log, prediction)
    if len(log.frames) < 4:
        raise RoadError(f"{log.root}: evaluation needs at least 4 frames, and {log.scene} has {len(log.frames)}.")
    refuse_nonsense(log, prediction)
    results, started = {}, time.perf_counter()
    drive = Drive(
        log, prediction, Models(prediction, log.frames), progress, withheld=frozenset(range(3, len(log.frames), 5))
    )
    with scratch() as own, scratch() as solid:
        cache = drive.predict(own.path).cache
        predict_s, judge = time.perf_counter() - started, _Judge(drive)
        for name, is_3d, settings in tracked(progress, "Scoring", list(_variants(fusion, ablation))):
            if is_3d:
                drive.settings = replace(prediction, gaussians="3d")
                cache = drive.predict(solid.path).cache
            started = time.perf_counter()
            surface = _surface(cache, settings, prediction.uses("vote"))
            total_s = predict_s + time.perf_counter() - started
            size_mb = megabytes(surface) if settings else len(cache) * COMPACT.itemsize / 1e6
            figures = judge(
                surface, settings is not None, out / f"eval-{name.replace(', ', '-').replace(' ', '-')}.png"
            )
            results[name] = figures | {"gaussians": surface.size, "storage_mb": size_mb, "time_s": total_s}
    return results
