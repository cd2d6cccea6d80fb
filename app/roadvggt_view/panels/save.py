"""Saving the map, and exporting it. Both take the fusion that the controls showed at the press, and wait for it."""

from functools import partial
from pathlib import Path
from typing import get_args

from roadvggt.core.errors import OtherDriveError
from roadvggt.core.settings import FusionSettings
from roadvggt.export import Format, export_map
from roadvggt_view.actions import at_once
from roadvggt_view.file_names import MAP_ENDING, unused_path
from roadvggt_view.panels.path_field import PathField, TypedPath
from roadvggt_view.session import Session
from roadvggt_view.snapshot import Snapshot

_SAVE = "Save map"
_EXPORT = "Export"
_EXPORT_ENDINGS = {kind: f".{kind}" for kind in get_args(Format)} | {"cvat": "-cvat"}
"""A hand-over to CVAT is a folder, and the others are files."""


class SavePanel:
    """One browser's controls for saving the map folder."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._state = session.state
        self._folder = PathField(session, "Folder", self._suggested_folder)
        self._button = self._folder.add_button(_SAVE, self._press, lambda: self._state.now.wanted)
        session.watch(("map_folder",), lambda _: self._folder.suggest_again())
        session.watch(("wanted",), lambda _: self._folder.say(""))  # what is saved is no longer what is shown
        session.watch(("shown",), self._enable_when_final)

    def _suggested_folder(self) -> Path:
        now = self._state.now
        return now.map_folder or unused_path(now.title, MAP_ENDING)

    def _enable_when_final(self, now: Snapshot) -> None:
        self._button.disabled = not now.is_final

    def _press(self, typed: TypedPath, settings: FusionSettings) -> None:
        folder = self._suggested_folder() if typed.is_suggestion else self._folder.path(typed)
        self._folder.run(partial(self._save, settings), folder)

    def _save(self, settings: FusionSettings, folder: Path, overwrite: bool = False) -> str:
        try:
            kept_in = self._session.workspace.save(folder, settings, overwrite=overwrite)
        except OtherDriveError as error:
            question = f"{error.problem} If it has annotations, it is kept in a folder inside the new map."
            save_over = partial(self._save, settings, overwrite=True)
            self._session.ask(_SAVE, question, {"Replace it": partial(self._folder.run, save_over, folder)})
            return ""
        outcome = f"Saved to {folder}"
        if settings != self._state.now.wanted:
            outcome += ", with the settings that it had then."
        if kept_in:
            outcome += f"\nThe other drive's map and annotations are in {kept_in}"
        return outcome


class ExportPanel:
    """One browser's controls for exporting the map in another format."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._state = session.state
        self._format = session.gui.add_dropdown("Format", get_args(Format))
        self._target = PathField(session, "Export to", lambda: self._unused_path(self._format.value))
        self._target.add_button(_EXPORT, self._press, self._format, lambda: self._state.now.wanted)
        self._format.on_update(at_once(self._change_ending))
        session.watch(("wanted", "recent_steps"), lambda _: self._target.say(""))  # new settings or an edit outdate it

    def _unused_path(self, kind: Format) -> Path:
        return unused_path(self._state.now.title, _EXPORT_ENDINGS[kind])

    def _change_ending(self) -> None:
        """A typed name keeps its stem, and takes the ending of the new format."""
        typed = self._target.typed()
        if typed.is_suggestion:
            self._target.suggest_again()
            return
        for ending in _EXPORT_ENDINGS.values():
            if typed.text.lower().endswith(ending):
                stem = typed.text[: -len(ending)]
                self._target.field.value = stem + _EXPORT_ENDINGS[self._format.value]

    def _press(self, typed: TypedPath, kind: Format, settings: FusionSettings) -> None:
        export = partial(self._export, kind, settings)
        unused = self._unused_path(kind)
        if kind == "cvat":  # a folder, which never replaces anything
            self._target.run(export, unused if typed.is_suggestion else self._target.path(typed))
        else:
            self._target.write(_EXPORT, typed, export, kind=kind, unused=unused)

    def _export(self, kind: Format, settings: FusionSettings, path: Path) -> None:
        with self._session.workspace.working(settings) as work:
            if kind == "cvat":
                self._session.workspace.ensure_map_folder(work)
            export_map(work, kind, path)
