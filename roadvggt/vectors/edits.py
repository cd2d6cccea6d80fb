"""An edit: some fields of one feature, as they are to be."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from roadvggt.vectors.feature import FIELDS, Feature
from roadvggt.vectors.history import Step
from roadvggt.vectors.merging import changed_fields


class Edit(NamedTuple):
    """A change that is asked for. Once it is saved, the history holds it as a `Change`."""

    id: str
    feature: Feature | None
    """As it is to be. None takes it out of the store, so that its proposal shows again."""
    fields: tuple[str, ...] = FIELDS
    """The fields that it sets, and that undoing it takes back."""
    origin: Feature | None = None
    """The proposal that it began as, where that is not on the map under the same id."""


Plan = tuple[Step, list[Edit]]
"""A step that is yet to be saved, and its edits."""
Planner = Callable[[], Plan]
"""Works out a plan from what is stored, while the folder is locked."""


def edits_between(before: Feature, after: Feature, origin: Feature | None = None) -> Iterator[Edit]:
    """The edit that makes one version of a feature into another, if they differ."""
    fields = changed_fields(before, after)
    if fields:
        edited = before.edited(**after.values_of(fields))
        yield Edit(before.id, edited, fields=tuple(fields), origin=origin)
