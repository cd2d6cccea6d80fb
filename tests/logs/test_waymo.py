"""Waymo's clocks, its rolling shutter, and its large row groups."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from writers_tables import WAYMO_EPOCH_S, write_waymo_v1, write_waymo_v2

from roadvggt import open_log
from roadvggt.logs.tables import LargeColumn
from roadvggt.runtime.cache import Cache

READOUT_S = 0.044


@pytest.mark.parametrize("write", [write_waymo_v1, write_waymo_v2])
def test_a_picture_has_its_middle_lines_pose_and_a_frame_its_poses_time(write, short_log, short_street, tmp_path):
    original = open_log(short_log)
    log = open_log(write(original, tmp_path, short_street, READOUT_S))
    for frame, expected in zip(log.frames, original.frames, strict=True):
        (view,) = frame.views
        times_s = np.array([frame.time_s, frame.sweeps[0].time_s, view.time_s]) - WAYMO_EPOCH_S
        np.testing.assert_allclose(times_s, expected.time_s, atol=1e-6)
        np.testing.assert_allclose(view.world_from_camera, expected.views[0].world_from_camera, atol=1e-4)
        assert view.shutter.readout_s == pytest.approx(READOUT_S, abs=1e-6)
        assert view.shutter.direction == "right"


def test_the_real_frame_rolls_sideways_and_looks_ahead_in_its_middle(real_data):
    (frame,) = open_log(real_data / "waymo").frames
    for view in frame.views:
        assert view.shutter.direction == "right"
        assert view.shutter.readout_s == pytest.approx(READOUT_S, abs=0.0005)
    (front,) = (view for view in frame.views if view.camera == "FRONT")
    assert front.time_s == pytest.approx(frame.time_s, abs=0.001)


def test_each_row_group_is_decoded_once_in_any_order_and_one_cell_at_a_time(tmp_path, monkeypatch):
    cells = np.random.default_rng(0).random((40, 20_000), np.float32)
    parquet.write_table(pa.table({"a.b": list(cells)}), tmp_path / "a.parquet", row_group_size=20)
    decoded_bytes = []
    iter_batches = parquet.ParquetFile.iter_batches

    def counted_batches(*args, **kwargs):
        for batch in iter_batches(*args, **kwargs):
            decoded_bytes.append(batch.nbytes)
            yield batch

    monkeypatch.setattr(parquet.ParquetFile, "iter_batches", counted_batches)
    rows = [0, 35, 5, 30, 10, 25, 15, 20, 0]
    cache = Cache(tmp_path / "cache")
    for _ in range(2):  # as when a log is opened again
        column = LargeColumn(tmp_path / "a.parquet", "a.b", cache, used_rows=frozenset(rows))
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(column.cell, rows)) == [cells[row].tobytes() for row in rows]

    assert sum(decoded_bytes) == pytest.approx(cells.nbytes, rel=0.05)
    assert max(decoded_bytes) < 2 * cells[0].nbytes
    kept_bytes = sum(path.stat().st_size for path in cache.folder("parquet").iterdir())
    assert kept_bytes == pytest.approx(len(set(rows)) * cells[0].nbytes, rel=0.05)
