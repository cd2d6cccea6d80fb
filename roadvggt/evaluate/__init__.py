"""Scoring a map against photos and LiDAR."""
