"""Where work runs: the torch device, the networks' number type, and the CPU threads."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from threading import Lock
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = torch.get_num_threads()
CPU = torch.device("cpu")
_AHEAD = 4


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def network_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it, which halves a network's time. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def _one_torch_thread() -> None:
    torch.get_num_threads()  # a thread's first call resets its number, so it must come first
    torch.set_num_threads(1)


def as_done(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int = THREADS
) -> Generator[Result, None, None]:
    """Map over all cores, in order. It pays when the work releases the GIL, as our kernels, NumPy and OpenCV do.

    It runs only a little ahead of its reader, so results do not pile up, and it stops soon when the reader does.
    """
    # Each of our threads has a core, so torch must not start a team of its own in each.
    before, pool = torch.get_num_threads(), ThreadPoolExecutor(threads, initializer=_one_torch_thread)
    running = deque[Future[Result]]()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > _AHEAD * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)  # torch gives the last number set to every thread that starts later


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], tick: Callable[[int, int], None] = lambda done, total: None
) -> list[Result]:
    """`tick` is told how many are done, and may raise to stop the work."""
    jobs, results = list(items), []
    for result in as_done(work, jobs):
        results.append(result)
        tick(len(results), len(jobs))
    return results


def shared_cache(make: Callable[[Item], Result], size: int | None) -> Callable[[Item], Result]:
    """An LRU cache for threads: one that asks for what another is making waits for it, and others go on."""
    cached, locks = lru_cache(size)(make), defaultdict[Item, Lock](Lock)

    def get(key: Item) -> Result:
        with locks[key]:
            return cached(key)

    return get
