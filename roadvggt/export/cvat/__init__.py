"""Handing a map to CVAT as tiles with pre-labels ("CVAT for images 1.1"), and taking the edits back.

`write` makes the task and records the `handover`. `importing` brings it back: `read` parses its shapes, `pairing` works
out which feature each belongs to, `assembly` makes their outlines whole, `tracking` gives the features as the task now
has them, and `merger` merges those with the map's own.
"""
