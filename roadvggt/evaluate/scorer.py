"""The figures of one surface against the photos, labels and LiDAR of the frames that were withheld from it."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from roadvggt.core.camera import Camera
from roadvggt.core.classes import GROUND, NAMES
from roadvggt.core.errors import RoadError
from roadvggt.core.poses import transform
from roadvggt.evaluate.image_metrics import Lpips, match_exposure, psnr, ssim
from roadvggt.evaluate.targets import REACH_M, Comparison, Rendering, Target
from roadvggt.fusion.surface import Surface
from roadvggt.geometry.sampling import sample_ground
from roadvggt.maps.rasters import Rasters
from roadvggt.pipeline.solution import Solution
from roadvggt.render.backend import Rasterizer, surface_points
from roadvggt.render.detail import Pyramid

_MAX_VIEWS = 12
"""It bounds the time that rendering and LPIPS take on a long drive."""
_LABEL_REACH_M = 12.0
"""Further off, a picture's pixels are too coarse on the ground for its labels to be the reference."""
_LABEL_SAMPLES_PER_M = 30
"""Closer together than the default 5 cm cells."""
_MIN_CLASS_SHARE = 0.002
"""A rarer class is left out of mIoU, where its few samples would weigh as much as the whole road."""
_MAX_HEIGHT_ERROR_M = 2
"""A return that is further from the map is on another deck."""
_CM_PER_M = 100
_STRIP_GAP_PX = 4


@dataclass(frozen=True, kw_only=True)
class PhotoFigures:
    """Means over the withheld photos. `docs/training.md` defines each."""

    render_s: float
    coverage: float | None
    psnr: float
    ssim: float
    lpips: float
    raster_psnr: float


class PhotoScores(NamedTuple):
    """A surface's figures on the withheld photos, and a picture to check them by."""

    figures: PhotoFigures
    sheet: np.ndarray
    """[H,W,3] uint8: each photo beside its render, one under another."""


class _ViewMetrics(NamedTuple):
    psnr: float
    ssim: float
    lpips: float
    raster_psnr: float
    strip: np.ndarray
    """[H,2*W,3] uint8: the photo beside the render."""


class WithheldScorer:
    """Scores any surface made from a solved drive, always on the same withheld views."""

    def __init__(self, solution: Solution, test_frames: frozenset[int]) -> None:
        """`test_frames` are those withheld for scoring. The solution also withholds any that were found wrong."""
        drive = solution.drive
        self._solution = solution
        self._test_frames = test_frames
        self._device = drive.runtime.device
        self._lpips = Lpips().to(self._device)
        self._rasterizer = Rasterizer(drive.runtime)
        self._rasterizer.probe.join()  # so that every view is timed on the same device
        withheld = [number for number, view in enumerate(solution.views.used) if view.frame_index in test_frames]
        # At random, because every n-th view could be the same camera's each time.
        self._numbers = sorted(np.random.default_rng(0).permutation(withheld)[:_MAX_VIEWS].tolist())

    @torch.no_grad()
    def score_photos(self, surface: Surface, rasters: Rasters, is_fused: bool) -> PhotoScores:
        """A fused surface is drawn with levels of detail, as the viewer draws it, and a dense one whole."""
        pyramid = Pyramid(surface)
        dense = None if is_fused else surface.whole().gaussians()
        render_times_s = []
        coverages = []
        views = []
        for number in self._numbers:
            target = Target.below_horizon(self._solution.views.small_photo(number), self._solution.pose(number))
            if target is None:
                continue
            started = time.perf_counter()
            image = self._rasterizer(dense or pyramid.visible(target.camera), target.camera)
            render_times_s.append(time.perf_counter() - started)

            rendering = Rendering.of(image)
            near_ground = target.ground_within_reach(self._camera_height_m(number))
            if near_ground.any():
                coverages.append(float(rendering.covered()[near_ground].double().mean()))
            if comparison := target.compare(rendering):
                draped = _drape_rasters(rasters, target.camera, rendering, comparison.valid)
                views.append(self._measure(comparison, draped))
        if not views:
            raise RoadError("No withheld picture shows road that the other frames saw too.")

        figures = PhotoFigures(
            render_s=_mean(render_times_s),
            coverage=_mean(coverages) if coverages else None,
            psnr=_mean(view.psnr for view in views),
            ssim=_mean(view.ssim for view in views),
            lpips=_mean(view.lpips for view in views),
            raster_psnr=_mean(view.raster_psnr for view in views),
        )
        return PhotoScores(figures, _stack_strips([view.strip for view in views]))

    def mean_iou(self, rasters: Rasters) -> float | None:
        """Of the semantic raster against the withheld pictures' labels. None if they share no ground."""
        solution = self._solution
        rings = {_LABEL_REACH_M: _LABEL_SAMPLES_PER_M}
        confusion = np.zeros((len(NAMES), len(NAMES)))  # by the picture's class, then by the map's
        for number in self._numbers:
            ground = solution.geometry.ground.under(solution.views.used[number].frame_index)
            samples = sample_ground(solution.views.photo(number), solution.pose(number), ground, rings)
            np.add.at(confusion, (samples.labels, rasters.labels.at(samples.points)), 1)
        confusion = confusion[np.ix_(GROUND, GROUND)]

        is_present = confusion.sum(1) > _MIN_CLASS_SHARE * confusion.sum()
        if not is_present.any():
            return None
        intersections = confusion.diagonal()
        unions = confusion.sum(0) + confusion.sum(1) - intersections
        return float(np.mean(intersections[is_present] / unions[is_present]))

    def height_rmse_cm(self, rasters: Rasters) -> float | None:
        """Of the elevation raster against the withheld ground returns, less their median offset. None without any."""
        drive = self._solution.drive
        errors_by_frame = []
        for frame_index in self._test_frames:
            in_ego = drive.lidar.of_frame(frame_index).ground
            is_near = np.linalg.norm(in_ego, axis=1) < REACH_M
            points = transform(self._solution.geometry.frames[frame_index].world_from_ego, in_ego[is_near])
            errors_by_frame.append(rasters.heights.at(points) - points[:, 2])
        errors_m = np.concatenate(errors_by_frame)
        errors_m = errors_m[np.abs(errors_m) < _MAX_HEIGHT_ERROR_M]  # this also drops NaN, where the map has no road
        if not len(errors_m):
            return None
        centred_m = errors_m - np.median(errors_m)
        return float(_CM_PER_M * np.sqrt(np.mean(centred_m**2)))

    def _camera_height_m(self, number: int) -> float:
        frame = self._solution.geometry.frames[self._solution.views.used[number].frame_index]
        return float(self._solution.pose(number)[2, 3] - frame.position[2])

    def _measure(self, comparison: Comparison, draped: torch.Tensor) -> _ViewMetrics:
        """`draped` is the [H,W,3] picture that the rasters give of the same view."""
        clamped = comparison._replace(render=comparison.render.clamp(0, 1))
        render, photo, valid = clamped
        side_by_side = torch.cat([photo, render * valid[..., None]], 1)
        return _ViewMetrics(
            psnr=psnr(render, photo, valid),
            ssim=ssim(render, photo, valid),
            lpips=float(self._lpips(*clamped.to(self._device))),
            raster_psnr=psnr(match_exposure(draped, photo, valid), photo, valid),
            strip=(255 * side_by_side).byte().numpy(),
        )


def _mean(values: Iterable[float]) -> float:
    return float(np.mean(list(values)))


def _drape_rasters(rasters: Rasters, camera: Camera, rendering: Rendering, valid: torch.Tensor) -> torch.Tensor:
    """[H,W,3] the RGB raster on the elevation raster, seen from a camera at the pixels of an [H,W] mask."""
    mask = valid.numpy()
    guesses = surface_points(camera, mask, rendering.depth_times_alpha.numpy(), rendering.alpha.numpy())
    rgba = rasters.rgba.smooth(rasters.hits(camera.eye, guesses))
    alpha = rgba[:, 3:]  # of 255
    raster_colors = rgba[:, :3] / np.maximum(alpha, 1)
    picture = rendering.color().numpy()  # the render stands in at the rasters' very edge
    picture[mask] = np.where(alpha > 1, raster_colors, picture[mask])
    return torch.from_numpy(picture)


def _stack_strips(strips: list[np.ndarray]) -> np.ndarray:
    """[H,W,3] of pictures of any sizes, one under another."""
    widest = max(strip.shape[1] for strip in strips)
    padded = [np.pad(strip, ((0, _STRIP_GAP_PX), (0, widest - strip.shape[1]), (0, 0))) for strip in strips]
    return np.vstack(padded)
