"""An edit: some fields of one feature, as they are to be."""

from collections.abc import Iterator
from typing import NamedTuple

from roadvggt.vectors.feature import FIELDS, Feature
from roadvggt.vectors.merging import changed_fields


class Edit(NamedTuple):
    id: str
    feature: Feature | None
    """As it is to be. None takes it out of the store, so that its proposal shows again."""
    fields: tuple[str, ...] = FIELDS
    origin: Feature | None = None
    """The proposal that it began as, where that is not on the map under the same id."""


def edits_between(before: Feature, after: Feature, origin: Feature | None = None) -> Iterator[Edit]:
    """The edit that makes one version of a feature into another, if they differ."""
    fields = changed_fields(before, after)
    if fields:
        yield Edit(before.id, before.edited(**after.values_of(fields)), tuple(fields), origin)
