"""Reconstructing many scenes on Ray."""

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
from typing import Any, Literal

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


@dataclass(frozen=True)
class Outcome:
    log: str
    scene: str
    folder: str
    status: Literal["done", "already done", "failed"]
    message: str = ""


@dataclass(frozen=True)
class Job:
    log: Path
    scene: str
    folder: Path
    prediction: PredictionSettings
    fusion: FusionSettings
    sweeps: bool
    overwrite: bool

    def outcome(self, status: Literal["done", "already done", "failed"], message: str = "") -> Outcome:
        return Outcome(str(self.log), self.scene, str(self.folder), status, message)

    def run(self) -> Outcome:
        """Runs in a worker, whose networks stay loaded from one job to the next."""
        runtime = default_runtime()
        started = time.perf_counter()
        try:
            log = open_log(self.log, self.scene, sweeps=self.sweeps, cache=runtime.cache)
            if self._is_done(log, runtime):
                return self.outcome("already done")
            check_destination(self.folder, identify_drive(log), self.overwrite)
            with runtime.cache.scratch() as dense:  # a data set's dense Gaussians would fill any disk
                road = predict(log, self.prediction, runtime, into=dense.path).fuse(self.fusion)
            road.save(self.folder, overwrite=self.overwrite)
        except RoadError as error:
            return self.outcome("failed", str(error))
        return self.outcome("done", f"{road.surface.size:,} Gaussians in {time.perf_counter() - started:.0f} s")

    def _is_done(self, log: Log, runtime: Runtime) -> bool:
        """Whether the folder has a whole map, made with these settings from the log as it is now."""
        if not all((self.folder / name).exists() for name in MAP_FILES):
            return False
        made = read_manifest(self.folder)
        used = select_frames(log, self.prediction)
        inputs = fingerprint_inputs(used, self.prediction, choose_models(used, self.prediction, runtime))
        return made.source.inputs == inputs and made.settings.fusion == self.fusion


def _folders(scenes: list[tuple[Path, str]]) -> list[str]:
    """Scene names come from logs, so they are made safe, and told apart where two logs share one."""
    names = [re.sub(r"[^\w.-]+", "-", scene).strip(".-")[:100] or "scene" for _, scene in scenes]
    counts = Counter(name.lower() for name in names)
    return [
        name if counts[name.lower()] == 1 else f"{name}-{_short_hash(log, scene)}"
        for name, (log, scene) in zip(names, scenes, strict=True)
    ]


def _short_hash(log: Path, scene: str) -> str:
    """It names folders that users keep, so it is the same in every release."""
    return hashlib.sha256(repr((str(log), scene)).encode()).hexdigest()[:8]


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
    options: dict[str, Any] = {} if address else {"include_dashboard": False, "object_store_memory": 100 << 20}
    try:
        with ray_without_api_server():
            ray.init(address or "local", log_to_driver=False, logging_level=logging.ERROR, **options)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise RoadError(f"Ray could not be reached at {address or 'this machine'} ({error}).") from error
    try:
        yield ray
    finally:
        ray.shutdown()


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
    """One map folder in `out` for each scene of each log.

    Each job takes `cores` cores, and a GPU where there are any.
    """
    out, scenes, outcomes = out.absolute(), [], []
    for log in dict.fromkeys(path.absolute() for path in logs):
        try:
            scenes += [(log, scene) for scene in list_scenes(log)]
        except RoadError as error:
            outcomes.append(Outcome(str(log), "", "", "failed", str(error)))
    jobs = [
        Job(*scene, out / name, prediction, fusion, sweeps, overwrite)
        for scene, name in zip(scenes, _folders(scenes), strict=True)
    ]
    out.mkdir(parents=True, exist_ok=True)
    total = len(jobs) + len(outcomes)

    def report() -> None:
        write_bytes_atomically(out / SUMMARY, msgspec.json.format(msgspec.json.encode(outcomes)))
        progress("Reconstructing scenes", len(outcomes), total)

    report()
    if jobs:
        with cluster(address) as ray:
            have = ray.cluster_resources()
            needs = {"num_cpus": max(1, min(cores, int(have.get("CPU", cores)))), "num_gpus": int("GPU" in have)}
            task = ray.remote(max_retries=0, max_calls=0, **needs)(_run)
            running = {task.remote(job): job for job in jobs}
            while running:
                (ended,), _ = ray.wait(list(running))
                job = running.pop(ended)
                try:
                    outcomes.append(ray.get(ended))
                except ray.exceptions.RayError as error:
                    outcomes.append(job.outcome("failed", f"Its worker stopped: {str(error).strip().splitlines()[-1]}"))
                report()
    return outcomes


def _run(job: Job) -> Outcome:
    return job.run()
