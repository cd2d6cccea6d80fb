"""The states of inference, with a stand-in for the networks that ends when the test says."""

from contextlib import closing
from threading import Event

import pytest
from browser import until

from roadvggt import RoadError
from roadvggt.core.settings import PredictionSettings
from roadvggt.runtime.context import Runtime
from roadvggt_view import inference
from roadvggt_view.snapshot import Inference, Snapshot, StageProgress
from roadvggt_view.state import State


class Run:
    """A runner, and the states that it has gone through."""

    def __init__(self):
        self.may_end = Event()
        self.error = None
        self.state = State(Snapshot())
        self.runner = inference.InferenceRunner(
            self.state,
            source=lambda progress: "log",
            settings=PredictionSettings(),
            runtime=Runtime(),
            on_growth=lambda: None,
            on_end=lambda: None,
        )
        self.seen = []
        self.state.watch(("inference",), lambda now: self.seen.append(now.inference.name))

    def predict(self, log, settings, runtime, on_growth):
        on_growth("provisional")
        while not self.may_end.wait(0.01):
            runtime.progress("Predicting", 1, 4)
        if self.error:
            raise self.error
        return "final"

    def wait_for(self, wanted):
        until(lambda: self.seen[-1] == wanted.name)


@pytest.fixture
def run(monkeypatch):
    run = Run()
    monkeypatch.setattr(inference, "predict", run.predict)
    with closing(run.runner):
        yield run


def test_cancelling_keeps_what_is_there_and_resuming_finishes(run):
    run.runner.cancel()  # there is nothing to cancel yet, and it must not count later
    run.runner.start()
    until(lambda: run.state.now.progress == StageProgress("Predicting", done=1, total=4))
    assert run.state.now.progress.percent == 25
    run.runner.cancel()
    run.wait_for(Inference.STOPPED)
    assert run.runner.predictions == ("provisional", False)

    run.may_end.set()
    run.runner.start()
    run.wait_for(Inference.DONE)
    assert run.runner.predictions == ("final", True)
    assert run.seen == ["IDLE", "RUNNING", "CANCELLING", "STOPPED", "RUNNING", "DONE"]


def test_a_failure_shows_until_inference_is_resumed(run):
    run.error = RoadError("A picture is missing.")
    run.may_end.set()
    run.runner.start()
    run.wait_for(Inference.STOPPED)
    assert run.state.now.errors == {"Inference": "A picture is missing."}

    run.may_end.clear()
    run.runner.start()
    assert run.state.now.errors == {}


def test_a_closed_scene_stays_closed(run):
    run.runner.start()
    until(lambda: run.runner.predictions)
    run.runner.close()
    run.runner.start()
    run.runner.cancel()
    assert run.seen == ["IDLE", "RUNNING", "CLOSED"]
