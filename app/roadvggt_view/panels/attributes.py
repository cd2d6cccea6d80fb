"""The form of the selected feature's attributes. It follows what is stored, and knows what its user has typed."""

from collections import Counter
from functools import partial
from threading import Lock
from typing import Any, get_args

from roadvggt.core.classes import NAMES
from roadvggt.vectors.feature import Color, Feature, Pattern
from roadvggt_view.actions import at_once
from roadvggt_view.session import Session

_UNSET = "not set"
_BLANK = Feature("", "note", ((0, 0, 0),))
_MENUS = {
    "pattern": ("Pattern", get_args(Pattern)),
    "color": ("Colour", get_args(Color)),
    "label": ("Class", ("", *NAMES)),
}


class AttributeForm:
    """Typing waits its turn among the user's other actions, so it goes to the feature that they had reached."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = Lock()
        self._typed: dict[str, object] = {}
        self._waiting = Counter[str]()
        """For each field, how many changes are still in the queue."""
        gui = session.gui
        self._controls: dict[str, Any] = {
            name: gui.add_dropdown(label, [option or _UNSET for option in options])
            for name, (label, options) in _MENUS.items()
        }
        self._controls["width_m"] = gui.add_number("Width (m)", 0.0, min=0, max=10, step=0.01)
        self._controls["text"] = gui.add_text("Comment", "")
        for name, control in self._controls.items():
            control.on_update(at_once(partial(self._queue_change, name)))

    def typed(self, feature: Feature) -> dict[str, object]:
        """What the user has typed for the selected feature, where it differs."""
        return {name: value for name, value in self._typed.items() if value != getattr(feature, name)}

    def forget_typed(self) -> None:
        self._typed = {}

    def show(self, feature: Feature | None) -> None:
        with self._lock:
            for name, control in self._controls.items():
                if name not in self._typed and not self._waiting[name]:
                    value = getattr(feature or _BLANK, name)
                    control.value = (value or _UNSET) if name in _MENUS else value

    def _queue_change(self, name: str) -> None:
        with self._lock:
            value = self._controls[name].value
            self._waiting[name] += 1
        value = "" if name in _MENUS and value == _UNSET else value
        self._session.submit("Typing", partial(self._take_change, name, value), by_user=False)

    def _take_change(self, name: str, value: object) -> None:
        with self._lock:
            self._typed = self._typed | {name: value}
            self._waiting[name] -= 1
