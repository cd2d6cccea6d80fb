"""Training the Gaussian head, as in section 3.5 of the paper: through fusion and rendering, on a frozen backbone."""

import csv
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator

from roadvggt.check import refuse_nonsense
from roadvggt.core.errors import RoadError
from roadvggt.evaluate.image_metrics import Lpips
from roadvggt.learn.checkpoint import TrainingState
from roadvggt.learn.head_loss import Losses, compute_losses
from roadvggt.learn.instances import Instance, TrainingDrive, write_drive
from roadvggt.learn.jobs import HeadTraining
from roadvggt.logs import list_scenes, open_log
from roadvggt.networks.hub import save_tensors
from roadvggt.pipeline.drive import open_drive
from roadvggt.pipeline.method import solve_drive
from roadvggt.pipeline.models import choose_models
from roadvggt.pipeline.reconstruction import fingerprint_inputs, select_frames
from roadvggt.predict.head import GaussianHead
from roadvggt.runtime.atomic import write_atomically
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.destinations import new_folder
from roadvggt.runtime.fingerprint import all_but, code_version, fingerprint

_CHECKPOINT_STEPS = 25
"""A step is slow and a checkpoint is small, so little need be lost to an interruption."""
_MAX_DRAWS = 200
"""After so many windows in a row that no other view sees, the logs are taken to have none."""
_MAX_GRADIENT_NORM = 1


class _Curve:
    """The training curve: a CSV file with each step's losses and learning rate."""

    def __init__(self, path: Path, steps_done: int) -> None:
        """Rows beyond `steps_done` are dropped, as those steps will be taken again."""
        self._path = path
        self._rows: list[Sequence[object]] = [("step", *Losses._fields, "learning_rate")]
        if steps_done and path.exists():
            saved = list(csv.reader(path.read_text().splitlines()))
            self._rows = [*saved[: 1 + steps_done]]

    def add(self, step: int, losses: list[float], learning_rate: float) -> None:
        self._rows.append((step, *losses, learning_rate))

    def save(self) -> None:
        with write_atomically(self._path) as draft, draft.open("w", newline="") as file:
            csv.writer(file).writerows(self._rows)


def train_head(job: HeadTraining, runtime: Runtime) -> Path:
    """Returns the file of trained weights. Under `accelerate launch`, each process takes one instance a step."""
    accelerator = Accelerator()
    folders = _prepare_drives(job, accelerator, runtime)
    drives = [TrainingDrive(folder) for folder in folders.values()]
    runtime = replace(runtime, device=accelerator.device)
    steps = math.ceil(job.epochs * job.instances / accelerator.num_processes)

    recipe = fingerprint(list(folders), steps, all_but(job, "log", "out"))  # not our code: an upgrade resumes
    checkpoint = job.out / f"checkpoint-{recipe}.pt"
    weights = job.out / "head.safetensors"
    state = _initial_state(job, drives, steps, runtime.device)
    state.resume(checkpoint)
    curve = _Curve(job.out / f"curve-{recipe}.csv", state.steps_done)
    distributed_head = accelerator.prepare(state.head)
    lpips = Lpips().to(runtime.device)

    for step in range(state.steps_done, steps):
        # Seeded by the step, so that a resumed run draws what an unbroken one would.
        instance = _draw_instance(job, drives, np.random.default_rng([step, accelerator.process_index]))
        losses = compute_losses(distributed_head, lpips, instance, runtime)
        _descend(losses.l1 + job.lpips_weight_at(step) * losses.lpips, state, accelerator)

        done = step + 1
        mean_losses = accelerator.reduce(torch.stack(losses).detach(), "mean")
        curve.add(done, mean_losses.tolist(), learning_rate=float(state.schedule.get_last_lr()[0]))
        state.schedule.step()
        if accelerator.is_main_process and (done % _CHECKPOINT_STEPS == 0 or done == steps):
            curve.save()
            state.save(checkpoint)
            save_tensors(state.head, weights)
        runtime.progress("Training", done, steps)

    if accelerator.is_main_process:
        save_tensors(state.head, weights)  # also where the checkpoint had no steps left to take
    accelerator.end_training()
    return weights


def _prepare_drives(job: HeadTraining, accelerator: Accelerator, runtime: Runtime) -> dict[str, Path]:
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
        folder = job.out / "drives" / fingerprint(inputs, code_version())
        folders[inputs] = folder
        is_ours = i % accelerator.num_processes == accelerator.process_index
        if is_ours and not folder.exists():
            refuse_nonsense(log, settings)
            with new_folder(folder) as draft:
                drive = open_drive(log, settings, models, runtime)
                write_drive(solve_drive(drive, keep_features=True), draft)
    accelerator.wait_for_everyone()
    return folders


def _initial_state(job: HeadTraining, drives: list[TrainingDrive], steps: int, device: torch.device) -> TrainingState:
    if len({drive.feature_channels for drive in drives}) > 1:
        raise RoadError("These logs would use different backbones. Choose one with --backbone.")
    torch.manual_seed(0)
    head = GaussianHead(drives[0].feature_channels).to(device)
    optimiser = torch.optim.AdamW(head.parameters(), job.learning_rate, weight_decay=job.weight_decay)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: job.learning_rate_share(step, steps))
    return TrainingState(head, optimiser, schedule)


def _draw_instance(job: HeadTraining, drives: list[TrainingDrive], rng: np.random.Generator) -> Instance:
    for _ in range(_MAX_DRAWS):
        drive = drives[rng.integers(len(drives))]
        if instance := drive.draw(job.views, job.crop, rng):
            return instance
    raise RoadError("These logs have no two frames that see the same road.")


def _descend(loss: torch.Tensor, state: TrainingState, accelerator: Accelerator) -> None:
    """Take one optimiser step on a scalar loss, unless its gradient is not finite."""
    state.optimiser.zero_grad()
    accelerator.backward(loss)
    gradient_norm = torch.nn.utils.clip_grad_norm_(state.head.parameters(), _MAX_GRADIENT_NORM)
    if gradient_norm.isfinite():  # a splat exactly edge-on has no gradient
        state.optimiser.step()
