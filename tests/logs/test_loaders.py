"""Getting pictures and points from wherever a log keeps them."""

import json
import os
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from roadvggt import RoadError, open_log, reconstruct
from roadvggt.core.pictures import read_ids, read_rgb, read_size
from roadvggt.logs.loaders import PointFile
from roadvggt.logs.log import SpinMotion, Sweep
from roadvggt.runtime.fingerprint import NOT_AN_INPUT


@dataclass(frozen=True, eq=False)
class StackedPicture:
    """A `PictureLoader` for one of the pictures in an [N,H,W,3] .npy file."""

    file: Path
    index: int
    stack: np.ndarray = field(metadata=NOT_AN_INPUT)
    """The file, mapped."""

    @property
    def location(self):
        return f"{self.file}, picture {self.index}"

    def read_size(self):
        _, height, width, _ = self.stack.shape
        return width, height

    def read_rgb(self):
        return np.array(self.stack[self.index])


def with_pictures_stacked(log, path):
    np.save(path, [view.read() for view in log.views])
    stack = np.load(path, mmap_mode="r")
    stacked = {
        view.id: replace(view, id=f"{path.name}/{index}", loader=StackedPicture(path, index, stack))
        for index, view in enumerate(log.views)
    }
    frames = [replace(frame, views=tuple(stacked[view.id] for view in frame.views)) for frame in log.frames]
    return replace(log, frames=frames)


def test_pictures_that_are_not_files_give_the_same_map_and_are_listed_by_their_ids(own_log, short_road, tmp_path):
    log = with_pictures_stacked(open_log(own_log), own_log / "pictures.npy")
    for picture in own_log.glob("cameras/*/*.jpg"):
        picture.unlink()

    road = reconstruct(log)
    for column in fields(road.gaussians):
        np.testing.assert_array_equal(getattr(road.gaussians, column.name), getattr(short_road.gaussians, column.name))

    road.save(tmp_path / "map")
    rows = json.loads((tmp_path / "map/poses.json").read_text())
    assert [row["file"] for row in rows if "camera" in row] == [f"pictures.npy/{index}" for index in range(8)]


@pytest.mark.parametrize("mode", ["L", "I;16", "RGBA", "P"])
def test_pictures_of_any_mode(mode, tmp_path):
    grey = np.arange(256, dtype=np.uint8).reshape(16, 16)
    picture = Image.fromarray(grey * np.uint16(257)) if mode == "I;16" else Image.fromarray(grey).convert(mode)
    picture.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_rgb(tmp_path / "a.png"), np.dstack([grey] * 3))


def exif_of(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize("orientation", range(10))
def test_a_picture_is_read_as_it_is_shown(orientation, tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(np.arange(24, dtype=np.uint8).reshape(4, 6)).save(path, exif=exif_of(orientation))
    shown = ImageOps.exif_transpose(Image.open(path))
    assert read_size(path) == shown.size
    np.testing.assert_array_equal(read_rgb(path)[..., 0], shown)
    np.testing.assert_array_equal(read_ids(path), shown)


@pytest.mark.parametrize(
    ("quarter_turns", "exif"), [(1, exif_of(6)), (2, exif_of(3)), (0, exif_of(6)), (0, b"Exif\0\0damaged")]
)
def test_a_jpegs_orientation_counts_unless_the_rig_is_for_its_stored_size(quarter_turns, exif, own_log):
    view = open_log(own_log).views[0]
    upright = view.read()
    Image.fromarray(np.rot90(upright, quarter_turns)).save(view.loader.file, exif=exif, quality=98)
    assert np.abs(open_log(own_log).views[0].read().astype(int) - upright).mean() < 2


def test_oversized_input_is_refused_before_it_is_read(own_log):
    frame = open_log(own_log).frames[0]
    view = frame.views[0]
    sweep = frame.sweeps[0]
    Image.new("1", (9000, 9000)).save(view.loader.file, "PNG")
    os.truncate(sweep.loader.file, 16 << 30)
    for read in (view.read, sweep.points):
        with pytest.raises(RoadError, match="over the limit"):
            read()
    sweep.loader.file.unlink()


def test_a_sweep_is_corrected_for_motion_by_its_azimuth(tmp_path):
    ahead_left_and_right = np.float32([[10, 0, 0, 0], [0, 10, 0, 0], [0, -10, 0, 0]])
    ahead_left_and_right.tofile(tmp_path / "a.bin")
    a_metre_ahead = SpinMotion(shift=np.array([1.0, 0, 0]), rotvec=np.zeros(3))
    sweep = Sweep(
        id="a.bin", loader=PointFile(tmp_path / "a.bin"), time_s=0, world_from_lidar=np.eye(4), motion=a_metre_ahead
    )
    # The left is scanned a quarter of a turn early, when the car was a quarter of a metre further back.
    np.testing.assert_allclose(sweep.points()[:, 0], [10, -0.25, 0.25])
