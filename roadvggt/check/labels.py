"""Checking that label files hold Mapillary Vistas ids, and have their pictures' shape."""

from typing import NamedTuple

import numpy as np

from roadvggt.core import classes
from roadvggt.core.errors import RoadError
from roadvggt.core.findings import Finding
from roadvggt.core.pictures import read_ids
from roadvggt.logs.log import View

_VISTAS_CLASSES = 66
_UNLABELLED = 255
_MAX_SMALL_ID = 7
"""Ids up to this prove nothing: sets of a few classes use them, and in Vistas they are birds, kerbs and fences."""
_LEVEL_SINE = 0.15
"""A camera that is tilted by less than this is level."""
_SKY_SLOPE = 0.15
"""What a level camera sees this steeply above its axis is above the horizon."""
_MIN_GROUND_BELOW = 0.05
"""In the lowest third of at least one picture, there is this much ground or traffic."""
_MAX_GROUND_IN_SKY = 0.1
"""A hill or a bridge may put a little ground above the horizon."""


class _LabelSummary(NamedTuple):
    """What one label file would mean, were its ids Vistas'."""

    ground_below: float
    """The share of its lowest third that is ground or traffic."""
    ground_in_sky: float
    """The share of ground above the horizon. It is 0 where the horizon is not known."""
    highest_id: int


def check_labels(views: list[View]) -> Finding | None:
    """Of a few views that all have a label file."""
    summaries = []
    errors = []
    for view in views:
        try:
            summaries.append(_summarise(view))
        except RoadError as error:
            errors.append(str(error))
    if not summaries:
        return Finding(errors[0], "Labels are 8-bit PNGs of class ids, of the same shape as their pictures.")

    has_unknown_ids = max(summary.highest_id for summary in summaries) >= _VISTAS_CLASSES
    lacks_ground = max(summary.ground_below for summary in summaries) < _MIN_GROUND_BELOW
    has_ground_in_sky = np.mean([summary.ground_in_sky for summary in summaries]) > _MAX_GROUND_IN_SKY
    if has_unknown_ids or lacks_ground or has_ground_in_sky:
        mend = "Convert them to Mapillary Vistas v1.2 ids (road is 13), or use --segmenter builtin."
        return Finding(f"The labels, such as {views[0].labels}, seem to be of another class set.", mend)
    return None


def _summarise(view: View) -> _LabelSummary:
    assert view.labels is not None
    picture_size = view.loader.read_size()
    view.read_ids(view.labels, picture_size, _UNLABELLED)  # only to raise if their shapes differ
    ids = read_ids(view.labels)
    labels = classes.FROM_VISTAS[ids]
    is_ground = np.isin(labels, classes.GROUND)
    is_ground_or_traffic = (is_ground | (labels == classes.MOVABLE)) & (ids > _MAX_SMALL_ID)
    sky_rows = int(_sky_share(view, picture_size) * len(ids))
    return _LabelSummary(
        ground_below=is_ground_or_traffic[len(ids) * 2 // 3 :].mean(),
        ground_in_sky=is_ground[:sky_rows].mean() if sky_rows > 0 else 0,
        highest_id=int(ids[ids != _UNLABELLED].max(initial=0)),
    )


def _sky_share(view: View, picture_size: tuple[int, int]) -> float:
    """How much of a picture's height, from the top, is surely above the horizon."""
    camera = view.pinhole(picture_size)
    _, _, rise = camera.ahead
    if abs(rise) >= _LEVEL_SINE:
        return 0
    _, cy = camera.intrinsics[:2, 2]
    return (cy - _SKY_SLOPE * camera.fy) / camera.height
