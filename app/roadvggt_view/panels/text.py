"""HTML for the panels. Text is escaped here, so names and messages stay text."""

from collections.abc import Iterable
from html import escape

ERROR = "#ff8787"
WARNING = "#ffd43b"
ASSUMED = "(assumed)"
"""Stands after a number that rests on heights which nothing measured."""


def box(*parts_html: str) -> str:
    """The content of a panel's HTML element, with its margins. With nothing inside, it takes no room."""
    inner = "".join(parts_html)
    if not inner:
        return ""
    return f'<div style="padding:0.2em 0.9em 0.5em;font-size:0.85em;overflow-wrap:anywhere">{inner}</div>'


def message(text: str, color: str = "inherit") -> str:
    """A box with one line, or nothing for an empty text."""
    return box(line(text, color)) if text else ""


def line(text: str, color: str = "inherit", *, bold: bool = False) -> str:
    weight = "600" if bold else "400"
    return f'<div style="color:{color};font-weight:{weight};white-space:pre-line">{escape(text)}</div>'


def code(text: str) -> str:
    """A click selects all of it, for copying."""
    return f'<code style="user-select:all">{escape(text)}</code>'


def table(rows: Iterable[tuple[str, ...]]) -> str:
    """The first column is set left, and the others right."""
    body = "".join(_row(*row) for row in rows)
    return f'<table style="width:100%">{body}</table>'


def _row(name: str, *values: str) -> str:
    style = "text-align:right;white-space:nowrap;padding-left:0.5em"
    cells = "".join(f'<td style="{style}">{escape(value)}</td>' for value in values)
    return f"<tr><td>{escape(name)}</td>{cells}</tr>"
