"""Every writer on a file system that really fills up, at each of many points on the way."""

import gc
import os
import shutil
import subprocess

import numpy as np
import pytest
from support import files, unavailable

from roadvggt import RoadError, Workspace, export_map, open_log, open_map, reconstruct, write_video
from roadvggt.maps import geotiff

PAGE = 4096


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        unavailable("mounting a small file system needs Linux and root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def leave_free(disk, size):
    (disk / ".filler").unlink(missing_ok=True)
    with (disk / ".filler").open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free - size)


def fails_until_there_is_room(disk, write, sizes):
    """Each failure is one clear error that changes nothing. Returns once a write succeeds."""
    before = files(disk)
    for size in sizes:
        leave_free(disk, size)
        try:
            write()
        except RoadError as error:
            assert "No space left on device" in str(error) or "disk may be full" in str(error)
        else:
            assert size > 0
            return
        gc.collect()
        assert files(disk) == before
        assert not list(disk.rglob(".roadvggt-part-*"))
    pytest.fail("there was never room enough")


def growing(factor):
    return [0, *np.unique((factor ** np.arange(np.log(2e4) / np.log(factor))).astype(int) * PAGE).tolist()]


@pytest.mark.parametrize("fills_while_saving", [False, True])
def test_a_map_is_saved_whole_or_not_at_all(fills_while_saving, disk, short_map, short_log, tmp_path, monkeypatch):
    if fills_while_saving:
        monkeypatch.setattr(geotiff, "_check_room", lambda *_: None)
    folder = shutil.copytree(short_map, disk / "map")
    later = reconstruct(open_log(short_log), resolution=0.1)
    later.save(tmp_path / "whole")
    fails_until_there_is_room(disk, lambda: later.save(folder), growing(1.25))
    assert files(folder) == files(tmp_path / "whole")
    assert open_map(folder).surface.resolution == 0.1


@pytest.mark.parametrize("kind", ["ply", "glb", "gpkg", "geojson"])
def test_an_export_keeps_the_earlier_one(kind, disk, own_map):
    work = Workspace(own_map)
    export_map(work, kind, disk / f"a.{kind}")
    size = (disk / f"a.{kind}").stat().st_size
    sizes = [0, size // 2, size - 2 * PAGE, size - PAGE, size + PAGE, 2 * size]
    fails_until_there_is_room(disk, lambda: export_map(work, kind, disk / f"a.{kind}"), sizes)
    assert (disk / f"a.{kind}").stat().st_size >= size


def test_a_cvat_task_has_whole_pictures(disk, own_map, tmp_path):
    work = Workspace(own_map)
    export_map(work, "cvat", tmp_path / "whole")
    fails_until_there_is_room(disk, lambda: export_map(work, "cvat", disk / "task"), growing(1.3))
    pictures = [[path.read_bytes() for path in sorted(f.glob("images/*"))] for f in (disk / "task", tmp_path / "whole")]
    assert pictures[0] == pictures[1]


def test_a_video_that_cannot_be_finished_keeps_the_earlier_one(disk, short_road):
    def render():
        write_video(short_road.surface, short_road.drive_path(), disk / "a.mp4", (320, 180), fps=4)

    render()
    whole = (disk / "a.mp4").read_bytes()
    pages = len(whole) // PAGE
    fails_until_there_is_room(disk, render, [PAGE * n for n in (0, pages // 2, pages - 1, pages, pages + 1, 99)])
    assert (disk / "a.mp4").read_bytes() == whole


def test_an_edit_that_cannot_be_saved_changes_nothing(disk, short_map):
    notes = Workspace(shutil.copytree(short_map, disk / "map")).stored
    note = notes.add("note", np.zeros((1, 3)), text="mine")
    for size in (0, PAGE):  # the second has room for the step, and none for the annotations
        leave_free(disk, size)
        with pytest.raises(RoadError, match=r"No space left.*not saved"):
            notes.delete(note.id)
        assert notes.kept() == Workspace(notes.folder).stored.kept() == [note]
    leave_free(disk, 10 * PAGE)
    notes.set(note.id, text="again")
    assert [step.description.split()[0] for step in notes.history] == ["Draw", "Set"]


def test_a_full_cache_is_an_error_and_leaves_no_entry(disk, short_log, short_road, monkeypatch):
    monkeypatch.setenv("ROADVGGT_CACHE", str(disk / "cache"))
    roads = []
    sizes = [0, 1 << 20, 8 << 20, 90 << 20]
    fails_until_there_is_room(disk, lambda: roads.append(reconstruct(open_log(short_log))), sizes)
    assert roads[0].surface.size == short_road.surface.size
