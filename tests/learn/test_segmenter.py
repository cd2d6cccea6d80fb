import json
import shutil

import numpy as np
import pytest

from roadvggt import CancelledError, RoadError
from roadvggt.cli.main import main
from roadvggt.core import classes as c
from roadvggt.learn import segmenter
from roadvggt.learn.jobs import SegmenterTraining
from roadvggt.learn.label_sets import allowed_by_id, bits, read_label_set
from roadvggt.runtime.context import default_runtime


@pytest.fixture
def label_set(short_log, tmp_path):
    folder = tmp_path / "set"
    shutil.copytree(short_log / "cameras/front", folder / "images")
    shutil.copytree(short_log / "labels/front", folder / "labels")
    names = {i: c.PICTURE_NAMES[c.FROM_VISTAS[i]] for i in range(66)}
    (folder / "classes.json").write_text(json.dumps(names))
    return folder


def test_a_class_that_a_set_does_not_name_is_allowed_where_its_labellers_hid_it():
    coarse, fine = (
        allowed_by_id({1: "Road", 2: "sidewalk"}),
        allowed_by_id({1: "road", 2: "sidewalk", 3: "marking", 4: "kerb"}),
    )
    assert coarse[1] & bits(c.MARKING)
    assert coarse[2] == bits(c.SIDEWALK, c.CURB)
    assert not fine[1] & bits(c.MARKING)
    assert fine[2] == bits(c.SIDEWALK)
    kerbs_only = allowed_by_id({2: "construction--barrier--curb"})
    assert kerbs_only[255] & bits(c.ROAD, c.CURB) == bits(c.ROAD)


def test_training_resumes_and_learns_the_road(label_set, tmp_path, monkeypatch, capsys):
    def stop(stage, done, _):
        if (stage, done) == ("Training", 25):
            raise CancelledError

    monkeypatch.setattr(segmenter, "_CHECKPOINT_STEPS", 20)
    monkeypatch.setattr(segmenter, "_BATCH", 2)
    job, steps = SegmenterTraining((label_set,), tmp_path / "out", ("001.5",), crops=8, steps=80), []
    with pytest.raises(CancelledError):
        segmenter.train_segmenter(job, default_runtime(stop))
    segmenter.train_segmenter(job, default_runtime(lambda stage, done, _: stage == "Training" and steps.append(done)))
    assert steps == list(range(21, 81))
    main(
        [
            "train-segmenter",
            "--data",
            str(label_set),
            "--out",
            str(job.out),
            "--hold-out",
            "001.5",
            "--crops",
            "8",
            "--steps",
            "80",
        ]
    )
    report = capsys.readouterr().out
    assert "1 held-out pictures" in report
    assert np.float64(report.split("road ")[1].split(",")[0]) > 0.7


def test_a_set_without_class_names_is_refused(label_set):
    (label_set / "classes.json").write_text('["road"]')
    with pytest.raises(RoadError, match=r"classes\.json"):
        read_label_set(label_set)
