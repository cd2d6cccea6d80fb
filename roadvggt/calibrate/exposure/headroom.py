"""Headroom: lowering gains where they would burn the ground out to white.

A camera stops down for sunlit asphalt, and the gains undo that. So around such ground all views are darkened
together, and so gradually that no seam shows.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from roadvggt.calibrate.exposure.gains import Exposure
from roadvggt.calibrate.exposure.observations import DARK, Observations, ObservationTiles
from roadvggt.core.grid import cell_keys, runs_of

_SQUARE_M = 8.0
"""The ground is judged in squares of this side, several to a tile of observations."""
_BRIGHT_PERCENTILE = 99.5
"""So much of a square must stay under white. The rest may be paint, glints and noise."""
_MIN_OBSERVATIONS = 200
"""A square with fewer is on the rim, and does not count."""
_FALL_OFF_M = 40.0
"""The darkening fades over this distance. A view takes in far less, so it differs little from its neighbours."""
_LOG_WHITE = np.log(1 + DARK)


def with_headroom(exposure: Exposure, tiles: ObservationTiles, eyes: np.ndarray) -> Exposure:
    """With lower gains for the pictures, taken from [views,3] positions, that are near burnt-out ground."""
    burns = np.concatenate(list(tiles.each(partial(_burns_in_tile, exposure))))
    darkening = np.zeros(len(eyes))
    if len(burns):
        pairs = KDTree(eyes).sparse_distance_matrix(KDTree(burns[:, :3]), 2 * _FALL_OFF_M, output_type="ndarray")
        shares = np.exp(-((pairs["v"] / _FALL_OFF_M) ** 4))
        np.maximum.at(darkening, pairs["i"], shares * burns[pairs["j"], 3])
    solution = exposure.solution.copy()
    solution[: len(eyes)] -= darkening[:, None]
    return replace(exposure, solution=solution)


def _burns_in_tile(exposure: Exposure, observations: Observations) -> np.ndarray:
    """[B,4] the centre of each square that would burn out, and by how much log brightness."""
    log_colors = observations.log_colors() + exposure.log_gains[observations.views]
    log_colors += exposure.field_log_gains(observations)
    brightest = observations.spot_means(log_colors.max(1), observations.samples.fades / observations.samples.areas)
    points = observations.samples.points
    burns = []
    for rows in runs_of(cell_keys(points[:, :2], _SQUARE_M)):
        overshoot = np.percentile(brightest[rows], _BRIGHT_PERCENTILE) - _LOG_WHITE
        if len(rows) >= _MIN_OBSERVATIONS and overshoot > 0:
            burns.append([*points[rows].mean(0), overshoot])
    return np.reshape(burns, (-1, 4))
