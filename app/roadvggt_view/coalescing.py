"""A background thread for work where only the newest request matters."""

from collections.abc import Callable
from threading import Event, Thread


class CoalescingThread:
    """Runs `work` after each `request`. Requests made while it runs give one more run, however many they are."""

    def __init__(self, work: Callable[[], None], *, idle_s: float = 0, every_s: float | None = None) -> None:
        """With `idle_s`, it waits until no request has come for that long. With `every_s`, it also runs unasked."""
        self._work = work
        self._idle_s = idle_s
        self._every_s = every_s
        self._requested = Event()
        self._is_open = True
        self._thread = Thread(target=self._run, daemon=True)
        self._thread.start()

    def request(self, *_: object) -> None:
        """Ask for a run. Arguments are ignored, so that this can be a watcher of the state."""
        self._requested.set()

    def wait_for_request(self, timeout_s: float) -> bool:
        """Whether another request has come, or comes within this time."""
        return self._requested.wait(timeout_s)

    def close(self) -> None:
        """Wait for the run that is under way, and start no other."""
        self._is_open = False
        self._requested.set()
        self._thread.join()

    def _run(self) -> None:
        while self._is_open:
            self._requested.wait(self._every_s)
            self._requested.clear()
            if self._is_open and not self.wait_for_request(self._idle_s):
                self._work()
