"""Training the Gaussian head, as in section 3.5 of the paper: through fusion and rendering, on a frozen backbone."""

import csv
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator

from roadvggt.check import refuse_nonsense
from roadvggt.core.errors import RoadError
from roadvggt.evaluate.image_metrics import Lpips, match_exposure
from roadvggt.evaluate.targets import Target
from roadvggt.fusion.finishing import finish_rows
from roadvggt.fusion.reduction import dense_rows, grouped
from roadvggt.fusion.rule import DECK_GAP_M, Rule
from roadvggt.learn.checkpoint import resume, save_checkpoint
from roadvggt.learn.instances import SourceView, TrainingDrive, write_drive
from roadvggt.learn.jobs import HeadTraining
from roadvggt.logs import list_scenes, open_log
from roadvggt.networks.feature_map import FeatureMap
from roadvggt.networks.hub import save_tensors
from roadvggt.pipeline.drive import open_drive
from roadvggt.pipeline.method import solve_drive
from roadvggt.pipeline.models import choose_models
from roadvggt.pipeline.reconstruction import fingerprint_inputs, select_frames
from roadvggt.predict.head import GaussianHead, apply_head
from roadvggt.render.differentiable import render
from roadvggt.runtime.atomic import write_atomically
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.destinations import new_folder
from roadvggt.runtime.fingerprint import all_but, code_version, fingerprint

_RESOLUTION_M = 0.05
_MIN_ALPHA = 0.7
_CHECKPOINT_STEPS, _DRAWS = 25, 200
_COLUMNS = ("step", "l1", "lpips", "l1_of_prior", "learning_rate")


def _prepared(job: HeadTraining, accelerator: Accelerator, runtime: Runtime) -> dict[str, Path]:
    """A folder for each drive, by the fingerprint of its inputs. Each process prepares its share of them."""
    scenes = [(path, scene) for path in job.log for scene in list_scenes(path) if scene not in job.hold_out]
    if not scenes:
        raise RoadError("No scene is left to train on.")
    settings = replace(job.prediction, head=False, head_weights=None)
    folders = {}
    for i, (path, scene) in enumerate(scenes):
        log = select_frames(open_log(path, scene, cache=runtime.cache), settings)
        models = choose_models(log, settings, runtime)
        inputs = fingerprint_inputs(log, settings, models)
        folder = folders[inputs] = job.out / "drives" / fingerprint(inputs, code_version())
        if i % accelerator.num_processes == accelerator.process_index and not folder.exists():
            refuse_nonsense(log, settings)
            with new_folder(folder) as draft:
                write_drive(solve_drive(open_drive(log, settings, models, runtime), keep_features=True), draft)
    accelerator.wait_for_everyone()
    return folders


def _rendered(
    target: Target, sources: list[SourceView], found: list[FeatureMap] | None, runtime: Runtime
) -> torch.Tensor:
    """With the head's outputs, or without them the bare prior."""
    parts = []
    for i, source in enumerate(sources):
        prior = {name: tensor.to(runtime.device) for name, tensor in source.prior.items()}
        values, logits = prior["values"], prior["logits"]
        if found:
            values, logits = apply_head(values, logits, prior["detail"], found[i].at(prior["places"]))
        parts.append((values, logits, prior["labels"]))
    values, logits, labels = (torch.cat(column) for column in zip(*parts, strict=True))
    rows = grouped(dense_rows(values, logits, labels, _RESOLUTION_M), Rule(weighted_vote=True, deck_gap_m=DECK_GAP_M))
    return render(finish_rows(rows, _RESOLUTION_M).gaussians(), target.camera, runtime.threads)


def losses(
    head: torch.nn.Module, lpips: Lpips, target: Target, sources: list[SourceView], runtime: Runtime
) -> torch.Tensor:
    """L1, LPIPS, and the bare prior's L1. The prior decides which pixels count, or the head would learn to hide."""
    image = _rendered(target, sources, head([source.features for source in sources]), runtime)
    if (bare := target.compared(_rendered(target, sources, None, runtime))) is None:
        return 0 * image.sum().expand(3)  # every process must take each step
    prior, photo, valid = bare
    picture = match_exposure(image[..., :3] / image[..., 4:].clamp_min(_MIN_ALPHA), photo, valid)
    gaps = (_MIN_ALPHA - image[..., 4][valid]).relu().mean()
    return torch.stack(
        [
            (picture - photo)[valid].abs().mean() + gaps,
            lpips(picture, photo, valid),
            (prior - photo)[valid].abs().mean(),
        ]
    )


def _instance(
    job: HeadTraining, drives: list[TrainingDrive], rng: np.random.Generator
) -> tuple[Target, list[SourceView]]:
    for _ in range(_DRAWS):
        if instance := drives[rng.integers(len(drives))].draw(job.views, job.crop, rng):
            return instance
    raise RoadError("These logs have no two frames that see the same road.")


def train_head(job: HeadTraining, runtime: Runtime) -> Path:
    """Returns the file of trained weights. Under `accelerate launch`, each process takes one instance a step."""
    accelerator = Accelerator()
    folders = _prepared(job, accelerator, runtime)
    runtime = replace(runtime, device=accelerator.device)
    drives = list(map(TrainingDrive, folders.values()))
    steps = math.ceil(job.epochs * job.instances / accelerator.num_processes)
    if len({drive.channels for drive in drives}) > 1:
        raise RoadError("These logs would use different backbones. Choose one with --backbone.")
    torch.manual_seed(0)
    head = GaussianHead(drives[0].channels).to(accelerator.device)
    optimiser = torch.optim.AdamW(head.parameters(), job.learning_rate, weight_decay=job.weight_decay)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: job.rate(step, steps))
    recipe = fingerprint(list(folders), steps, all_but(job, "log", "out"))  # not our code: an upgrade resumes
    parts, checkpoint = (
        {"head": head, "optimiser": optimiser, "schedule": schedule},
        job.out / f"checkpoint-{recipe}.pt",
    )
    resume(parts, checkpoint)
    shared, lpips = accelerator.prepare(head), Lpips().to(accelerator.device)

    curve, weights = checkpoint.with_name(f"curve-{recipe}.csv"), job.out / "head.safetensors"
    rows: list[list[str] | tuple[object, ...]] = [_COLUMNS]
    if schedule.last_epoch and curve.exists():
        rows[:] = list(csv.reader(curve.read_text().splitlines()))[: 1 + schedule.last_epoch]
    for step in range(schedule.last_epoch, steps):
        target, sources = _instance(job, drives, np.random.default_rng([step, accelerator.process_index]))
        terms = losses(shared, lpips, target, sources, runtime)
        optimiser.zero_grad()
        accelerator.backward(terms[0] + job.lpips_weight * min(1, step / max(job.warmup_steps, 1)) * terms[1])
        if torch.nn.utils.clip_grad_norm_(head.parameters(), 1).isfinite():  # a splat exactly edge-on has no gradient
            optimiser.step()
        rows.append(
            (
                step + 1,
                *accelerator.reduce(terms.detach(), "mean").tolist(),
                *schedule.get_last_lr(),
            )
        )
        schedule.step()
        if accelerator.is_main_process and ((step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps):
            with write_atomically(curve) as draft, draft.open("w", newline="") as file:
                csv.writer(file).writerows(rows)
            save_checkpoint(parts, checkpoint)
            save_tensors(head, weights)
        runtime.progress("Training", step + 1, steps)
    if accelerator.is_main_process:
        save_tensors(head, weights)
    accelerator.end_training()
    return weights
