"""One scene's inference, from its log to dense predictions, in a background thread."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from roadvggt.core.errors import CancelledError
from roadvggt.core.settings import PredictionSettings
from roadvggt.logs.log import Log
from roadvggt.pipeline.reconstruction import Reconstruction, predict
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.progress import Progress
from roadvggt_view.coalescing import CoalescingThread
from roadvggt_view.snapshot import Inference, StageProgress
from roadvggt_view.state import State

LogSource = Callable[[Progress], Log]
"""Opens a scene's log, which may take a while."""

_JOB = "Inference"


class Predictions(NamedTuple):
    """What inference has given so far."""

    reconstruction: Reconstruction
    is_final: bool


class InferenceRunner:
    """Starts, cancels and resumes inference. It makes each transition of `Inference`, under the state's lock."""

    def __init__(
        self,
        state: State,
        *,
        source: LogSource | None,
        settings: PredictionSettings,
        runtime: Runtime,
        on_growth: Callable[[], None],
        on_end: Callable[[], None],
    ) -> None:
        """`on_growth` follows each provisional result, and `on_end` the final one or a cancelling."""
        self.predictions: Predictions | None = None
        """The newest. They stay when inference is cancelled."""
        self._state = state
        self._source = source
        self._settings = settings
        self._runtime = runtime
        self._on_growth = on_growth
        self._on_end = on_end
        self._thread = CoalescingThread(self._run)
        state.set(inference=Inference.IDLE)

    def start(self) -> None:
        """Reconstruct the log, or carry on with it. Without a log, this does nothing."""
        with self._state.lock:
            if self._source is None or self._state.now.inference not in (Inference.IDLE, Inference.STOPPED):
                return
            self._state.set(inference=Inference.RUNNING, progress=StageProgress("Opening the log", done=0, total=1))
            self._state.set_item("errors", _JOB, None)
            self._thread.request()

    def cancel(self) -> None:
        """Have inference stop when it next reports progress."""
        with self._state.lock:
            if self._state.now.inference is Inference.RUNNING:
                self._state.set(inference=Inference.CANCELLING)

    def stop(self) -> None:
        """As `cancel`, but for good."""
        self._state.set(inference=Inference.CLOSED)

    def close(self) -> None:
        """Stop, and wait for the thread."""
        self.stop()
        self._thread.close()

    def _run(self) -> None:
        outcome = Inference.STOPPED
        with self._state.reporting_errors(_JOB):
            with suppress(CancelledError):
                self.predictions = Predictions(self._predict(), is_final=True)
                outcome = Inference.DONE
            self._on_end()
        with self._state.lock:
            if self._state.now.inference.is_under_way:  # a closed scene stays closed
                self._state.set(inference=outcome)

    def _predict(self) -> Reconstruction:
        assert self._source is not None
        log = self._source(self._report_progress)
        self._state.set(log=log)
        # A saved map is better than any provisional road, so it stays until its predictions are rebuilt.
        on_growth = None if self._state.now.is_final else self._take_provisional
        return predict(log, self._settings, self._runtime.for_job(self._report_progress), on_growth)

    def _take_provisional(self, reconstruction: Reconstruction) -> None:
        self.predictions = Predictions(reconstruction, is_final=False)
        self._on_growth()

    def _report_progress(self, stage: str, done: int, total: int) -> None:
        if self._state.now.inference is not Inference.RUNNING:
            raise CancelledError
        self._state.set(progress=StageProgress(stage, done, total))
