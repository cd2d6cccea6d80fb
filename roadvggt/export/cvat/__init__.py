"""Handing a map to CVAT as tiles with pre-labels ("CVAT for images 1.1"), and taking the edits back.

`write` makes the task and records the `handover`. Coming back, `read` parses the task's shapes, `tracking` works out
which feature each belongs to, `assembly` makes them whole again, and `importing` merges them with the map's own.
"""
