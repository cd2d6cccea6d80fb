"""A Gaussian as one row of numbers that can all be averaged alike. An [N,COLUMNS] array of them is called `values`."""

MEAN = slice(0, 3)
"""Metres from the local origin."""
Z = 2
COLOR = slice(3, 6)
OPACITY = 6
SCALE = slice(7, 10)
"""Standard deviations in metres: `FLAT_SCALE`, then `THICKNESS`, which is 0 for a flat Gaussian."""
FLAT_SCALE = slice(7, 9)
THICKNESS = 9
ORIENTATION = slice(10, 14)
"""As `gaussians.orientations` gives it."""
TRUST = slice(14, 17)
"""How well the spot was seen: `VIEWS`, `FOOTPRINT` and `DISAGREEMENT`."""
VIEWS = 14
FOOTPRINT = 15
"""Metres of ground in a pixel of the sharpest view."""
DISAGREEMENT = 16
"""The RMS difference between views, in log brightness."""
COLUMNS = TRUST.stop

COVER = 0.5
"""The scale, as a share of the spacing of a lattice of Gaussians, at which each closes up with its neighbours."""
OPAQUE = 0.99
"""The opacity of the ground. It is short of 1 so that it has a logit for the head to move."""
