"""Background work where only the newest request matters."""

from collections.abc import Callable
from threading import Event, Thread


class Latest:
    """Runs `work` after each `request`. Requests made while it runs give one more run, however many they are."""

    def __init__(self, work: Callable[[], None], idle_s: float = 0, every_s: float | None = None) -> None:
        """With `idle_s`, it waits until no request has come for that long. With `every_s`, it also runs unasked."""
        self._every_s = every_s
        self._idle_s = idle_s
        self._work, self._requested, self._open = work, Event(), True
        self._thread = Thread(target=self._run, daemon=True)
        self._thread.start()

    def request(self, *_: object) -> None:
        self._requested.set()

    def superseded(self, wait_s: float) -> bool:
        """Whether another request has come, or comes within this time."""
        return self._requested.wait(wait_s)

    def close(self) -> None:
        self._open = False
        self._requested.set()
        self._thread.join()

    def _run(self) -> None:
        while self._open:
            self._requested.wait(self._every_s)
            self._requested.clear()
            if self._open and not self.superseded(self._idle_s):
                self._work()
