"""Drawing a map's vector features over the road."""

from collections.abc import Sequence

import viser

from roadvggt.maps.road import RoadMap
from roadvggt.vectors.feature import SPOTS, Feature
from roadvggt_view.drawing import crosses
from roadvggt_view.session import OWN_NODES, Session

_STATUS_COLORS = {"proposed": (60, 200, 255), "accepted": (80, 230, 110), "rejected": (255, 70, 70)}
_SPOT_CROSS_M = 0.25
_PAINT_PX = 0.7
"""Outlines of paint are many, so they are thinner than other lines."""


class FeatureDrawing:
    """The features in one browser's 3D view: lines in the colour of their status, and labels on notes and flags."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._labels: list[viser.LabelHandle] = []

    def draw(self, features: Sequence[Feature], road: RoadMap) -> None:
        """Show these in place of what was drawn before."""
        for status in _STATUS_COLORS:
            self._draw_lines(status, [feature for feature in features if feature.status == status], road)
        self._draw_labels([feature for feature in features if feature.kind in SPOTS], road)

    def _draw_lines(self, status: str, features: list[Feature], road: RoadMap) -> None:
        lines = []
        paint = []
        for feature in features:
            outline = road.to_local(feature.outline)
            if feature.kind == "paint":
                paint.append(outline)
            else:
                lines.append(outline)
            if feature.kind in SPOTS:
                lines += crosses(outline[:1], _SPOT_CROSS_M)
        color = _STATUS_COLORS[status]
        self._session.draw(status, lines, color)
        self._session.draw(f"{status}-paint", paint, color, _PAINT_PX)

    def _draw_labels(self, spots: list[Feature], road: RoadMap) -> None:
        for label in self._labels:
            label.remove()
        self._labels = []
        for number, spot in enumerate(spots):
            label = self._session.client.scene.add_label(
                f"{OWN_NODES}/note-{number}", spot.text or spot.kind, position=road.to_local(spot.points[0])
            )
            self._labels.append(label)
