"""Mapping work over the CPU's cores. It pays where the work releases the GIL, as our kernels, NumPy and OpenCV do."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import local
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_JOBS_AHEAD_PER_THREAD = 4
_PER_THREAD_OPENMP = ["libgomp", "libomp", "libiomp"]
"""The OpenMP libraries whose limit holds for the calling thread alone. Microsoft's holds for the process."""


class Threads:
    """A number of cores to map work over.

    Each map has a pool of its own, so a render never queues behind a fusion. Pools do not nest: a map that is asked for
    inside another runs on the thread that asked, since the other cores are taken.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self._this_thread = local()
        self._openmp = ThreadpoolController().select(prefix=_PER_THREAD_OPENMP)

    def stream(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        """The results in order. It runs only a little ahead of its reader, and stops soon when the reader does."""
        if getattr(self._this_thread, "is_in_pool", False):
            yield from map(work, items)
            return
        pool = ThreadPoolExecutor(self.count, initializer=self._enter_pool)
        running = deque[Future[Result]]()
        try:
            for item in items:
                running.append(pool.submit(work, item))
                if len(running) > _JOBS_AHEAD_PER_THREAD * self.count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def map(
        self,
        work: Callable[[Item], Result],
        items: Iterable[Item],
        tick: Callable[[int, int], None] = lambda done, total: None,
    ) -> list[Result]:
        """All the results in order. `tick` is told how many are done, and may raise to stop the work."""
        jobs = list(items)
        results = []
        for result in self.stream(work, jobs):
            results.append(result)
            tick(len(results), len(jobs))
        return results

    def _enter_pool(self) -> None:
        """Each thread of a pool has one core, so torch must not start a team of its own in it."""
        self._this_thread.is_in_pool = True
        torch.get_num_threads()  # a thread's first call into torch resets its limit, so that must come first
        self._openmp.limit(limits=1)  # torch.set_num_threads would also change every thread that starts later
