"""Writes that are killed, blocked or raced."""

import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from support import files

from roadvggt import RoadError, Workspace, export_map, open_log, open_map, reconstruct
from roadvggt.fleet.merge import merge
from roadvggt.maps import road as road_module
from roadvggt.runtime.atomic import complete_stopped_write, write_atomically, write_bytes_atomically
from roadvggt.runtime.context import default_runtime
from roadvggt.runtime.work_folder import WorkFolder

_KILLED_WRITE = """
import os, sys
from pathlib import Path
from roadvggt.runtime.atomic import SetAside, write_atomically
left = int(sys.argv[2])
def die(event, _):
    global left
    if event in ("os.rename", "os.remove") and (left := left - 1) < 0:
        os._exit(9)
sys.addaudithook(die)
with write_atomically(Path(sys.argv[1]), lambda _: SetAside(("work",), "kept")) as draft:
    (draft / "sub").mkdir(parents=True)
    for name in ("a", "sub/b", "work"):
        (draft / name).write_text("new")
"""


def test_a_folder_is_all_old_or_all_new_wherever_its_writer_is_killed(tmp_path):
    old = {Path(name): b"old" for name in ("a", "sub/b", "sub/mine", "work")}
    new = {Path(name): b"new" for name in ("a", "sub/b", "work")} | {Path("sub/mine"): b"old"}
    new |= {Path("kept", name): b"old" for name in ("a", "sub/b", "work")}
    outcomes = []
    for survived in count():
        folder = tmp_path / str(survived)
        (folder / "sub").mkdir(parents=True)
        for path in old:
            (folder / path).write_text("old")
        status = subprocess.run([sys.executable, "-c", _KILLED_WRITE, folder, str(survived)]).returncode
        complete_stopped_write(folder)
        outcomes.append([old, new].index(files(folder)))
        if not status:
            break
    assert outcomes == sorted(outcomes)
    assert outcomes[0] == 0
    assert outcomes.count(1) > 6


def test_every_file_is_synced_before_the_first_rename(short_road, tmp_path, monkeypatch):
    synced, at_rename = set(), []
    fsync, replace = os.fsync, Path.replace
    monkeypatch.setattr(os, "fsync", lambda file: (synced.add(os.fstat(file).st_ino), fsync(file)))
    monkeypatch.setattr(Path, "replace", lambda *paths: (at_rename.append(set(synced)), replace(*paths))[1])
    for _ in ("a new folder", "one that is there"):
        short_road.save(tmp_path / "map")
        assert {(tmp_path / "map" / name).stat().st_ino for name in files(tmp_path / "map")} <= at_rename[0]
        synced.clear()
        at_rename.clear()


def test_a_raster_that_another_program_holds_leaves_the_whole_earlier_map(own_map, short_log, monkeypatch):
    """As on Windows, where an open file can be neither moved nor replaced."""
    before, replace = files(own_map), Path.replace

    def held(source, target):
        if own_map / "bev/rgb.tif" in (source, target):
            raise PermissionError(13, "The file is being used by another process")
        return replace(source, target)

    later = reconstruct(open_log(short_log), resolution=0.2)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", held)
        with pytest.raises(RoadError, match=r"rgb\.tif: cannot be written.*close it"):
            later.save(own_map)
    assert open_map(own_map).surface.resolution == 0.05
    assert files(own_map) == before


def test_a_map_that_is_saved_while_it_is_read_is_read_again(own_map, short_log, monkeypatch):
    later, read = reconstruct(open_log(short_log), resolution=0.2), road_module.read_surface

    def overtaken(*arguments):
        monkeypatch.setattr(road_module, "read_surface", read)
        later.save(own_map)
        return read(*arguments)

    monkeypatch.setattr(road_module, "read_surface", overtaken)
    road = open_map(own_map)
    assert (road.surface.resolution, road.surface.size) == (0.2, later.surface.size)


def test_a_killed_export_does_not_block_its_retry_and_a_running_one_is_left_alone(own_map, tmp_path):
    (tmp_path / "task/.roadvggt-part-killed/images").mkdir(parents=True)
    with WorkFolder(tmp_path) as running:
        export_map(Workspace(own_map), "cvat", tmp_path / "task")
        export_map(Workspace(own_map), "geojson", tmp_path / "a.geojson")
        assert running.path.exists()
    assert (tmp_path / "task/annotations.xml").exists()
    assert not list(tmp_path.rglob(".roadvggt-part-*"))


def test_a_merged_map_never_appears_without_its_annotations(own_map, tmp_path, monkeypatch):
    Workspace(own_map).stored.add("note", np.array([[6.0, 1, 0]]), text="in both")
    other = shutil.copytree(own_map, tmp_path / "other")
    Workspace(other).stored.add("note", np.array([[8.0, 1, 0]]), text="mine")
    replace, seen = Path.replace, []

    def watched(*paths):
        result = replace(*paths)
        if (tmp_path / "both/manifest.json").exists():
            seen.append((tmp_path / "both/annotations.json").exists())
        return result

    monkeypatch.setattr(Path, "replace", watched)
    merge([own_map, other], tmp_path / "both", default_runtime())
    assert seen == [True]
    assert [note.text for note in Workspace(tmp_path / "both").stored.kept()] == ["in both", "mine"]


def test_a_replaced_file_keeps_its_permissions_and_a_link_stays_a_link(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    write_bytes_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_a_draft_that_is_refused_at_the_last_moment_changes_nothing(tmp_path):
    def refuse(_):
        raise RoadError("no")

    (tmp_path / "a").write_text("old")
    with pytest.raises(RoadError), write_atomically(tmp_path, refuse) as draft:
        draft.mkdir()
        (draft / "a").write_text("new")
    assert files(tmp_path) == {Path("a"): b"old"}
