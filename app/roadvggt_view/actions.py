"""What one browser's user presses: run in order, each with the values that it had when pressed."""

import sys
import time
import traceback
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from threading import Lock
from typing import Any, NamedTuple

import viser

from roadvggt.core.errors import RoadError, WriteError
from roadvggt_view.state import describe

Callback = Callable[[viser.GuiEvent], Coroutine[Any, Any, None]]


class _Failure(NamedTuple):
    message: str
    at_s: float
    is_failed_write: bool


def at_once(act: Callable[[], object]) -> Callback:
    """A callback for something quick. It runs before the browser's next message is read, so values are as pressed."""

    async def callback(event: viser.GuiEvent) -> None:
        if event.client is not None:  # and not the server setting the control
            act()

    return callback


class ActionQueue:
    """It outlasts a reload of the page, so what was pressed is still done, and its errors are still shown."""

    def __init__(self) -> None:
        self.show_errors: Callable[[], None] | None = None
        """Redraws the page's errors. Without a page they go to the terminal too."""
        self._thread = ThreadPoolExecutor(1)
        self._last: Future[None] | None = None
        self._failures: dict[str, _Failure] = {}
        self._lock = Lock()

    @property
    def errors(self) -> list[str]:
        return [failure.message for failure in self._failures.values()]

    @property
    def is_busy(self) -> bool:
        return self._last is not None and not self._last.done()

    def submit(self, doing: str, act: Callable[[], object], *, by_user: bool = True) -> None:
        with self._lock, suppress(RuntimeError):  # the viewer has stopped
            self._last = self._thread.submit(self._run, doing, act, time.monotonic() if by_user else 0)

    def clear_errors(self, *, failed_writes: bool) -> None:
        self._keep_failures(lambda _, failure: failure.is_failed_write and not failed_writes)

    def close(self) -> None:
        self._thread.shutdown()

    def _run(self, doing: str, act: Callable[[], object], pressed_at_s: float) -> None:
        try:
            act()
        except Exception as error:
            failure = _Failure(describe(doing, error), time.monotonic(), isinstance(error, WriteError))
            if not isinstance(error, RoadError):
                traceback.print_exc()
            elif self.show_errors is None:
                print(f"{doing} was not done. {failure.message}", file=sys.stderr)
            with self._lock:
                self._failures = self._failures | {doing: failure}
            self._show()
        else:
            # An error goes once its user has seen it and moved on. A failed write stays until one like it succeeds.
            self._keep_failures(
                lambda job, failure: failure.at_s > pressed_at_s or (failure.is_failed_write and job != doing)
            )

    def _keep_failures(self, keeps: Callable[[str, _Failure], bool]) -> None:
        with self._lock:
            before = self._failures
            self._failures = {job: failure for job, failure in before.items() if keeps(job, failure)}
        if len(self._failures) != len(before):
            self._show()

    def _show(self) -> None:
        if show_errors := self.show_errors:
            show_errors()
