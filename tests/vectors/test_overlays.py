"""GeoJSON files and nuScenes' HD map, as lines over a map."""

import json

import numpy as np
import pytest
import shapely
from support import unavailable
from writers import write_kitti_raw, write_nuscenes

from roadvggt import RoadError, Workspace, export_map, open_log, reconstruct
from roadvggt.vectors.hd_map import read_hd_map
from roadvggt.vectors.overlays import read_geojson


def test_geojson_in_wgs84_lands_where_it_came_from(short_log, tmp_path):
    log_with_crs = open_log(write_kitti_raw(open_log(short_log), tmp_path))
    reconstruct(log_with_crs).save(tmp_path / "map")
    work = Workspace(tmp_path / "map")
    export_map(work, "geojson", tmp_path / "a.geojson")
    found = np.concatenate(read_geojson(tmp_path / "a.geojson", work.road))
    for feature in work.annotations.kept():
        assert np.linalg.norm(found - feature.points[0][:2], axis=1).min() < 0.002
    (tmp_path / "far.geojson").write_text('{"type": "Point", "coordinates": [49.0, 8.4]}')
    with pytest.raises(RoadError, match="longitude and latitude"):
        read_geojson(tmp_path / "far.geojson", work.road)


def write_expansion(root):
    """A map with one divider, and a walkway that has a hole and an empty hole."""
    layers = "polygon drivable_area road_segment road_block lane ped_crossing walkway stop_line"
    layers += " carpark_area road_divider traffic_light lane_connector"
    content = {name: [] for name in layers.split()}
    content |= {"version": "1.3", "canvas_edge": [100, 100], "arcline_path_3": {}, "connectivity": {}}
    corners = {"a": (1, 2), "b": (9, 2), "c": (9, 8), "d": (1, 8), "e": (3, 4), "f": (5, 4), "g": (5, 6)}
    content["node"] = [{"token": token, "x": x, "y": y} for token, (x, y) in corners.items()]
    content["line"] = [{"token": "l", "node_tokens": ["a", "c"]}]
    content["lane_divider"] = [{"token": "d", "line_token": "l", "lane_divider_segments": []}]
    holes = [{"node_tokens": list("efg")}, {"node_tokens": []}]
    content["polygon"] = [{"token": "p", "exterior_node_tokens": list("abcd"), "holes": holes}]
    content["walkway"] = [{"token": "w", "polygon_token": "p"}]
    (root / "maps/expansion").mkdir(parents=True)
    (root / "maps/expansion/boston-seaport.json").write_text(json.dumps(content))


def test_the_hd_map_agrees_with_the_devkit(short_log, tmp_path):
    try:
        from nuscenes.map_expansion.map_api import NuScenesMap
    except ImportError:
        unavailable("nuscenes-devkit is not installed")
    root = write_nuscenes(open_log(short_log), tmp_path)
    road = reconstruct(open_log(root, "scene-0001"))
    with pytest.raises(RoadError, match="map expansion"):
        read_hd_map(road, root)
    write_expansion(root)
    devkit = NuScenesMap(str(root), "boston-seaport")
    theirs = shapely.union(devkit.extract_line("l"), devkit.extract_polygon("p").boundary)
    ours = shapely.MultiLineString(read_hd_map(road, root))
    assert ours.length == pytest.approx(theirs.length)
    assert ours.hausdorff_distance(theirs) < 1e-9
