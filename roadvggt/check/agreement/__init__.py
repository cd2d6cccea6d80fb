"""Checking a solved drive: how well its views agree, where they do not, and why.

- `links` draws pairs of views on the ground and compares them, tile by tile in `tiles`.
- `steps` chooses those pairs along the drive, and `stretches` turns their outcomes into verdicts.
- `lens` and `standing` look for faults of a whole camera under which its views still agree with one another.
- `causes` tries common mistakes on a drive whose views disagree, to name the likeliest.
"""
