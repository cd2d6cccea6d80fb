"""The form of the selected feature's attributes. It follows what is stored, and knows what its user has typed."""

from collections import Counter
from functools import partial
from threading import Lock
from typing import Any, NamedTuple, get_args

from roadvggt.core.classes import NAMES
from roadvggt.vectors.feature import Color, Feature, Pattern
from roadvggt_view.actions import at_once
from roadvggt_view.session import Session


class _Menu(NamedTuple):
    label: str
    options: tuple[str, ...]


_MENUS = {
    "pattern": _Menu("Pattern", get_args(Pattern)),
    "color": _Menu("Colour", get_args(Color)),
    "label": _Menu("Class", ("", *NAMES)),
}
"""By the field of `Feature` that each one sets."""
_UNSET = "not set"
"""How a menu shows an empty value."""
_BLANK = Feature("", "note", ((0, 0, 0),))
"""Its attributes are shown while nothing is selected."""
_MAX_WIDTH_M = 10
_WIDTH_STEP_M = 0.01


class AttributeForm:
    """The controls for a feature's attributes.

    Typing waits its turn among the user's other actions, so it goes to the feature that they had reached.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = Lock()
        self._typed: dict[str, object] = {}
        """By field: what the user has entered and not yet saved."""
        self._queued_changes: Counter[str] = Counter()
        """For each field, how many changes are still in the queue."""

        gui = session.gui
        self._controls: dict[str, Any] = {}
        for name, menu in _MENUS.items():
            self._controls[name] = gui.add_dropdown(menu.label, [option or _UNSET for option in menu.options])
        self._controls["width_m"] = gui.add_number("Width (m)", 0.0, min=0, max=_MAX_WIDTH_M, step=_WIDTH_STEP_M)
        self._controls["text"] = gui.add_text("Comment", "")
        for name, control in self._controls.items():
            control.on_update(at_once(partial(self._queue_change, name)))

    def typed_changes(self, feature: Feature) -> dict[str, object]:
        """What the user has typed for the selected feature, where it differs."""
        return {name: value for name, value in self._typed.items() if value != getattr(feature, name)}

    def forget_typed(self) -> None:
        self._typed = {}

    def show(self, feature: Feature | None) -> None:
        """Fill in a feature's attributes, but for those that the user has typed over."""
        with self._lock:
            for name, control in self._controls.items():
                if name in self._typed or self._queued_changes[name]:
                    continue
                value = getattr(feature or _BLANK, name)
                if name in _MENUS and not value:
                    value = _UNSET
                control.value = value

    def _queue_change(self, name: str) -> None:
        with self._lock:
            value = self._controls[name].value
            self._queued_changes[name] += 1
        if name in _MENUS and value == _UNSET:
            value = ""
        self._session.submit("Typing", partial(self._take_change, name, value), by_user=False)

    def _take_change(self, name: str, value: object) -> None:
        with self._lock:
            self._typed = self._typed | {name: value}
            self._queued_changes[name] -= 1
