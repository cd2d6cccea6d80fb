"""The terminal: a progress bar, and errors as one plain message."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from roadvggt.core.errors import RoadError
from roadvggt.runtime.progress import Progress

if TYPE_CHECKING:
    from roadvggt.runtime.context import Runtime

_OBJECTS_PER_COLLECTION = 50_000
"""At its default, Python's garbage collector takes a fifth of the time that imports do."""
_INTERRUPTED_STATUS = 130
"""What shells expect of a program that Ctrl-C stopped."""


@contextmanager
def as_command() -> Iterator[None]:
    """Errors end the process with one message."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    except RoadError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        sys.exit(_INTERRUPTED_STATUS)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A progress callback that shows a bar for each stage."""
    from rich import progress
    from rich.console import Console

    columns = ("{task.description}", progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=Console(stderr=True)) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield show


@contextmanager
def command_runtime() -> Iterator["Runtime"]:
    """The runtime of a command, whose progress shows as bars."""
    from roadvggt.runtime.context import default_runtime  # it imports torch, which --help does not wait for

    with progress_bars() as progress:
        yield default_runtime(progress)
