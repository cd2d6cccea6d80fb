"""The exceptions that front ends show as one message, with no traceback."""


class RoadError(Exception):
    """Something the user can mend. The message names the file and the cause."""


class SceneChoiceError(RoadError):
    """A log holds several scenes, and none of them was named."""

    def __init__(self, problem: str, scenes: list[str]) -> None:
        super().__init__(f"{problem} Choose one with --scene:\n  " + "\n  ".join(scenes))
        self.scenes = scenes


class WriteError(RoadError):
    """The disk did not take a file."""


class OtherDriveError(RoadError):
    """Saving would replace the map of another drive."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem} Choose another folder, or replace it with --overwrite.")
        self.problem = problem


class MassDeletionError(RoadError):
    """An import would delete more than its user is likely to have meant."""

    def __init__(self, problem: str) -> None:
        advice = "Confirm with --deletions apply, or take only its other changes with --deletions skip."
        super().__init__(f"{problem} Nothing was imported. {advice}")
        self.problem = problem


class CancelledError(Exception):
    """Raised by a progress callback to stop the work that called it."""
