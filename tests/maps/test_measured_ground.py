import numpy as np

from roadvggt.core.poses import nudge, transform
from roadvggt.maps.measured_ground import MeasuredGround, pack_return_cells
from roadvggt.maps.survey import SensorPose, Survey

WORLD_FROM_EGO = nudge((500, -300, 40), (0, 0, 2))


def is_assumed(return_cells, points_in_ego):
    pose = WORLD_FROM_EGO.tolist()
    sweep = SensorPose(file="sweep", world_from_sensor=pose, frame=0, time_s=0, return_cells=return_cells)
    survey = Survey(poses=[sweep], trajectory=[pose], times_s=[0], models={}, warnings=[], timings={})
    return MeasuredGround(survey).is_assumed(transform(WORLD_FROM_EGO, np.array(points_in_ego, float))).tolist()


def test_heights_are_measured_near_a_return_and_on_its_deck():
    cells = pack_return_cells(np.array([[10.5, -4.5, 0.1], [40, 0, 0]]))
    assert is_assumed(cells, [(10.5, -4.5, 0), (11.4, -5.4, 0)]) == [False, False]
    assert is_assumed(cells, [(12.5, -4.5, 0), (10.5, 4.5, 0), (10.5, -4.5, -6), (40, 0, 0)]) == [True] * 4


def test_a_map_that_kept_no_returns_counts_all_that_its_sweeps_reached():
    assert is_assumed(None, [(20, 0, 0), (30, 0, 0)]) == [False, True]
