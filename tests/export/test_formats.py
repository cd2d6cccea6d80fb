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

DEGREE_M = 111_200
"""Of latitude."""


def exported(folder, kind):
    main(["export", "--map", str(folder), "--format", kind, "--out", f"out.{kind}"])
    return f"out.{kind}"


def test_ply_is_a_standard_splat_file_with_corrected_labels(own_map, short_street):
    work = Workspace(own_map)
    triangle = short_street.point(np.array([6.0, 9, 9]), np.array([-3.0, -3, -1]))
    work.stored.add("correction", triangle, label="crosswalk")
    splats = plyfile.PlyData.read(exported(own_map, "ply"))["vertex"]
    gaussians = work.road.gaussians
    np.testing.assert_array_equal(splats["z"], gaussians.means[:, 2])
    np.testing.assert_allclose(0.5 + splats["f_dc_1"] / (2 * np.sqrt(np.pi)), gaussians.colors[:, 1], atol=1e-5)
    np.testing.assert_allclose(1 / (1 + np.exp(-splats["opacity"])), gaussians.opacities, atol=2e-3)
    assert np.median(np.exp(splats["scale_0"])) == pytest.approx(0.035, abs=0.007)
    assert np.exp(splats["scale_2"]).max() < 1e-3
    corrected_m2 = (splats["label"] != gaussians.labels.numpy()).sum() * work.road.surface.resolution**2
    assert corrected_m2 == pytest.approx(shapely.Polygon(triangle).area, rel=0.15)


def glb_bytes(glb, view_number):
    view = glb.bufferViews[view_number]
    return glb.binary_blob()[view.byteOffset : view.byteOffset + view.byteLength]


def glb_floats(glb, accessor_number, columns):
    content = glb_bytes(glb, glb.accessors[accessor_number].bufferView)
    return np.frombuffer(content, "<f4").reshape(-1, columns)


def glb_vertex_colors(glb, primitive):
    texture_number = glb.materials[primitive.material].pbrMetallicRoughness.baseColorTexture.index
    image = glb.images[glb.textures[texture_number].source]
    texture = Image.open(io.BytesIO(glb_bytes(glb, image.bufferView)))
    u, v = (glb_floats(glb, primitive.attributes.TEXCOORD_0, 2) * texture.size).astype(int).T
    return np.asarray(texture)[v, u, :3]


def test_glb_lies_on_the_street_and_wears_its_colours(own_map, short_street):
    glb = pygltflib.GLTF2.load(exported(own_map, "glb"))
    assert all(len(mesh.primitives) == 1 for mesh in glb.meshes)
    primitives = [mesh.primitives[0] for mesh in glb.meshes]
    points = np.concatenate([glb_floats(glb, primitive.attributes.POSITION, 3) for primitive in primitives])
    colors = np.concatenate([glb_vertex_colors(glb, primitive) for primitive in primitives])
    true_heights, _, true_colors = short_street.truth(points.astype(float))
    assert np.median(np.abs(points[:, 2] - true_heights)) < 0.02
    assert np.corrcoef(colors.ravel(), true_colors.ravel())[0, 1] > 0.8
    node = next(node for node in glb.nodes if node.mesh is not None)
    scene_from_mesh = np.reshape(node.matrix, (4, 4)).T
    assert (scene_from_mesh @ (0, 0, 1, 0)).tolist() == [0, 1, 0, 0]


def gpkg_geometry(blob):
    """It is well-known binary, after an 8-byte header and an envelope whose size the header's flags give."""
    envelope_kind = (blob[3] >> 1) & 0b111
    envelope_bytes = (0, 32, 48, 48, 64)[envelope_kind]
    return shapely.from_wkb(blob[8 + envelope_bytes :])


def test_gpkg_and_geojson_hold_what_was_kept(own_map):
    notes = Workspace(own_map).annotations
    note = notes.add("note", np.array([[5.0, 1, 0.25]]), text="'); drop table é")
    rejected, *kept_lines = [feature for feature in notes.kept() if feature.kind == "line"]
    notes.set(rejected.id, status="rejected")
    with closing(sqlite3.connect(exported(own_map, "gpkg"))) as database:
        ((blob, text),) = database.execute("select geom, text from note")
        (line_count,) = database.execute("select count(*) from line").fetchone()
    assert line_count == len(kept_lines)
    assert gpkg_geometry(blob).coords[0] == note.points[0]
    assert text == note.text
    content = json.loads((own_map.parent / exported(own_map, "geojson")).read_text())
    assert "Local metres" in content["coordinate_system"]
    assert {row["id"] for row in content["features"]} == {feature.id for feature in notes.kept()}


def test_a_kitti_export_lies_beside_its_gps_track(real_data, tmp_path):
    reconstruct(open_log(real_data / "kitti-raw"), frames="6:16").save(tmp_path)
    for kind in ("geojson", "gpkg"):
        export_map(Workspace(tmp_path), kind, tmp_path / f"out.{kind}")
    rows = json.loads((tmp_path / "out.geojson").read_text())["features"]
    dashed = [row for row in rows if row["properties"]["pattern"] == "dashed"]
    lon_lat = np.concatenate([row["geometry"]["coordinates"] for row in dashed])
    assert lon_lat.shape[1] == 2  # a third number would be a height above the ellipsoid, which KITTI's is not
    vertices = np.c_[lon_lat, np.concatenate([row["properties"]["heights_m"] for row in dashed])]
    gps_files = sorted(real_data.glob("kitti-raw/*/*/oxts/data/*.txt"))
    latitude, longitude, altitude = np.loadtxt(gps_files[14])[:3]
    metres_per_unit = (DEGREE_M * np.cos(np.radians(latitude)), DEGREE_M, 1)
    metres = (vertices - (longitude, latitude, altitude)) * metres_per_unit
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
        count = int(video.get(cv2.CAP_PROP_FRAME_COUNT))
        return np.array([video.read()[1] for _ in range(count)], float)

    shifted = frames("--lane-shift", "3.5")
    assert shifted.shape == (7, 180, 320, 3)
    assert np.abs(shifted - frames()).mean() > 3
    save_path(Workspace(own_map).road.drive_path(3.5), "path.json")
    assert np.abs(shifted - frames("--path", "path.json")).mean() < 0.1
    (own_map.parent / "path.json").write_text('{"format_version": 2}')
    with pytest.raises(RoadError, match="not a camera path"):
        CameraPath.load("path.json")
