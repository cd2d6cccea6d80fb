import gc
import json
import os
import shutil
import time
from dataclasses import dataclass, fields, replace
from functools import partial
from threading import Lock

import numpy as np
import pytest
from PIL import Image

from roadvggt import open_log, reconstruct
from roadvggt.runtime import fingerprint
from roadvggt.runtime.cache import Cache


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ROADVGGT_CACHE", str(tmp_path))
    monkeypatch.setenv("ROADVGGT_CACHE_GB", "0.000015")
    return tmp_path


def age(path, days):
    for each in (path, *path.rglob("*")):
        os.utime(each, (time.time() - days * 86400,) * 2)


def read(folder):
    if (folder / "data").read_text() == "damaged":
        raise ValueError("damaged")
    return folder / "data"


def writes(text):
    return lambda folder: (folder / "data").write_text(text)


def test_correcting_the_depth_unit_is_not_answered_from_the_cache(own_log):
    rig = json.loads((own_log / "rig.json").read_text())
    (own_log / "depth/front").mkdir(parents=True)
    Image.fromarray(np.full((27, 48), 5000, np.uint16)).save(own_log / "depth/front/000.500.png")
    inputs = []
    for unit in (0.001, 0.0012):
        rig["cameras"]["front"]["depth_unit_m"] = unit
        (own_log / "rig.json").write_text(json.dumps(rig))
        stages = []
        road = reconstruct(open_log(own_log), check=False, progress=lambda stage, *_, s=stages: s.append(stage))
        assert "Reading pictures" in stages
        inputs.append(road.source.inputs)
    assert inputs[0] != inputs[1]


def test_every_field_of_a_view_and_a_sweep_is_in_its_fingerprint(short_log):
    frame = open_log(short_log).frames[0]
    for record in (frame, frame.views[0], frame.sweeps[0]):
        for field in fields(record):
            assert fingerprint.fingerprint(replace(record, **{field.name: "other"})) != fingerprint.fingerprint(record)


def test_a_large_array_counts_whole_and_what_cannot_be_seen_is_refused():
    one, other = np.zeros(5000), np.zeros(5000)
    other[2500] = 1e-12
    assert fingerprint.fingerprint(partial(read, one)) != fingerprint.fingerprint(partial(read, other))

    @dataclass
    class Record:
        value: object

    for hidden in (lambda: one, Lock()):
        with pytest.raises(TypeError, match="has no fingerprint"):
            fingerprint.fingerprint(Record(hidden))


def test_any_file_of_ours_is_in_the_code_version(tmp_path, monkeypatch):
    package = shutil.copytree(fingerprint._PACKAGE, tmp_path / "roadvggt", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(fingerprint, "_PACKAGE", package)
    versions = {fingerprint.code_version.__wrapped__()}
    for name in ("classes.py", "pictures.py", "weights/segmenter.safetensors"):
        with (package / name).open("ab") as file:
            file.write(b"\n")
        versions.add(fingerprint.code_version.__wrapped__())
    assert len(versions) == 4


def test_the_oldest_entries_are_dropped_and_nothing_else(own_cache):
    cache = Cache.from_environment()
    (own_cache / "labels").mkdir()
    paths = [own_cache / "labels/mine.png", cache.entry("labels", 1), cache.entry("labels", 2)]
    for days, path in zip((3, 2, 1), paths, strict=True):
        path.write_bytes(bytes(10_000))
        age(path, days)
    cache.trim()
    assert [path.exists() for path in paths] == [True, False, True]


def test_an_entry_or_scratch_folder_in_use_is_never_trimmed_however_old(own_cache):
    cache = Cache.from_environment()
    data, lease = cache.cached_folder("dense", 1, read, writes("x" * 99_000))
    scratch = cache.scratch()
    age(own_cache, 30)
    cache.trim()
    assert data.exists()
    assert scratch.path.exists()
    del lease
    gc.collect()
    cache.trim()
    assert not data.exists()


def test_an_entry_that_another_process_published_first_stays(own_cache):
    cache = Cache.from_environment()
    theirs = []

    def overtaken(folder):
        theirs.extend(cache.cached_folder("dense", 1, read, writes("theirs")))
        writes("ours")(folder)

    data, _ = cache.cached_folder("dense", 1, read, overtaken)
    assert data.read_text() == theirs[0].read_text() == "theirs"


def test_a_damaged_entry_is_replaced_only_once_nobody_reads_it(own_cache):
    cache = Cache.from_environment()
    theirs, their_lease = cache.cached_folder("dense", 1, read, writes("first"))
    theirs.write_text("damaged")
    ours, lease = cache.cached_folder("dense", 1, read, writes("second"))
    assert (theirs.read_text(), ours.read_text()) == ("damaged", "second")
    their_lease.close()
    lease.close()
    assert cache.cached_folder("dense", 1, read, writes("third"))[0] == theirs
    assert theirs.read_text() == "third"
