"""The generated street, written as a plain-folder log. `Street.truth` gives its exact heights, classes and colours."""

from roadvggt.demo.drive import LANE_M, cached_demo, write_demo
from roadvggt.demo.rig import CAMERAS

__all__ = ["CAMERAS", "LANE_M", "cached_demo", "write_demo"]
