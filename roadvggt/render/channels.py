"""The channels of the [H,W,5] float32 image that every rasteriser gives."""

DEPTH = 3
"""Metres along the camera's axis. Like red, green and blue before it, it is multiplied by alpha."""
ALPHA = 4
CHANNELS = 5
