"""Saving a map, and opening it again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import torch
from support import files

import roadvggt
from roadvggt import RoadError, open_map
from roadvggt.core.columns import COLOR, DISAGREEMENT, FLAT_SCALE, FOOTPRINT, MEAN, VIEWS, Z
from roadvggt.demo.street import Street
from roadvggt.runtime import spill
from roadvggt.runtime.context import Runtime

FORMAT_1 = Path(__file__).parent / "format-1"
CELL_M = 0.05


def test_rasters_are_cogs_on_one_north_up_grid_and_cover_the_same_cells(short_map):
    grids = set()
    masks = []
    for path in (short_map / "bev").iterdir():
        with rasterio.open(path) as file:
            assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
            assert (file.transform.a, file.transform.b, file.transform.e) == (CELL_M, 0, -CELL_M)
            grids.add((file.transform, file.shape))
            masks.append(file.dataset_mask() > 0)
    assert len(grids) == 1
    assert len(masks) == 6
    assert masks[0].sum() == len(open_map(short_map).surface.whole().cells.unique(dim=0))
    assert all((mask == masks[0]).all() for mask in masks)
    with rasterio.open(short_map / "bev/semantic.tif") as file:
        assert file.colormap(1)[1][:3] == (255, 255, 255)


@pytest.mark.parametrize(
    ("name", "column", "step"),
    [("elevation", Z, 0), ("views", VIEWS, 0), ("footprint", FOOTPRINT, 0.001), ("disagreement", DISAGREEMENT, 0.001)],
)
def test_a_raster_holds_its_column_of_the_gaussian_in_each_cell(name, column, step, short_map):
    road = open_map(short_map)
    rows = road.surface.whole()
    fills_its_cell = rows.shares == 1
    world_xy = (rows.cells[fills_its_cell].numpy() + 0.5) * CELL_M
    expected = rows.values[fills_its_cell, column].numpy() + (road.origin[2] if column == Z else 0)
    with rasterio.open(short_map / f"bev/{name}.tif") as file:
        v, u = rasterio.transform.rowcol(file.transform, *world_xy.T)
        found = file.read(1)[v, u]
    assert fills_its_cell.float().mean() > 0.5
    np.testing.assert_allclose(found, expected.clip(1) if column == VIEWS else expected, atol=step)


def test_overviews_lie_over_the_rasters(short_map):
    with rasterio.open(short_map / "bev/rgb.tif") as file:
        whole = file.read().astype(float)
        factors = file.overviews(1)
    assert factors[:2] == [2, 4]
    for level, factor in enumerate(factors):
        with rasterio.open(short_map / "bev/rgb.tif", overview_level=level) as file:
            small = file.read()
        mean = whole.reshape(4, small.shape[1], factor, small.shape[2], factor).mean((2, 4))
        assert ((small[3] > 0) == (mean[3] > 0)).all()
        assert np.abs(small - mean)[:3, mean[3] == 255].mean() < 1


def test_a_map_whose_blocks_are_all_on_disk_is_the_same_map(short_map, own_log, tmp_path):
    runtime = Runtime(spill_budget=spill.SpillBudget(total_bytes=0))
    roadvggt.reconstruct(roadvggt.open_log(own_log), runtime=runtime).save(tmp_path / "made")
    open_map(short_map, runtime=runtime).save(tmp_path / "copied")
    for name in ("gaussians.npz", "bev/rgb.tif", "bev/elevation.tif"):
        for folder in ("made", "copied"):
            assert (tmp_path / folder / name).read_bytes() == (short_map / name).read_bytes()


def test_saving_a_map_of_format_1_again_keeps_its_arrays(tmp_path):
    open_map(FORMAT_1).save(tmp_path)
    with np.load(FORMAT_1 / "gaussians.npz") as before, np.load(tmp_path / "gaussians.npz") as after:
        np.testing.assert_equal(dict(after), dict(before))


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda arrays: arrays | {"tiles": arrays["tiles"] * (0, 0, 1)}, "a tile is listed twice"),
        (lambda arrays: arrays | {"tiles": arrays["tiles"] * (1, 1, 2)}, "its arrays do not agree"),
        (lambda arrays: arrays | {"tiles": arrays["tiles"] * (1, 1, 10**9)}, "count makes no sense"),
        (lambda arrays: arrays | {"label": arrays["label"] + 8}, "an unknown class"),
        (lambda arrays: arrays | {"color": arrays["color"].astype(float)}, "its arrays do not agree"),
        (lambda arrays: {name: array for name, array in arrays.items() if name != "height"}, "height"),
    ],
)
def test_gaussians_that_make_no_sense_are_refused(damage, reason, own_map):
    arrays = dict(np.load(own_map / "gaussians.npz"))
    np.savez(own_map / "gaussians.npz", **damage(arrays))
    with pytest.raises(RoadError, match=rf"gaussians\.npz: is missing or damaged .*{reason}"):
        open_map(own_map)


def test_poses_name_each_file_inside_the_log(short_map, short_log):
    rows = json.loads((short_map / "poses.json").read_text())
    assert len(rows) == 12
    for row in rows:
        assert (short_log / row["file"]).is_file()
        assert np.shape(row["world_from_sensor"]) == (4, 4)


def test_a_map_comes_back_within_its_quantisation(short_road, short_map):
    def ordered(road):
        rows = road.surface.whole()
        return rows.take(torch.from_numpy(np.lexsort((rows.labels, *rows.cells.T))))

    again = open_map(short_map)
    ours = ordered(again)
    theirs = ordered(short_road)
    assert (short_map / "gaussians.npz").stat().st_size <= 16 * theirs.size
    assert torch.equal(ours.cells, theirs.cells)
    assert torch.equal(ours.labels, theirs.labels)
    for found, expected, tolerance in (
        (ours.values[:, MEAN], theirs.values[:, MEAN], 0.002),
        (ours.values[:, COLOR], theirs.values[:, COLOR], 0.0021),
        (ours.values[:, FLAT_SCALE].log(), theirs.values[:, FLAT_SCALE].log(), 0.025),
        (ours.gaussians().quats, theirs.gaussians().quats, 0.005),
        (ours.logits, theirs.logits, 0.07),
        (ours.shares, theirs.shares, 0.002),
    ):
        assert (found - expected).abs().max() <= tolerance
    assert again.survey == short_road.survey
    assert again.source == short_road.source
    assert again.counts == short_road.counts


def test_the_map_saved_by_format_1_opens_whole():
    road = open_map(FORMAT_1)
    manifest = json.loads((FORMAT_1 / "manifest.json").read_text())
    assert road.counts["pictures"] == 2
    assert road.agreement.describe() == "Agreement: not measured."
    assert len(road.gaussians) == road.counts["gaussians"] == manifest["counts"]["gaussians"]
    heights, labels, _ = Street().truth(road.gaussians.means.double().numpy() + road.origin)
    assert np.median(np.abs(road.surface.whole().values[:, Z].numpy() - heights)) < 0.02
    assert (road.gaussians.labels.numpy() == labels).mean() > 0.7


def test_the_annotations_and_camera_path_of_format_1_open_whole():
    note, line, correction, rejected = roadvggt.Workspace(FORMAT_1).stored.features.values()
    assert note.text == "worn é"
    assert (line.pattern, line.width_m) == ("solid", 0.16)
    assert correction.label == "manhole"
    assert rejected.status == "rejected"
    np.testing.assert_allclose(note.points, Street().point(np.array([8.0]), np.zeros(1)), atol=1e-3)
    assert roadvggt.CameraPath.load(FORMAT_1 / "path.json").seconds == 0.5


def test_a_newer_format_is_refused_by_name_and_never_overwritten(short_road, short_map, tmp_path):
    folder = shutil.copytree(short_map, tmp_path / "map")
    (folder / "manifest.json").write_text('{"format_version": 99}')
    for attempt in (open_map, short_road.save):
        with pytest.raises(RoadError, match="format version 99"):
            attempt(folder)


@pytest.mark.parametrize("name", ["gaussians.npz", "poses.json", "manifest.json"])
def test_a_damaged_file_is_named(name, short_map, tmp_path):
    path = shutil.copytree(short_map, tmp_path / "map") / name
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(RoadError, match=name):
        open_map(path.parent)


@pytest.mark.parametrize("name", ["poses.json", "manifest.json"])
def test_saving_never_replaces_someone_elses_file(name, short_road, tmp_path):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(RoadError, match=name):
        short_road.save(tmp_path)
    assert files(tmp_path) == {Path(name): b'{"mine": 1}'}


@pytest.fixture
def earlier_and_later(short_map, short_log, tmp_path):
    folder = shutil.copytree(short_map, tmp_path / "map")
    (folder / "bev/notes.txt").write_text("mine")
    return folder, roadvggt.reconstruct(roadvggt.open_log(short_log), resolution=0.2)


def test_a_save_stopped_while_moving_files_is_completed_on_opening(earlier_and_later, monkeypatch):
    folder, later = earlier_and_later
    replace = Path.replace

    def interrupted(self, target):
        if self.name == "poses.json":
            raise KeyboardInterrupt
        return replace(self, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupted)
        later.save(folder)
    assert open_map(folder).surface.resolution == 0.2
    assert (folder / "bev/notes.txt").read_text() == "mine"
