"""Error messages for the page."""

from roadvggt.core.errors import RoadError


def describe_error(job: str, error: Exception) -> str:
    """What to tell the user. `job` names the work that failed, like "Fusion"."""
    if isinstance(error, RoadError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"{job} failed: {type(error).__name__}: {error}"
