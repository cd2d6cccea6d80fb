"""Semantic segmentation: from a picture to a class for each pixel."""
