"""Which maps a save may replace."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from support import files, shift_trajectory

from roadvggt import RoadError, Workspace, export_map, open_log, open_map, reconstruct
from roadvggt.cli.main import main
from roadvggt.demo import write_demo
from roadvggt.demo.street import Street
from roadvggt.maps.files import IDENTITY
from roadvggt.maps.identity import MERGED, DriveIdentity

PLACE = np.array([[8.0, 1.0, 0.3]])


@pytest.fixture(scope="module")
def monday(short_log, tmp_path_factory):
    return shutil.copytree(short_log, tmp_path_factory.mktemp("monday") / "log")


@pytest.fixture(scope="module")
def tuesday(short_log, tmp_path_factory):
    """With the same name, times and even pictures, 5.8 km away."""
    log = shutil.copytree(short_log, tmp_path_factory.mktemp("tuesday") / "log")
    shift_trajectory(log, 5000, 3000)
    return log


def run(log, out, *flags):
    main(["reconstruct", "--log", str(log), "--out", str(out), "--resolution", "0.2", *flags])


@pytest.fixture(params=["with its identity", "as release 0.2.0 saved it"])
def mondays_map(request, monday, tmp_path):
    run(monday, tmp_path / "map", "--frames", ":2")
    if "0.2.0" in request.param:
        (tmp_path / "map" / IDENTITY).unlink()
    return tmp_path / "map"


def drive(path="a/log", scene="log", start_s=0, north_m=0, pictures=()):
    track = [(start_s + second, 10 * second, north_m) for second in range(5)]
    return DriveIdentity(path=path, format="folder", scene=scene, track=track, pictures=list(pictures))


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (drive(), drive(start_s=100), "different"),
        (drive(start_s=2e9, pictures="a"), drive("b", "other", start_s=2e9, north_m=4, pictures="b"), "same"),
        (drive(pictures="ab"), drive("b", north_m=40, pictures="bc"), "same"),
        (drive(pictures="ab"), drive("b", north_m=60, pictures="bc"), "different"),
        (drive(pictures="a"), drive(pictures="b"), "unsure"),
        (drive(pictures="a"), drive(north_m=1, pictures="b"), "different"),
        (drive(), drive(north_m=60), "unsure"),
        (drive(), drive("b", north_m=4), "same"),
        (drive(), drive("b", north_m=6), "unsure"),
        (drive(), drive("b", north_m=60), "different"),
    ],
)
def test_drives_are_told_apart_by_time_and_place_then_pictures_then_names(one, other, expected):
    assert one.compare(other) == other.compare(one) == expected


def test_another_drive_needs_overwrite_even_without_annotations(mondays_map, tuesday):
    before = files(mondays_map)
    with pytest.raises(SystemExit, match=r"holds the map of another drive.*--overwrite"):
        run(tuesday, mondays_map, "--frames", ":2")
    assert files(mondays_map) == before
    run(tuesday, mondays_map, "--frames", ":2", "--overwrite")
    assert open_map(mondays_map).origin[:2] == (5000, 3000)
    assert not list(mondays_map.glob("replaced*"))


def test_overwriting_keeps_an_annotated_map_whole_beside_the_new_one(mondays_map, tuesday, tmp_path):
    still_open = Workspace(mondays_map)
    still_open.stored.add("note", PLACE, text="mine")
    export_map(still_open, "cvat", tmp_path / "task")
    before = files(mondays_map)
    with pytest.raises(SystemExit, match="annotations of another drive"):
        run(tuesday, mondays_map, "--frames", ":2")
    run(tuesday, mondays_map, "--frames", ":2", "--overwrite")
    assert files(mondays_map / "replaced-1") == before
    assert Workspace(mondays_map).stored.kept() == Workspace(mondays_map).stored.history == []
    with pytest.raises(RoadError, match="now holds the map of another drive"):
        still_open.stored.add("note", PLACE)
    with pytest.raises(RoadError, match="now holds the map of another drive"):
        still_open.save(tmp_path / "with the wrong annotations")


def test_other_frames_of_the_same_drive_are_saved_even_from_a_moved_log(mondays_map, monday, tmp_path):
    Workspace(mondays_map).stored.add("note", PLACE, text="mine")
    run(shutil.copytree(monday, tmp_path / "elsewhere/log"), mondays_map, "--frames", "2:")
    (note,) = Workspace(mondays_map).stored.kept()
    np.testing.assert_allclose(note.points, PLACE, atol=0.001)


def test_a_map_that_is_opened_with_its_renamed_log_can_be_fused_edited_and_saved(mondays_map, monday, tmp_path):
    work = Workspace(mondays_map, shutil.copytree(monday, tmp_path / "renamed"))
    work.show(reconstruct(work.sources.log, frames=":2", resolution=0.3))
    work.stored.add("note", PLACE)
    work.save(mondays_map)
    work.stored.add("note", PLACE)
    assert open_map(mondays_map).surface.resolution == 0.3
    assert len(Workspace(mondays_map).stored.kept()) == 2


def test_another_drives_log_is_no_source_for_a_map(mondays_map, tuesday):
    with pytest.raises(RoadError, match="not the log that this map was made from"):
        _ = Workspace(mondays_map, tuesday).sources


def test_another_street_in_the_same_folder_and_coordinates_is_another_drive(own_log, tmp_path):
    run(own_log, tmp_path / "map")
    shutil.rmtree(own_log)
    write_demo(own_log, (Street(length_m=14, seed=5),), width=480, cameras=("front", "back"))
    for path in own_log.glob("cameras/*/000.*"):
        path.rename(path.with_stem(f"{float(path.stem) + 0.004:.3f}"))
    with pytest.raises(SystemExit, match="another drive"):
        run(own_log, tmp_path / "map")


def test_a_log_that_is_placed_on_earth_later_is_the_same_drive(own_log, tmp_path):
    run(own_log, tmp_path / "map", "--frames", ":2")
    Workspace(tmp_path / "map").stored.add("note", PLACE)
    shift_trajectory(own_log, 5000, 3000)
    run(own_log, tmp_path / "map", "--frames", ":2")
    (note,) = Workspace(tmp_path / "map").stored.kept()
    np.testing.assert_allclose(note.points, PLACE + np.array([5000, 3000, 0]), atol=0.02)


def test_one_of_its_parts_does_not_replace_a_merged_map(short_road, tmp_path):
    identity = DriveIdentity(path="a, b", format=MERGED, scene="m", track=short_road.identity.track)
    merged = replace(short_road, identity=identity)
    merged.save(tmp_path)
    open_map(tmp_path).save(tmp_path)
    with pytest.raises(RoadError, match="another drive"):
        short_road.save(tmp_path)


def test_another_programs_annotations_are_not_taken_for_ours(short_road, tmp_path):
    (tmp_path / "annotations.json").write_text('{"images": []}')
    with pytest.raises(RoadError, match="not a file of RoadVGGT's annotations"):
        short_road.save(tmp_path)
    assert len(files(tmp_path)) == 1


def test_a_damaged_map_can_be_made_again(own_map, short_log):
    (own_map / IDENTITY).write_text("")
    reconstruct(open_log(short_log), resolution=0.2).save(own_map)
    assert open_map(own_map).surface.resolution == 0.2
