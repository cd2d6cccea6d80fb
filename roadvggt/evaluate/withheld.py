"""Scoring a reconstruction on frames that it was not made from, and the paper's ablation."""

import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from roadvggt.check import refuse_nonsense
from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import write_picture
from roadvggt.core.settings import FusionSettings, PredictionSettings
from roadvggt.evaluate.scorer import PhotoFigures, WithheldScorer
from roadvggt.evaluate.trials import BYTES_PER_MB, megabytes
from roadvggt.fusion.dense import COMPACT, DenseCache
from roadvggt.fusion.finishing import dense_surface, fuse_surface
from roadvggt.fusion.surface import Surface
from roadvggt.logs.log import Log
from roadvggt.maps.rasters import Rasters
from roadvggt.pipeline.drive import Drive, open_drive
from roadvggt.pipeline.gaussians import predict_gaussians
from roadvggt.pipeline.method import solve_drive
from roadvggt.pipeline.models import choose_models
from roadvggt.pipeline.reconstruction import select_frames
from roadvggt.pipeline.solution import Solution
from roadvggt.runtime.atomic import write_atomically
from roadvggt.runtime.context import Runtime

_WITHHOLD_EVERY = 5
_FIRST_WITHHELD = 3
"""The frames before it have seen the road that it sees."""
_ABLATION_RESOLUTIONS_M = (0.02, 0.05, 0.1, 0.2)
"""As in the paper's Table 2."""
_MAX_DENSE_GAUSSIANS = 40_000_000
"""The `dense` variant holds all of them in memory at once."""


@dataclass(frozen=True, kw_only=True)
class Figures(PhotoFigures):
    """All figures of one variant. Their names and order are those of `eval.json`."""

    miou: float | None
    z_rmse_cm: float | None
    gaussians: int
    storage_mb: float
    time_s: float


@dataclass(frozen=True)
class _Variant:
    """One row of the table."""

    name: str
    fusion: FusionSettings | None
    """None leaves the Gaussians dense."""
    is_3d: bool = False
    """Whether its Gaussians are predicted again, with a thickness."""

    @property
    def sheet_name(self) -> str:
        return f"eval-{self.name.replace(', ', '-').replace(' ', '-')}.png"


def _ablation_variants(fusion: FusionSettings) -> list[_Variant]:
    return [
        _Variant("dense", None),
        *(_Variant(f"{metres:.2f} m", replace(fusion, resolution=metres)) for metres in _ABLATION_RESOLUTIONS_M),
        _Variant("no junction", replace(fusion, junction_protection=False)),
        _Variant("no class, no junction", replace(fusion, junction_protection=False, category_grouping=False)),
        _Variant("3D", fusion, is_3d=True),
    ]


def _predict_in_3d(solution: Solution, folder: Path) -> DenseCache:
    drive = replace(solution.drive, settings=replace(solution.drive.settings, gaussians="3d"))
    return predict_gaussians(replace(solution, drive=drive), folder).dense


def _make_surface(variant: _Variant, dense: DenseCache, drive: Drive) -> Surface:
    if variant.fusion is not None:
        return fuse_surface(dense, variant.fusion, drive.runtime, weighted_vote=drive.settings.uses("vote"))
    if len(dense) > _MAX_DENSE_GAUSSIANS:
        raise RoadError(
            f"The ablation holds {len(dense):,} dense Gaussians, over its limit of {_MAX_DENSE_GAUSSIANS:,}. "
            "Use --frames."
        )
    return dense_surface(dense, drive.runtime)


def _score_variant(
    variant: _Variant, dense: DenseCache, *, drive: Drive, scorer: WithheldScorer, predict_s: float, out: Path
) -> Figures:
    started = time.perf_counter()
    surface = _make_surface(variant, dense, drive)
    fuse_s = time.perf_counter() - started

    is_fused = variant.fusion is not None
    rasters = Rasters(surface, "upper")
    photos = scorer.score_photos(surface, rasters, is_fused)
    with write_atomically(out / variant.sheet_name) as draft:
        write_picture(draft, photos.sheet)
    return Figures(
        **asdict(photos.figures),
        miou=scorer.mean_iou(rasters),
        z_rmse_cm=scorer.height_rmse_cm(rasters),
        gaussians=surface.size,
        storage_mb=megabytes(surface) if is_fused else len(dense) * COMPACT.itemsize / BYTES_PER_MB,
        time_s=predict_s + fuse_s,
    )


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
    withheld = frozenset(range(_FIRST_WITHHELD, len(log.frames), _WITHHOLD_EVERY))
    if not withheld:
        raise RoadError(
            f"{log.root}: evaluation needs at least {_FIRST_WITHHELD + 1} frames, "
            f"and {log.scene} has {len(log.frames)}."
        )
    refuse_nonsense(log, prediction)
    variants = _ablation_variants(fusion) if ablation else [_Variant("map", fusion)]

    started = time.perf_counter()
    drive = open_drive(log, prediction, choose_models(log, prediction, runtime), runtime, withheld)
    solution = solve_drive(drive)
    with runtime.cache.scratch() as scratch, runtime.cache.scratch() as scratch_3d:
        predicted = predict_gaussians(solution, scratch.path).dense
        predict_s = time.perf_counter() - started

        scorer = WithheldScorer(solution, withheld)
        results = {}
        for variant in runtime.track("Scoring", variants):
            dense = _predict_in_3d(solution, scratch_3d.path) if variant.is_3d else predicted
            results[variant.name] = _score_variant(
                variant, dense, drive=drive, scorer=scorer, predict_s=predict_s, out=out
            )
    return results
