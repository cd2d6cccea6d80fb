import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import get_ident

import numpy as np
import pytest
import torch

from roadvggt import open_log, reconstruct
from roadvggt.core.findings import Finding
from roadvggt.runtime.cache import Cache
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.spill import SpillBudget
from roadvggt.runtime.threads import Threads


def torch_threads_of_a_new_thread(_=None):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(torch.get_num_threads).result()


def test_a_pool_gives_torch_one_thread_and_changes_it_for_nobody_else():
    before = torch_threads_of_a_new_thread()
    threads = Threads(3)
    assert threads.map(lambda _: torch.get_num_threads(), range(6)) == [1] * 6
    assert threads.map(torch_threads_of_a_new_thread, range(6)) == [before] * 6
    assert torch.get_num_threads() == before


def test_a_map_inside_a_map_starts_no_threads():
    threads = Threads(3)

    def outer(_):
        return set(threads.map(lambda _: get_ident(), range(5))) == {get_ident()}

    assert threads.map(outer, range(6)) == [True] * 6


def test_a_stream_stops_soon_after_its_reader():
    started = []
    stream = Threads(2).stream(started.append, range(1000))
    next(stream)
    stream.close()
    assert len(started) < 12


def test_stores_share_a_budget_and_give_their_part_back(tmp_path):
    runtime = Runtime(spill_budget=SpillBudget(store_bytes=1000, total_bytes=1500), cache=Cache(tmp_path))
    array = np.arange(100.0)  # 800 bytes

    def stays_in_memory(spilled):
        np.testing.assert_array_equal(spilled(), array)
        return spilled() is array

    first = runtime.spill_store()
    held = first.put(array)
    assert stays_in_memory(held)
    assert not stays_in_memory(first.put(array))  # over its own limit
    assert not stays_in_memory(runtime.spill_store().put(array))  # over the limit of all
    del first, held
    gc.collect()
    assert stays_in_memory(runtime.spill_store().put(array))


def test_a_network_is_loaded_again_only_when_its_file_changes(tmp_path):
    weights = tmp_path / "weights"
    weights.write_text("old")
    networks = Runtime().networks

    def load(path):
        return [path.read_text()]

    assert networks.get(load, weights) is networks.get(load, weights)
    weights.write_text("newer")
    assert networks.get(load, weights) == ["newer"]


def test_a_reconstruction_uses_the_runtime_that_it_is_given_and_no_other(own_log, tmp_path, monkeypatch):
    monkeypatch.setenv("ROADVGGT_CACHE", str(tmp_path / "unused"))
    runtime = Runtime(cache=Cache(tmp_path / "given"), spill_budget=SpillBudget(total_bytes=0))
    reconstruct(open_log(own_log), runtime=runtime, frames=":1").save(tmp_path / "map")
    assert len(list((tmp_path / "given/dense").iterdir())) == 1
    assert not (tmp_path / "unused").exists()


@pytest.mark.parametrize("earlier", ["another drive", "the caller"])
def test_a_maps_warnings_are_its_own_drives(earlier, own_log):
    runtime = Runtime()
    log = open_log(own_log)
    if earlier == "the caller":
        runtime.report.warn(Finding("Something else.", "Mend it."))
    else:
        camera_only = replace(log, frames=[replace(frame, sweeps=()) for frame in log.frames])
        assert reconstruct(camera_only, runtime=runtime, frames=":1").warnings == [
            "1 of 1 frames have no LiDAR near them. Their heights are assumed from the trajectory and the rig."
        ]
    assert reconstruct(log, runtime=runtime, frames=":1").warnings == []
