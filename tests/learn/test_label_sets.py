import numpy as np
import pytest

from roadvggt import RoadError
from roadvggt.core.classes import CURB, MARKING, MOVABLE, NONE, PICTURE_NAMES, ROAD, SIDEWALK
from roadvggt.learn.class_sets import ANY, class_set
from roadvggt.learn.label_sets import allowed_by_id, read_label_set


def test_a_class_that_a_set_does_not_name_is_allowed_where_its_labellers_hid_it():
    coarse = allowed_by_id({1: "Road", 2: "sidewalk"})
    assert coarse[1] & class_set(MARKING)
    assert coarse[2] == class_set(SIDEWALK, CURB)

    fine = allowed_by_id({1: "road", 2: "sidewalk", 3: "marking", 4: "kerb"})
    assert not fine[1] & class_set(MARKING)
    assert fine[2] == class_set(SIDEWALK)

    kerbs_only = allowed_by_id({2: "construction--barrier--curb"})
    assert kerbs_only[255] & class_set(ROAD, CURB) == class_set(ROAD)


@pytest.mark.parametrize(
    ("name", "allowed"),
    [
        ("marking--general", class_set(MARKING)),
        ("Lane Marking - General", class_set(MARKING)),
        ("object--vehicle--boat", class_set(MOVABLE)),
        ("Truck_Bus", class_set(MOVABLE)),
        ("construction--flat--parking", class_set(ROAD, MARKING)),
        ("Sky", class_set(NONE)),
    ],
)
def test_our_own_names_and_those_of_other_data_sets_are_known(name, allowed):
    table = allowed_by_id(dict(enumerate(PICTURE_NAMES)) | {100: name})
    assert table[100] == allowed
    assert np.array_equal(table[: len(PICTURE_NAMES)], 1 << np.arange(len(PICTURE_NAMES)))


def test_the_negative_id_of_cityscapes_leaves_id_255_unlabelled():
    assert allowed_by_id({7: "road", -1: "license plate"})[255] == ANY


def test_a_set_without_class_names_is_refused(tmp_path):
    (tmp_path / "classes.json").write_text('["road"]')
    with pytest.raises(RoadError, match=r"classes\.json"):
        read_label_set(tmp_path)
