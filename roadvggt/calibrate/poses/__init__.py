"""Refining poses: levelling on the ground's heights, then aligning views on its texture."""
