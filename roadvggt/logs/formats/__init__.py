"""One file for each log format, beside the helpers that are named after it.

To add a format, copy the nearest: `kitti_odometry.py` for numbered frames, `argoverse.py` for sensors that keep their
own times, or `waymo_v2.py` for many pictures in one file. Keep the names that `logs.reader.Reader` asks for, and add
the module to `logs.READERS`.
"""
