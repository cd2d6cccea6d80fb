"""What one browser's user presses: run in order, each with the values that it had when pressed."""

import sys
import time
import traceback
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import viser

from roadvggt.errors import RoadError, WriteError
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


class Actions:
    def __init__(self, show_errors: Callable[[], None]) -> None:
        self._show_errors = show_errors
        self._queue = ThreadPoolExecutor(1)
        self._failures: dict[str, _Failure] = {}
        self._lock = Lock()
        self._closing = False

    @property
    def errors(self) -> list[str]:
        return [failure.message for failure in self._failures.values()]

    def callback(self, doing: str, act: Callable[..., object], *inputs: Any) -> Callback:
        """A callback that queues `act`, which may then wait while the user carries on.

        So `act` must read no control itself. Its arguments are the `inputs`, which are controls or functions, as they
        are at the press.
        """

        def press() -> None:
            values = [source() if callable(source) else source.value for source in inputs]
            self.submit(doing, partial(act, *values))

        return at_once(press)

    def submit(self, doing: str, act: Callable[[], object], *, by_user: bool = True) -> None:
        with suppress(RuntimeError):  # its page or its scene has gone
            self._queue.submit(self._run, doing, act, time.monotonic() if by_user else 0)

    def clear_errors(self, *, failed_writes: bool) -> None:
        self._keep_failures(lambda _, failure: failure.is_failed_write and not failed_writes)

    def close(self) -> None:
        """Finish what was pressed."""
        self._closing = True
        self._queue.shutdown()

    def _run(self, doing: str, act: Callable[[], object], pressed_at_s: float) -> None:
        try:
            act()
        except Exception as error:
            if not isinstance(error, RoadError):
                traceback.print_exc()
            elif self._closing:  # no page will show it
                print(f"Error: {error}", file=sys.stderr)
            with self._lock:
                failure = _Failure(describe(doing, error), time.monotonic(), isinstance(error, WriteError))
                self._failures = self._failures | {doing: failure}
            self._show_errors()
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
            self._show_errors()
