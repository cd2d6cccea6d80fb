"""Saving the map, and exporting it. Both take the fusion that the controls showed at the press, and wait for it."""

from functools import partial
from pathlib import Path
from typing import get_args

from roadvggt.core.errors import OtherDriveError
from roadvggt.core.settings import FusionSettings
from roadvggt.export import Format, export_map
from roadvggt_view.actions import at_once
from roadvggt_view.panels.files import PathField, Typed
from roadvggt_view.scene_workspace import unused_path
from roadvggt_view.session import Session

_SAVE, _EXPORT = "Save map", "Export"
_ENDINGS = {kind: "-cvat" if kind == "cvat" else f".{kind}" for kind in get_args(Format)}


def add_save(session: Session) -> None:
    state = session.state

    def suggestion() -> Path:
        return state.now.home or unused_path(state.now.title, "-map")

    def save(settings: FusionSettings, path: Path, overwrite: bool = False) -> str:
        try:
            kept_in = session.workspace.save(path, settings, overwrite)
        except OtherDriveError as error:
            question = f"{error.problem} If it has annotations, it is kept in a folder inside the new map."
            session.ask(
                _SAVE, question, {"Replace it": partial(folder.run, partial(save, settings, overwrite=True), path)}
            )
            return ""
        said = f"Saved to {path}" + ("" if settings == state.now.wanted else ", with the settings that it had then.")
        return f"{said}\nThe other drive's map and annotations are in {kept_in}" if kept_in else said

    def press(typed: Typed, settings: FusionSettings) -> None:
        folder.run(partial(save, settings), suggestion() if typed.is_suggestion else folder.path(typed))

    folder = PathField(session, "Folder", suggestion)
    button = folder.button(_SAVE, press, lambda: state.now.wanted)
    session.watch(("home",), lambda _: folder.suggest_again())
    session.watch(("wanted",), lambda _: folder.say(""))  # what is saved is no longer what is shown
    session.watch(("shown",), lambda now: setattr(button, "disabled", not now.is_final))


def add_exports(session: Session) -> None:
    state = session.state
    menu = session.gui.add_dropdown("Format", get_args(Format))
    target = PathField(session, "Export to", lambda: unused_path(state.now.title, _ENDINGS[menu.value]))

    def export(kind: Format, settings: FusionSettings, path: Path) -> None:
        with session.workspace.working(settings) as work:
            if kind == "cvat":
                session.workspace.give_a_home(work)
            export_map(work, kind, path)

    def press(typed: Typed, kind: Format, settings: FusionSettings) -> None:
        act = partial(export, kind, settings)
        unused = unused_path(state.now.title, _ENDINGS[kind])
        if kind == "cvat":  # a folder, which never replaces anything
            target.run(act, unused if typed.is_suggestion else target.path(typed))
        else:
            target.write(_EXPORT, typed, kind, unused, act)

    def change_ending() -> None:
        typed = target.typed()
        for ending in _ENDINGS.values():
            if typed.text.lower().endswith(ending) and not typed.is_suggestion:
                target.field.value = typed.text[: -len(ending)] + _ENDINGS[menu.value]
        target.suggest_again()

    menu.on_update(at_once(change_ending))
    target.button(_EXPORT, press, menu, lambda: state.now.wanted)
    session.watch(("wanted", "recent_steps"), lambda _: target.say(""))  # new settings or an edit outdate it
