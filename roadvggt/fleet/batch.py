"""Batches: reconstructing many scenes on Ray, one job and one map folder for each."""

import hashlib
import logging
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from roadvggt.core.errors import RoadError
from roadvggt.core.settings import FusionSettings, PredictionSettings
from roadvggt.logs import list_scenes, open_log
from roadvggt.logs.log import Log
from roadvggt.maps.destination import check_destination
from roadvggt.maps.files import MAP_FILES
from roadvggt.maps.manifest import read_manifest
from roadvggt.pipeline.identify import identify_drive
from roadvggt.pipeline.models import choose_models
from roadvggt.pipeline.reconstruction import fingerprint_inputs, predict, select_frames
from roadvggt.runtime.atomic import write_bytes_atomically
from roadvggt.runtime.context import Runtime, default_runtime
from roadvggt.runtime.patches import ray_without_api_server
from roadvggt.runtime.progress import Progress, silent

SUMMARY = "roadvggt-batch.json"
"""The file in a batch's folder that lists each `Outcome`."""

_MAX_NAME_LENGTH = 100
"""Of a folder, before its hash. It is well within what file systems allow."""
_HASH_LENGTH = 8
_OBJECT_STORE_BYTES = 100 << 20
"""Only jobs and outcomes pass through Ray, which by default would set aside a large share of the memory."""

Status = Literal["done", "already done", "failed"]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How one scene ended. A log whose scenes could not be listed has one with no scene and no folder."""

    log: str
    scene: str
    folder: str
    status: Status
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class Job:
    """One scene to reconstruct into a folder. It is sent to a worker, so it holds only paths and settings."""

    log: Path
    scene: str
    folder: Path
    prediction: PredictionSettings
    fusion: FusionSettings
    sweeps: bool
    overwrite: bool

    def outcome(self, status: Status, message: str = "") -> Outcome:
        return Outcome(log=str(self.log), scene=self.scene, folder=str(self.folder), status=status, message=message)

    def run(self) -> Outcome:
        """A worker's entry point. Its networks stay loaded from one job to the next."""
        runtime = default_runtime()
        started = time.perf_counter()
        try:
            log = open_log(self.log, self.scene, sweeps=self.sweeps, cache=runtime.cache)
            if self._is_done(log, runtime):
                return self.outcome("already done", read_manifest(self.folder).agreement.describe())
            check_destination(self.folder, identify_drive(log), self.overwrite)
            with runtime.cache.scratch() as dense:  # a data set's dense Gaussians would fill any disk
                road = predict(log, self.prediction, runtime, into=dense.path).fuse(self.fusion)
            road.save(self.folder, overwrite=self.overwrite)
        except RoadError as error:
            return self.outcome("failed", str(error))
        elapsed_s = time.perf_counter() - started
        return self.outcome(
            "done", f"{road.surface.size:,} Gaussians in {elapsed_s:.0f} s. {road.agreement.describe()}"
        )

    def _is_done(self, log: Log, runtime: Runtime) -> bool:
        """Whether the folder has a whole map, made with these settings from the log as it is now."""
        if not all((self.folder / name).exists() for name in MAP_FILES):
            return False
        manifest = read_manifest(self.folder)
        used = select_frames(log, self.prediction)
        models = choose_models(used, self.prediction, runtime)
        inputs = fingerprint_inputs(used, self.prediction, models)
        return manifest.source.inputs == inputs and manifest.settings.fusion == self.fusion


class _Scene(NamedTuple):
    log: Path
    name: str


def run_batch(
    logs: list[Path],
    out: Path,
    prediction: PredictionSettings,
    fusion: FusionSettings,
    *,
    sweeps: bool = False,
    overwrite: bool = False,
    address: str | None = None,
    cores: int = 2,
    progress: Progress = silent,
) -> list[Outcome]:
    """Make one map folder in `out` for each scene of each log.

    Each job takes `cores` cores, and a GPU where there are any.
    """
    out = out.absolute()
    scenes, outcomes = _find_scenes(logs)
    jobs = [
        Job(
            log=scene.log,
            scene=scene.name,
            folder=out / folder_name,
            prediction=prediction,
            fusion=fusion,
            sweeps=sweeps,
            overwrite=overwrite,
        )
        for scene, folder_name in zip(scenes, _folder_names(scenes), strict=True)
    ]
    out.mkdir(parents=True, exist_ok=True)
    total = len(jobs) + len(outcomes)

    def report() -> None:
        write_bytes_atomically(out / SUMMARY, msgspec.json.format(msgspec.json.encode(outcomes)))
        progress("Reconstructing scenes", len(outcomes), total)

    report()
    if jobs:
        with cluster(address) as ray:
            for outcome in _run_on_ray(ray, jobs, cores):
                outcomes.append(outcome)
                report()
    return outcomes


def _find_scenes(logs: list[Path]) -> tuple[list[_Scene], list[Outcome]]:
    """The scenes of all the logs, and a failure for each log that cannot be listed. A log counts only once."""
    scenes = []
    failures = []
    for log in dict.fromkeys(path.absolute() for path in logs):
        try:
            scenes += [_Scene(log, name) for name in list_scenes(log)]
        except RoadError as error:
            failures.append(Outcome(log=str(log), scene="", folder="", status="failed", message=str(error)))
    return scenes, failures


def _folder_names(scenes: list[_Scene]) -> list[str]:
    """Scene names come from logs, so they are made safe, and told apart where two logs share one."""
    names = [_safe_name(scene.name) for scene in scenes]
    counts = Counter(name.lower() for name in names)  # some file systems ignore case
    return [
        name if counts[name.lower()] == 1 else f"{name}-{_short_hash(scene)}"
        for name, scene in zip(names, scenes, strict=True)
    ]


def _safe_name(name: str) -> str:
    plain = re.sub(r"[^\w.-]+", "-", name).strip(".-")
    return plain[:_MAX_NAME_LENGTH] or "scene"


def _short_hash(scene: _Scene) -> str:
    """It names folders that users keep, so it is the same in every release."""
    text = repr((str(scene.log), scene.name))
    return hashlib.sha256(text.encode()).hexdigest()[:_HASH_LENGTH]


@contextmanager
def cluster(address: str | None) -> Iterator[Any]:
    """Ray, connected to a cluster or started on this machine's loopback, with usage reporting off."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, this keeps Ray on loopback
    try:
        import ray
    except ImportError as error:
        raise RoadError('A batch needs Ray. In the clone, run: pip install -e ".[fleet]"') from error
    local_options: dict[str, Any] = {"include_dashboard": False, "object_store_memory": _OBJECT_STORE_BYTES}
    options = {} if address else local_options
    try:
        with ray_without_api_server():
            ray.init(address or "local", log_to_driver=False, logging_level=logging.ERROR, **options)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise RoadError(f"Ray could not be reached at {address or 'this machine'} ({error}).") from error
    try:
        yield ray
    finally:
        ray.shutdown()


def _run_on_ray(ray: Any, jobs: list[Job], cores: int) -> Iterator[Outcome]:
    """Each job's outcome, as it ends."""
    resources = ray.cluster_resources()
    cluster_cores = int(resources.get("CPU", cores))
    task = ray.remote(
        num_cpus=max(1, min(cores, cluster_cores)),  # a job that asks for more than there are would wait for ever
        num_gpus=int("GPU" in resources),
        max_retries=0,  # a scene that kills its worker would do so again
        max_calls=0,  # keeps a worker, and so its networks, even after a job on a GPU
    )(_run)
    running = {task.remote(job): job for job in jobs}
    while running:
        (ended,), _ = ray.wait(list(running))
        job = running.pop(ended)
        try:
            outcome = ray.get(ended)
        except ray.exceptions.RayError as error:
            last_line = str(error).strip().splitlines()[-1]
            outcome = job.outcome("failed", f"Its worker stopped: {last_line}")
        yield outcome


def _run(job: Job) -> Outcome:
    """The task that workers are sent."""
    return job.run()
