"""Actions: what one browser's user presses, run in order, each with the values that it had when pressed."""

import math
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
from roadvggt_view.errors import describe_error

Callback = Callable[[viser.GuiEvent], Coroutine[Any, Any, None]]
"""For a control's `on_click` or `on_update`. viser runs async callbacks in order, and others on a pool of threads."""


class _Failure(NamedTuple):
    job: str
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
    """One browser's actions, run in order on a thread of their own, and the errors that they raised.

    It outlasts a reload of the page, so what was pressed is still done, and its errors are still shown.
    """

    def __init__(self) -> None:
        self.show_errors: Callable[[], None] | None = None
        """Redraws the page's errors. Without a page they go to the terminal too."""
        self._thread = ThreadPoolExecutor(1)
        self._last_action: Future[None] | None = None
        self._failures: dict[str, _Failure] = {}
        """By job. It is replaced and never changed, so reading it takes no lock."""
        self._lock = Lock()

    @property
    def errors(self) -> list[str]:
        return [failure.message for failure in self._failures.values()]

    @property
    def is_busy(self) -> bool:
        return self._last_action is not None and not self._last_action.done()

    def submit(self, job: str, act: Callable[[], object], *, by_user: bool = True) -> None:
        """Queue `act`, which `job` names in errors. Only an action by the user shows that they have seen the errors."""
        seen_until_s = time.monotonic() if by_user else -math.inf
        with self._lock, suppress(RuntimeError):  # the viewer has stopped
            self._last_action = self._thread.submit(self._run, job, act, seen_until_s)

    def clear_errors(self, *, failed_writes: bool) -> None:
        """Forget the errors, with or without those that say that something was not saved."""
        self._forget_failures(lambda failure: failed_writes or not failure.is_failed_write)

    def close(self) -> None:
        """Wait for all that is queued."""
        self._thread.shutdown()

    def _run(self, job: str, act: Callable[[], object], seen_until_s: float) -> None:
        def is_outdated(failure: _Failure) -> bool:
            """An error goes once its user has seen it and moved on. A failed write stays until one like it succeeds."""
            was_seen = failure.at_s <= seen_until_s
            return was_seen and (failure.job == job or not failure.is_failed_write)

        try:
            act()
        except Exception as error:
            self._record_failure(job, error)
        else:
            self._forget_failures(is_outdated)

    def _record_failure(self, job: str, error: Exception) -> None:
        failure = _Failure(
            job=job,
            message=describe_error(job, error),
            at_s=time.monotonic(),
            is_failed_write=isinstance(error, WriteError),
        )
        if not isinstance(error, RoadError):
            traceback.print_exception(error)
        elif self.show_errors is None:
            print(f"{job} was not done. {failure.message}", file=sys.stderr)
        with self._lock:
            self._failures = self._failures | {job: failure}
        self._redraw_errors()

    def _forget_failures(self, is_outdated: Callable[[_Failure], bool]) -> None:
        with self._lock:
            before = self._failures
            self._failures = {job: failure for job, failure in before.items() if not is_outdated(failure)}
            has_changed = len(self._failures) != len(before)
        if has_changed:
            self._redraw_errors()

    def _redraw_errors(self) -> None:
        show_errors = self.show_errors  # read once, as the page may go at any time
        if show_errors:
            show_errors()
