"""Each export, read back by something other than what wrote it."""

import io
import json
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import plyfile
import pygltflib
import pytest
import shapely
from PIL import Image

from roadvggt import CameraPath, RoadError, Workspace, export_map, open_log, reconstruct
from roadvggt.cli.main import main
from roadvggt.core import classes
from roadvggt.core.pictures import read_ids
from roadvggt.export.video import save_path


def exported(folder, kind):
    main(["export", "--map", str(folder), "--format", kind, "--out", f"out.{kind}"])
    return f"out.{kind}"


def test_ply_is_a_standard_splat_file_with_corrected_labels(own_map, short_street):
    work = Workspace(own_map)
    work.stored.add(
        "correction", short_street.point(np.array([6.0, 9, 9]), np.array([-3.0, -3, -1])), label="crosswalk"
    )
    splats, g = plyfile.PlyData.read(exported(own_map, "ply"))["vertex"], work.road.gaussians
    np.testing.assert_array_equal(splats["z"], g.means[:, 2])
    np.testing.assert_allclose(0.5 + splats["f_dc_1"] / (2 * np.sqrt(np.pi)), g.colors[:, 1], atol=1e-5)
    np.testing.assert_allclose(1 / (1 + np.exp(-splats["opacity"])), g.opacities, atol=2e-3)
    assert np.median(np.exp(splats["scale_0"])) == pytest.approx(0.035, abs=0.007)
    assert np.exp(splats["scale_2"]).max() < 1e-3
    assert (splats["label"] != g.labels.numpy()).sum() * 0.05**2 == pytest.approx(3, rel=0.15)


def test_glb_lies_on_the_street_and_wears_its_colours(own_map, short_street):
    glb = pygltflib.GLTF2.load(exported(own_map, "glb"))

    def data(view):
        return glb.binary_blob()[glb.bufferViews[view].byteOffset :][: glb.bufferViews[view].byteLength]

    points, colors = [], []
    for (part,) in (mesh.primitives for mesh in glb.meshes):
        points.append(np.frombuffer(data(glb.accessors[part.attributes.POSITION].bufferView), "<f4").reshape(-1, 3))
        u, v = (
            (np.frombuffer(data(glb.accessors[part.attributes.TEXCOORD_0].bufferView), "<f4").reshape(-1, 2) * 256)
            .astype(int)
            .T
        )
        texture = glb.textures[glb.materials[part.material].pbrMetallicRoughness.baseColorTexture.index]
        colors.append(np.asarray(Image.open(io.BytesIO(data(glb.images[texture.source].bufferView))))[v, u, :3])
    points = np.concatenate(points).astype(float)
    heights, _, truth = short_street.truth(points)
    assert np.median(np.abs(points[:, 2] - heights)) < 0.02
    assert np.corrcoef(np.concatenate(colors).ravel(), truth.ravel())[0, 1] > 0.8
    node = next(node for node in glb.nodes if node.mesh is not None)
    assert (np.reshape(node.matrix, (4, 4)).T @ (0, 0, 1, 0)).tolist() == [0, 1, 0, 0]


def test_gpkg_and_geojson_hold_what_was_kept(own_map):
    notes = Workspace(own_map).annotations
    note = notes.add("note", np.array([[5.0, 1, 0.25]]), text="'); drop table é")
    notes.set(next(f.id for f in notes.kept() if f.kind == "line"), status="rejected")
    with closing(sqlite3.connect(exported(own_map, "gpkg"))) as database:
        ((blob, text),) = database.execute("select geom, text from note")
        assert database.execute("select count(*) from line").fetchone() == (
            sum(f.kind == "line" for f in notes.kept()),
        )
    envelope = (0, 32, 48, 48, 64)[blob[3] >> 1 & 7]
    assert (shapely.from_wkb(blob[8 + envelope :]).coords[0], text) == (note.points[0], note.text)
    content = json.loads((own_map.parent / exported(own_map, "geojson")).read_text())
    assert "Local metres" in content["coordinate_system"]
    assert {f["id"] for f in content["features"]} == {f.id for f in notes.kept()}


def test_a_kitti_export_lies_beside_its_gps_track(real_data, tmp_path):
    reconstruct(open_log(real_data / "kitti-raw"), frames="6:16").save(tmp_path)
    for kind in ("geojson", "gpkg"):
        export_map(Workspace(tmp_path), kind, tmp_path / f"out.{kind}")
    rows = json.loads((tmp_path / "out.geojson").read_text())["features"]
    lines = np.concatenate([f["geometry"]["coordinates"] for f in rows if f["properties"]["pattern"] == "dashed"])
    latitude, longitude, altitude = np.loadtxt(sorted(real_data.glob("kitti-raw/*/*/oxts/data/*.txt"))[14])[:3]
    metres = (lines - (longitude, latitude, altitude)) * (111_200 * np.cos(np.radians(latitude)), 111_200, 1)
    assert np.linalg.norm(metres, axis=1).min() < 3.5  # half a lane to the side, and vertices 4 m apart
    with closing(sqlite3.connect(tmp_path / "out.gpkg")) as database:
        assert set(database.execute("select srs_id from gpkg_contents")) == {(32632,)}


@pytest.mark.parametrize("kind", ["ply", "glb", "gpkg", "geojson"])
def test_an_export_replaces_an_earlier_one_but_nothing_else(kind, own_map):
    path = own_map.parent / exported(own_map, kind)
    exported(own_map, kind)
    path.write_text("mine")
    with pytest.raises(SystemExit, match="not one of our exports"):
        exported(own_map, kind)
    assert path.read_text() == "mine"


def test_projected_labels_match_each_pictures_own(own_map, short_log):
    main(["project", "--map", str(own_map), "--out", "labels"])
    for view in open_log(short_log).views:
        ours = read_ids(own_map.parent / "labels" / view.loader.file.relative_to(short_log).with_suffix(".png"))
        theirs = classes.FROM_VISTAS[read_ids(view.labels)]
        assert not ours[theirs == classes.MOVABLE].any()
        assert (ours == theirs)[ours > 0].mean() > 0.93
        assert (ours > 0).mean() > 0.3


def test_a_video_follows_the_lane_shift_or_a_saved_path(own_map):
    def frames(*flags):
        main(["render", "--map", str(own_map), "--out=-x; y.mp4", "--size", "320", "180", "--fps", "4", *flags])
        video = cv2.VideoCapture(str(own_map.parent / "-x; y.mp4"))
        return np.array([video.read()[1] for _ in range(int(video.get(cv2.CAP_PROP_FRAME_COUNT)))], float)

    shifted = frames("--lane-shift", "3.5")
    assert shifted.shape == (7, 180, 320, 3)
    assert np.abs(shifted - frames()).mean() > 3
    save_path(Workspace(own_map).road.drive_path(3.5), "path.json")
    assert np.abs(shifted - frames("--path", "path.json")).mean() < 0.1
    with pytest.raises(RoadError, match="not a camera path"):
        (own_map.parent / "path.json").write_text('{"format_version": 2}')
        CameraPath.load("path.json")
