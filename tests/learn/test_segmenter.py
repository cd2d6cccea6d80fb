import json
import re
import shutil

import numpy as np
import pytest

from roadvggt import CancelledError
from roadvggt.cli.main import main
from roadvggt.core.classes import FROM_VISTAS, PICTURE_NAMES, ROAD
from roadvggt.learn import crops, segmenter
from roadvggt.learn.class_sets import class_set
from roadvggt.learn.jobs import SegmenterTraining
from roadvggt.runtime.context import default_runtime


@pytest.fixture
def label_set(short_log, tmp_path):
    folder = tmp_path / "set"
    shutil.copytree(short_log / "cameras/front", folder / "images")
    shutil.copytree(short_log / "labels/front", folder / "labels")
    names = {vistas_id: PICTURE_NAMES[FROM_VISTAS[vistas_id]] for vistas_id in range(66)}
    (folder / "classes.json").write_text(json.dumps(names))
    return folder


def test_crops_hold_channels_when_a_new_map_class_shifts_the_ids(monkeypatch):
    new_class, movable, vegetation = range(8, 11)
    monkeypatch.setattr(crops, "CHANNEL_CLASSES", (*range(8), movable, vegetation))
    allowed = np.array([class_set(movable), class_set(ROAD, new_class, vegetation), class_set(new_class)], np.uint16)
    assert crops.channel_sets(allowed).tolist() == [0b01_0000_0000, 0b10_0000_1000, 0b11_1111_1111]


def test_training_resumes_and_learns_the_road(label_set, tmp_path, monkeypatch, capsys):
    steps_taken = []

    def stop_after_step_25(stage, done, _):
        if (stage, done) == ("Training", 25):
            raise CancelledError

    def note_steps(stage, done, _):
        if stage == "Training":
            steps_taken.append(done)

    monkeypatch.setattr(segmenter, "_CHECKPOINT_STEPS", 20)
    monkeypatch.setattr(segmenter, "_BATCH", 2)
    job = SegmenterTraining((label_set,), tmp_path / "out", hold_out=("001.5",), crops=8, steps=80)
    with pytest.raises(CancelledError):
        segmenter.train_segmenter(job, default_runtime(stop_after_step_25))
    segmenter.train_segmenter(job, default_runtime(note_steps))
    assert steps_taken == list(range(21, 81))

    same_job = ["--data", str(label_set), "--out", str(job.out), "--hold-out", "001.5", "--crops", "8", "--steps", "80"]
    main(["train-segmenter", *same_job])
    report = capsys.readouterr().out
    assert "1 held-out pictures" in report
    road_iou = float(re.search(r"road ([\d.]+)", report)[1])
    assert road_iou > 0.7
