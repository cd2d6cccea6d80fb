"""The names that the viewer suggests for a scene's files, in the working folder."""

import re
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path

MAP_ENDING = "-map"


def unused_path(title: str, ending: str) -> Path:
    """The first of a scene's numbered names that is free."""
    return next(path for path in _numbered_paths(title, ending) if not path.exists())


def last_used_path(title: str, ending: str) -> Path | None:
    """The numbered name before `unused_path`, or None if that is the first."""
    used = list(takewhile(Path.exists, _numbered_paths(title, ending)))
    return used[-1] if used else None


def _numbered_paths(title: str, ending: str) -> Iterator[Path]:
    """As in street.mp4, street-2.mp4, street-3.mp4, without end."""
    stem = re.sub(r"[^\w-]+", "-", title).strip("-") or "road"
    yield Path.cwd() / f"{stem}{ending}"
    for number in count(2):
        yield Path.cwd() / f"{stem}-{number}{ending}"
