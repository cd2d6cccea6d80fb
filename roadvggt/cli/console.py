"""The terminal: a progress bar, and errors as one plain message."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from roadvggt.errors import RoadError
from roadvggt.progress import Progress


@contextmanager
def as_command() -> Iterator[None]:
    """Errors end the process with one message."""
    gc.set_threshold(50_000)  # at its default, Python's collector takes a fifth of the time that imports do
    try:
        yield
    except RoadError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        sys.exit(130)


@contextmanager
def progress_bars() -> Iterator[Progress]:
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
