"""Each stage by itself on a log with one known flaw, which it mends, and which `--without` leaves as it is."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from roadvggt import open_log
from roadvggt.core import classes
from roadvggt.core.columns import COLUMNS
from roadvggt.core.pictures import read_rgb, write_picture
from roadvggt.core.poses import rigid
from roadvggt.core.settings import FusionSettings, PredictionSettings
from roadvggt.demo import LANE_M
from roadvggt.fusion.dense import DenseCache, DenseChunk, encode_records
from roadvggt.geometry.height_field import CELL_M
from roadvggt.pipeline import pose_stages, stages
from roadvggt.pipeline.drive import Geometry, open_drive
from roadvggt.pipeline.gaussians import view_prior
from roadvggt.pipeline.models import choose_models
from roadvggt.pipeline.reconstruction import predict
from roadvggt.pipeline.solution import Solution
from roadvggt.pipeline.views import read_pictures
from roadvggt.runtime.context import default_runtime
from roadvggt.segment.builtin import BuiltinSegmenter

SPOILED_PICTURE = "cameras/front/000.500.jpg"


def drive_of(log, *without, **settings):
    runtime = default_runtime()
    settings = PredictionSettings(without=without, **settings)
    return open_drive(log, settings, choose_models(log, settings, runtime), runtime)


def as_logged(drive):
    return Geometry(drive.logged_frames, pose_stages.rough_ground(drive, drive.logged_frames))


def displaced(log, shifts):
    frames = [frame.moved(rigid(None, shift)) for frame, shift in zip(log.frames, shifts, strict=True)]
    return replace(log, frames=frames)


def positions(frames):
    return np.array([frame.position for frame in frames])


def heights_at(field, points):
    x, y = ((points[:, :2] - field.corner) / CELL_M).astype(int).T
    return field.heights[x, y]


def number_of(views, view_id):
    return [view.id for view in views.used].index(view_id)


def test_level_finds_the_true_heights(short_log):
    log = open_log(short_log)
    errors = np.array([0.2, -0.1, 0.05, -0.15])
    spoiled = displaced(log, np.outer(errors, (0, 0, 1)))

    def height_errors(*without):
        drive = drive_of(spoiled, *without)
        return (positions(pose_stages.level_poses(drive, drive.logged_frames)) - positions(log.frames))[:, 2]

    np.testing.assert_allclose(height_errors(), 0, atol=0.005)
    np.testing.assert_allclose(height_errors("level"), errors)


def test_pool_gives_a_frame_with_no_sweep_its_neighbours_ground(short_log, short_street):
    log = open_log(short_log)
    log.frames[1] = replace(log.frames[1], sweeps=())
    lane = short_street.point(np.linspace(5, 12, 20), np.full(20, LANE_M))
    pooled = as_logged(drive_of(log)).ground.under(1)
    alone = as_logged(drive_of(log, "pool")).ground.under(1)
    np.testing.assert_allclose(heights_at(pooled, lane), lane[:, 2], atol=0.015)
    assert np.isnan(heights_at(alone, lane)).all()


def test_align_brings_a_frame_back_into_line(short_log, short_street):
    log = open_log(short_log)
    left = short_street.pose(0, 0)[:3, 1]
    offsets = np.array([0, 0.09, 0, 0])
    spoiled = displaced(log, np.outer(offsets, left))

    def second_frames_offset(*without):
        drive = drive_of(spoiled, *without)
        geometry = pose_stages.align_poses(drive, read_pictures(drive), as_logged(drive))
        across = (positions(geometry.frames) - positions(log.frames)) @ left
        return across[1] - across[[0, 2]].mean()

    assert second_frames_offset() == pytest.approx(0, abs=0.015)
    assert second_frames_offset("align") == pytest.approx(0.09)


def test_kerbs_keeps_a_step_where_the_lidars_rings_are_far_apart(short_log, short_street):
    along = np.linspace(22, 30, 80)  # the drive ends at 10.5 m
    gutter = short_street.point(along, np.full(80, -3.7))
    pavement = short_street.point(along, np.full(80, -4.3))
    true_step = np.mean(pavement[:, 2] - gutter[:, 2])

    def step(*without):
        drive = drive_of(open_log(short_log), "align", *without)
        field = pose_stages.align_poses(drive, read_pictures(drive), as_logged(drive)).ground.under(3)
        return np.nanmean(heights_at(field, pavement) - heights_at(field, gutter))

    assert step() == pytest.approx(true_step, abs=0.03)
    assert step("kerbs") < true_step - 0.04


def test_exposure_undoes_a_pictures_gain(short_log, own_log):
    write_picture(own_log / SPOILED_PICTURE, (0.6 * read_rgb(own_log / SPOILED_PICTURE)).astype(np.uint8))

    def gain_over_the_rest(folder, *without):
        drive = drive_of(open_log(folder), *without)
        views = read_pictures(drive)
        log_gains = stages.even_exposure(drive, views, as_logged(drive)).log_gains.mean(1)
        number = number_of(views, SPOILED_PICTURE)
        return np.exp(log_gains[number] - np.delete(log_gains, number).mean())

    # Gains are solved on colours with a little added to them, which shrinks a ratio by up to a tenth.
    assert gain_over_the_rest(own_log) / gain_over_the_rest(short_log) == pytest.approx(1 / 0.6, rel=0.1)
    assert gain_over_the_rest(own_log, "exposure") == 1


def test_consensus_takes_the_weight_from_a_shadow_that_one_picture_has(own_log, short_street):
    log = open_log(own_log)
    spot = short_street.point(np.array([15.0]), np.array([LANE_M]))
    row, column = log.frames[1].view(SPOILED_PICTURE).pinhole().project(spot).nearest_pixels()
    rgb = read_rgb(own_log / SPOILED_PICTURE)
    cv2.ellipse(rgb, (int(column[0]), int(row[0])), (35, 8), 0, 0, 360, (15, 15, 15), -1)
    write_picture(own_log / SPOILED_PICTURE, rgb)

    def prior(*without):
        drive = drive_of(log, *without)
        views = read_pictures(drive)
        geometry = as_logged(drive)
        solution = Solution(drive, views, geometry, stages.even_exposure(drive, views, geometry))
        return view_prior(solution, number_of(views, SPOILED_PICTURE))

    judged = prior()
    weight_kept = np.exp(judged.logits - prior("consensus").logits)
    from_spot_m = np.linalg.norm(judged.values[:, :2] - spot[0, :2], axis=1)
    assert weight_kept[from_spot_m < 0.3].max() < 0.01
    assert np.median(weight_kept[from_spot_m > 3]) > 0.9


def test_tidy_draws_the_kerbs_that_the_segmenter_misses(own_log, short_street, monkeypatch):
    segment = BuiltinSegmenter.__call__

    def blind_to_kerbs(*arguments):
        labels = segment(*arguments)
        labels[labels == classes.CURB] = classes.SIDEWALK
        return labels

    monkeypatch.setattr(BuiltinSegmenter, "__call__", blind_to_kerbs)

    def kerb_recall(*without):
        drive = drive_of(open_log(own_log), *without, segmenter="builtin")
        views = read_pictures(drive)
        geometry = as_logged(drive)
        appearance = stages.even_exposure(drive, views, geometry)
        atlases = stages.tidy_labels(drive, views, geometry, appearance)
        prior = view_prior(Solution(drive, views, geometry, appearance, atlases), 0)
        _, true_labels, _ = short_street.truth(prior.values[:, :3].astype(float))
        return np.mean(prior.labels[true_labels == classes.CURB] == classes.CURB)

    assert kerb_recall() > 0.6
    assert kerb_recall("tidy") == 0


@pytest.mark.parametrize(("without", "winner"), [((), classes.TERRAIN), (("vote",), classes.ROAD)])
def test_vote_lets_one_confident_view_outvote_two_others(without, winner, short_log):
    values = np.full((3, COLUMNS), 0.01, np.float32)
    logits = np.float32([0, 0, 2])
    labels = np.uint8([classes.ROAD, classes.ROAD, classes.TERRAIN])
    one_cell = DenseCache((DenseChunk.of([encode_records(values, logits, labels, compact=True)]),))
    real = predict(open_log(short_log), PredictionSettings(), default_runtime())
    made_up = replace(
        real, settings=PredictionSettings(without=without), prediction=replace(real.prediction, dense=one_cell)
    )
    assert made_up.fuse(FusionSettings()).gaussians.labels.tolist() == [winner]
