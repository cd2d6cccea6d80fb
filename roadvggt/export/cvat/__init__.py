"""Handing a map to CVAT as tiles with pre-labels ("CVAT for images 1.1"), and taking the edits back.

Two things make the way back hard. CVAT sees only square pictures, so a feature is cut up, and its shapes have no
lasting identity there. And the map may be edited, or reconstructed again, while the task is out.

The words:
    tile      one picture of the task: a square of the map, from above
    feature   a line, area or point of the map (`vectors.feature`)
    piece     one shape in CVAT: the part of a feature in one tile
    group     the pieces that make up one feature
    handover  the map's record of what an export sent
    receipt   the map's record of what the task held at an import, so that the next takes only what changed since

Out: `write` makes the task, and stores its `handover`, which also cuts features into pieces.

Back: `importing.import_cvat` runs these in order. Start reading there.
    read       the XML -> pieces
    tracking   pieces -> the features as the task now has them, by way of
        pairing    which earlier piece each one is
        grouping   which feature each of the others carries on, if any (`gaps` says which pieces can meet)
        assembly   one outline from a group's pieces
    merger     those features -> edits of the map, and a `report`

All before `merger` is in the world as it was at the export. `export_world` carries features to the present one.
"""
