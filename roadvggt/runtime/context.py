"""The runtime: all that a stage needs from the machine and has to say to the user, in one object that is passed in."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import torch

from roadvggt.runtime.cache import Cache
from roadvggt.runtime.device import best_device
from roadvggt.runtime.memo import LoadedNetworks
from roadvggt.runtime.progress import Progress, Report, silent
from roadvggt.runtime.spill import SpillBudget, SpillStore
from roadvggt.runtime.threads import Item, Result, Threads


@dataclass(frozen=True, kw_only=True, eq=False)
class Runtime:
    """The machine's resources, which jobs share, with one job's progress and report."""

    device: torch.device = field(default_factory=best_device)
    threads: Threads = field(default_factory=lambda: Threads(torch.get_num_threads()))
    cache: Cache = field(default_factory=Cache.from_environment)
    spill_budget: SpillBudget = field(default_factory=SpillBudget)
    networks: LoadedNetworks = field(default_factory=LoadedNetworks)
    progress: Progress = silent
    report: Report = field(default_factory=Report)

    def for_job(self, progress: Progress = silent) -> "Runtime":
        """The same resources, for a job with its own progress and an empty report."""
        return replace(self, progress=progress, report=Report())

    def spill_store(self) -> SpillStore:
        """A new store for arrays whose total grows with a drive's length."""
        return SpillStore(self.spill_budget, self.cache)

    def map(self, stage: str, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Map over all cores, as the progress of a stage."""
        return self.threads.map(work, items, partial(self.progress, stage))

    def track(self, stage: str, items: Sequence[Item]) -> Iterator[Item]:
        """Go through items on this thread, as the progress of a stage."""
        for done, item in enumerate(items):
            self.progress(stage, done, len(items))
            yield item
        self.progress(stage, len(items), len(items))


@cache
def _process_runtime() -> Runtime:
    return Runtime()


def default_runtime(progress: Progress = silent) -> Runtime:
    """The runtime of a command, or of a public call that is given none. Only such entry points may ask for it.

    All of them share one spill budget and one set of loaded networks. The cache is where the environment says now.
    """
    return replace(_process_runtime().for_job(progress), cache=Cache.from_environment())
