"""What an import tells its user."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from roadvggt.vectors.feature import Feature

_SHAPE_FIELDS = ("points", "holes")
"""Their values are too long to show."""


@dataclass
class ImportReport:
    """What an import did. Each list has a line for each feature."""

    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    """What both sides changed, and the map keeps its own version of."""

    @property
    def summary(self) -> str:
        counts = f"{len(self.added)} added, {len(self.changed)} changed, {len(self.deleted)} deleted"
        return counts + (f", {len(self.conflicts)} in conflict" if self.conflicts else "")

    def lines(self, most: int | None = None) -> list[str]:
        """Conflicts first, and at most so many lines of each sort."""
        sorts = {"Conflict": self.conflicts, "Deleted": self.deleted, "Changed": self.changed, "Added": self.added}
        lines = []
        for heading, items in sorts.items():
            lines += [f"{heading}: {item}" for item in items[:most]]
            if most is not None and len(items) > most:
                lines.append(f"{heading}: {len(items) - most} more")
        return lines


def describe(feature: Feature) -> str:
    """Its name, and where to find it."""
    x, y, _ = feature.points[0]
    return f"{feature.title} at {x:.1f}, {y:.1f}"


def describe_change(feature: Feature, fields: Iterable[str]) -> str:
    return f"{describe(feature)}: {', '.join(map(_field_title, fields))}"


def describe_conflict(ours: Feature, theirs: Feature, fields: Iterable[str]) -> str:
    clauses = []
    for name in fields:
        if name in _SHAPE_FIELDS:
            clauses.append(f"its {_field_title(name)} was changed both here and in CVAT")
        else:
            clauses.append(f"{name} is {getattr(ours, name)!r} here and {getattr(theirs, name)!r} in CVAT")
    return f"{describe(ours)}: {'; '.join(clauses)}."


def _field_title(name: str) -> str:
    return "shape" if name == "points" else name
