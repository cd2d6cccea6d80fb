"""What a check or a stage has to tell the user."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a log. Both parts are whole sentences."""

    problem: str
    mend: str
    """What the user can do about it, or what was done."""

    def __str__(self) -> str:
        return f"{self.problem} {self.mend}"
