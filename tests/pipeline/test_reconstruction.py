import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import roadvggt
from roadvggt import CancelledError, RoadError, open_log, reconstruct
from roadvggt.core.poses import rigid
from roadvggt.core.settings import FusionSettings, PredictionSettings
from roadvggt.pipeline import reconstruction
from roadvggt.runtime.context import default_runtime
from roadvggt.segment import labeller


def stages_run(log, **settings):
    stages = set()
    reconstruct(open_log(log), progress=lambda stage, *_: stages.add(stage), **settings)
    return stages


def test_the_road_grows_chunk_by_chunk(own_log):
    sizes = []
    reconstruction.predict(
        open_log(own_log),
        PredictionSettings(),
        default_runtime(),
        on_growth=lambda d: sizes.append(len(d.fuse(FusionSettings()).gaussians)),
    )
    assert len(sizes) > 1
    assert sizes == sorted(set(sizes))


def test_the_cache_answers_only_while_its_inputs_stand(own_log):
    assert stages_run(own_log)
    assert not stages_run(own_log, resolution=0.1, category_grouping=False)
    assert stages_run(own_log, frames="1:")
    for name in ("cameras/front/000.500.jpg", "labels/back/000.500.png", "lidar/top/000.500.bin"):
        path = own_log / name
        shutil.copyfile(path.with_stem("001.000"), path)
        assert stages_run(own_log), name


@pytest.mark.parametrize("damage", [lambda content: content[:100], lambda content: content[::-1]])
def test_a_damaged_cache_is_rebuilt(damage, own_log):
    before = reconstruction.predict(open_log(own_log), PredictionSettings(), default_runtime())
    size = len(before.fuse(FusionSettings()).gaussians)
    chunk = before.prediction.dense.chunks[0].storage
    chunk.write_bytes(damage(chunk.read_bytes()))
    assert len(reconstruct(open_log(own_log)).gaussians) == size


def test_after_a_cancel_no_picture_meets_the_network_twice(own_log, monkeypatch):
    calls, segment = [], labeller.BuiltinSegmenter.__call__
    monkeypatch.setattr(labeller.BuiltinSegmenter, "__call__", lambda *args: calls.append(1) or segment(*args))

    def cancel_halfway(stage, done, total):
        if stage == "Reading pictures" and done >= total // 2:
            raise CancelledError

    with pytest.raises(CancelledError):
        reconstruct(open_log(own_log), progress=cancel_halfway, segmenter="builtin")
    assert len(calls) == 4
    assert reconstruct(open_log(own_log), segmenter="builtin").survey.models["segmenter"] == "builtin"
    assert len(calls) == 8


def test_a_broken_picture_or_sweep_costs_only_itself(own_log):
    os.truncate(own_log / "cameras/front/000.500.jpg", 2000)
    os.truncate(own_log / "lidar/top/001.000.bin", 1001)
    road = reconstruct(open_log(own_log))
    assert (road.counts["pictures"], road.counts["sweeps"]) == (7, 3)
    assert "000.500.jpg" in road.warnings[0]
    assert "001.000.bin" in road.warnings[1]


def test_without_lidar_heights_are_assumed_and_said_to_be(own_log, short_street):
    shutil.rmtree(own_log / "lidar")
    road = reconstruct(open_log(own_log))
    assert "heights are assumed" in road.warnings[-1]
    points = road.gaussians.means.double().numpy()
    near = np.abs(short_street.coordinates(points)[1] + 1.75) < 1.5
    assert (road.gaussians.labels.numpy() == short_street.truth(points)[1])[near].mean() > 0.9


def test_no_road_in_any_picture_is_an_error(own_log):
    for path in own_log.glob("labels/*/*.png"):
        Image.new("L", (480, 270), 27).save(path)
    with pytest.raises(RoadError, match="no picture shows road"):
        reconstruct(open_log(own_log), check=False)


def test_label_files_are_required_only_when_asked_for(own_log):
    (own_log / "labels/front/000.500.png").unlink()
    with pytest.raises(RoadError, match=r"000\.500\.jpg: has no label file"):
        reconstruct(open_log(own_log), segmenter="files")
    assert reconstruct(open_log(own_log)).survey.models["segmenter"] == "builtin, files"


def test_a_single_frame_gives_a_map(short_log):
    assert len(reconstruct(open_log(short_log), frames="2:3").gaussians) > 50_000


def test_utm_sized_coordinates_give_the_same_road(short_log, short_road):
    log = open_log(short_log)
    far = reconstruct(replace(log, frames=[frame.moved(rigid(None, (458800, 5429000, 100))) for frame in log.frames]))
    assert far.origin == (458800, 5429000, 100)
    assert len(far.gaussians) == pytest.approx(len(short_road.gaussians), rel=0.002)
    assert torch.allclose(far.gaussians.means.mean(0), short_road.gaussians.means.mean(0), atol=0.02)


def test_every_public_name_imports():
    assert all(getattr(roadvggt, name) for name in roadvggt.__all__)
