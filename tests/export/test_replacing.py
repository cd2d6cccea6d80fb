"""What an export may replace."""

import sqlite3
from contextlib import closing
from functools import partial
from itertools import permutations

import imageio_ffmpeg
import numpy as np
import pytest
import shapely
from pyogrio import list_layers
from pyogrio.raw import write
from support import files

from roadvggt import RoadError, Workspace, export_map, write_video
from roadvggt.export.video import save_path
from roadvggt.maps.measure import write_csv


def add_layer(path, name):
    shapes = shapely.to_wkb(np.array([shapely.Point(1, 2)]))
    write(path, shapes, [np.array([7])], ["pole"], layer=name, driver="GPKG", geometry_type="Point", crs="EPSG:32632")


def test_each_format_replaces_its_own_exports_and_no_other_formats(own_map, tmp_path):
    work = Workspace(own_map)
    film = work.road.drive_path()
    writers = {kind: partial(export_map, work, kind) for kind in ("ply", "glb", "gpkg", "geojson")}
    writers["video"] = lambda path: write_video(work.road.surface, film, path, (64, 36), fps=1)
    writers["path"] = lambda path: save_path(film, path)
    writers["csv"] = lambda path: write_csv(path, work.rasters, [("a", np.array([[8.0, 0, 0], [8, 2, 0]]))])
    for name, writer in writers.items():
        writer(tmp_path / name)
        writer(tmp_path / name)
    before = files(tmp_path)
    for name, other in permutations(writers, 2):
        with pytest.raises(RoadError, match="not one of our exports as"):
            writers[name](tmp_path / other)
    assert files(tmp_path) == before


def test_a_video_does_not_replace_one_that_was_made_while_it_rendered(short_road, tmp_path):
    def render(fps, **options):
        write_video(short_road.surface, short_road.drive_path(), tmp_path / "a.mp4", (64, 36), fps, **options)

    def render_another_meanwhile(stage, done, total):
        if done == 1:
            render(fps=2)

    with pytest.raises(RoadError, match="written by something else meanwhile"):
        render(fps=4, progress=render_another_meanwhile)
    frame_count, _ = imageio_ffmpeg.count_frames_and_secs(tmp_path / "a.mp4")
    assert frame_count == 4  # a drive of 1.5 s at 2 frames a second, with both its ends


def test_the_ending_of_another_format_is_refused(own_map):
    with pytest.raises(RoadError, match=r"GeoJSON file cannot have a name that ends in \.ply"):
        export_map(Workspace(own_map), "geojson", "road.PLY")


def test_a_geopackage_keeps_the_layers_that_its_user_added(own_map):
    work = Workspace(own_map)
    export_map(work, "gpkg", "roads.gpkg")
    add_layer("roads.gpkg", "signs")
    work.annotations.add("note", np.zeros((1, 3)))
    export_map(work, "gpkg", "roads.gpkg")
    with closing(sqlite3.connect("roads.gpkg")) as database:
        assert database.execute("select pole from signs").fetchall() == [(7,)]
        assert database.execute("select count(*) from note").fetchone() == (1,)
    add_layer("roads.gpkg", "note")
    with pytest.raises(RoadError, match="layer 'note' that is not ours"):
        export_map(work, "gpkg", "roads.gpkg")


def test_a_geopackage_that_is_being_edited_is_left_alone(own_map):
    export_map(Workspace(own_map), "gpkg", "roads.gpkg")
    with closing(sqlite3.connect("roads.gpkg")) as database:
        database.execute("pragma journal_mode=wal")
        database.execute("create table mine (a)")
        with pytest.raises(RoadError, match="open in another program"):
            export_map(Workspace(own_map), "gpkg", "roads.gpkg")


@pytest.mark.parametrize("folder", ["urgent! job", "a#b?c;d%20e", "old.zip", "s3:"])
def test_any_name_is_only_a_name(folder, own_map, tmp_path):
    add_layer("roads.gpkg", "line")
    unrelated = (tmp_path / "roads.gpkg").read_bytes()
    work = Workspace(own_map)
    work.save(f"{folder}/map")
    for path in (tmp_path / "new!roads.gpkg", tmp_path / folder / "roads.gpkg"):
        for _ in range(2):
            export_map(work, "gpkg", path.relative_to(tmp_path))
        assert len(list_layers(path.rename(tmp_path / "plain.gpkg"))) == 7
    assert (tmp_path / "roads.gpkg").read_bytes() == unrelated
