"""Refining poses: levelling on the ground's heights, then aligning views on its texture.

The three solves are `level`, `loops` and `align`. The last two repeat the same steps: `pairs` chooses views, `overlaps`
draws each as an `ortho` and finds their `matches`, and `motions` solves those for the `unknowns`.

Before that, `loops` finds `passes` over one place and lays them together by a `wide_search` on their `texture`.
`drift` spreads the gaps along the drive.

Flaws that are too large for those are mended first. `noise` measures a log's, `steady` smooths its poses and `track`
then follows the pictures. Without LiDAR, `rig_height` finds the ground and `turn_clock` the cameras' clock. `path`
poses a sensor at another time.
"""
