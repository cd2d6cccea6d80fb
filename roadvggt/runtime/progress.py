"""What a job says of itself: its progress as it runs, and its findings and timings at the end."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from roadvggt.core.findings import Finding

Progress = Callable[[str, int, int], None]
"""Called from any thread with a stage's name, the steps done and the steps in all. `CancelledError` stops the job."""


def silent(stage: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""


class Report:
    """The findings and timings of one job. Any stage may add to it, from any thread."""

    def __init__(self) -> None:
        self._findings: dict[Finding, None] = {}
        self.timings: dict[str, float] = {}
        """Seconds, by stage."""

    @property
    def findings(self) -> list[Finding]:
        """In the order of their first mention."""
        return list(self._findings)

    def warn(self, finding: Finding) -> None:
        """Tell the user of something that did not stop the job. Saying it again changes nothing."""
        self._findings[finding] = None

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Add the block's seconds to a stage's."""
        started = time.perf_counter()
        yield
        seconds = self.timings.get(stage, 0) + time.perf_counter() - started
        self.timings[stage] = round(seconds, 3)
