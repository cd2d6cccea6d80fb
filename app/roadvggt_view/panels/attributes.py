"""The form of a feature's attributes. It follows what is stored, and knows which fields its user has changed."""

from threading import Lock
from typing import Any, NamedTuple, get_args

import viser

from roadvggt.classes import NAMES
from roadvggt.vectors.feature import Color, Feature, Pattern

_UNSET = "not set"
_BLANK = Feature("", "note", ((0, 0, 0),))
_MENUS = {
    "pattern": ("Pattern", get_args(Pattern)),
    "color": ("Colour", get_args(Color)),
    "label": ("Class", ("", *NAMES)),
}


class TypedAttributes(NamedTuple):
    feature_id: str
    """The feature that the form showed."""
    fields: dict[str, object]


class AttributeForm:
    def __init__(self, gui: viser.GuiApi) -> None:
        self._lock = Lock()
        self._shown = _BLANK
        self._controls: dict[str, Any] = {
            name: gui.add_dropdown(label, [option or _UNSET for option in options])
            for name, (label, options) in _MENUS.items()
        }
        self._controls["width_m"] = gui.add_number("Width (m)", 0.0, min=0, max=10, step=0.01)
        self._controls["text"] = gui.add_text("Comment", "")

    def typed(self) -> TypedAttributes:
        with self._lock:
            return TypedAttributes(self._shown.id, self._changed())

    def show(self, feature: Feature | None, *, keep_typed: bool = True) -> None:
        """For the feature that it already shows, what the user has typed stays."""
        feature = feature or _BLANK
        with self._lock:
            typed = self._changed() if keep_typed and feature.id == self._shown.id else {}
            for name, control in self._controls.items():
                if name not in typed:
                    value = getattr(feature, name)
                    control.value = value or _UNSET if name in _MENUS else value
            self._shown = feature

    def _changed(self) -> dict[str, object]:
        values = {name: control.value for name, control in self._controls.items()}
        values |= {name: "" for name in _MENUS if values[name] == _UNSET}
        return {name: value for name, value in values.items() if value != getattr(self._shown, name)}
