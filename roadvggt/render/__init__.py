"""Rendering: Gaussians to pictures.

`painter.py` makes a finished picture. It takes the Gaussians in view from `detail.py`, and draws them with the
rasteriser that `backend.py` chooses.
"""
