import json

import numpy as np

from roadvggt.core import classes


def test_vistas_ids_and_names_agree_with_the_data_sets_own_list(real_data):
    names = json.loads((real_data / "segmentation/vistas_full/classes.json").read_text())
    by_name = {int(number): classes.class_of_vistas_name(name.split("--")[-1]) for number, name in names.items()}
    ids = [number for number in by_name if number != 255]
    assert [by_name[number] for number in ids] == classes.FROM_VISTAS[ids].tolist()
    assert set(np.unique(classes.FROM_VISTAS[ids])) == {*range(len(classes.NAMES)), classes.MOVABLE}
