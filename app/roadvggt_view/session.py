"""What belongs to one browser alone."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
import viser
from viser._gui_handles import GuiModalHandle

from roadvggt.core.errors import RoadError
from roadvggt.pipeline.review import Rank
from roadvggt.pipeline.workspace import Workspace
from roadvggt.vectors.feature import Feature, Kind
from roadvggt.vectors.undo import UndoStack
from roadvggt_view.actions import ActionQueue, Callback, at_once
from roadvggt_view.panels import text
from roadvggt_view.scene_workspace import SceneWorkspace
from roadvggt_view.state import Redraw, Snapshot, State

Result = TypeVar("Result")
OWN_NODES = "/own"
"""The parent of what a session draws in its browser's scene."""


@dataclass
class UnderWay:
    """What one browser has under way in one scene. Points are in the world."""

    selected: Feature | None = None
    drawn_kind: Kind = "line"
    drawn: list[np.ndarray] = field(default_factory=list)
    measured: list[np.ndarray] = field(default_factory=list)
    review_ranks: dict[str, Rank] = field(default_factory=dict)
    """For each review list, the rank of the last stop."""
    undo_stack: UndoStack = field(default_factory=UndoStack)


@dataclass
class Browser:
    """It outlasts a change of scene, and a reload of the page."""

    token: str
    tool: str = "Inspect"
    shows_vectors: bool = False
    actions: ActionQueue = field(default_factory=ActionQueue)
    under_way: dict[str, UnderWay] = field(default_factory=lambda: defaultdict(UnderWay))
    """By the scene's title."""


def _circumstances(now: Snapshot) -> tuple[object, ...]:
    """What an action may have been refused for."""
    return now.is_final, now.wanted, now.video


class Session:
    """One connection's controls on one scene. They are made anew for the next, so nothing can carry over."""

    def __init__(
        self, client: viser.ClientHandle, browser: Browser, state: State, workspace: SceneWorkspace, order: float
    ) -> None:
        """`order` places its messages among the shared controls."""
        self.client = client
        self.gui = client.gui
        self.browser = browser
        self.state = state
        self.workspace = workspace
        self.under_way = browser.under_way[state.now.title]
        self._actions = browser.actions
        self._is_open = True
        self._question: GuiModalHandle | None = None
        self._closing = ExitStack()
        self._closing.callback(client.gui.reset)
        self._closing.callback(client.scene.add_frame(OWN_NODES, show_axes=False).remove)
        # When a page goes, viser makes its controls raise on any use, though what was pressed there may still be
        # waiting to run. They are removed by `close` instead, after that.
        client.gui._release_cross_scope_nesting = lambda: None  # type: ignore[method-assign]

        with self.gui.add_folder(None, order=order):
            self._messages = self.gui.add_html("")
            self._dismiss = self.gui.add_button("Dismiss error", color="gray", visible=False)
        self._dismiss.on_click(at_once(self._dismiss_errors))
        self._actions.show_errors = self._show_messages
        self._circumstances = _circumstances(state.now)
        self.watch(("errors", "browsers"), lambda _: self._show_messages())
        self.watch(("shown", "wanted", "video"), self._forget_outdated_errors)

    def action(self, doing: str, act: Callable[..., object], *inputs: Any) -> Callback:
        """A callback that queues `act`, which may then wait while the user carries on.

        So `act` must read no control itself. Its arguments are the `inputs`, which are controls or functions, as they
        are at the press.
        """

        def press() -> None:
            values = [source() if callable(source) else source.value for source in inputs]
            self.submit(doing, partial(act, *values))

        return at_once(press)

    def submit(self, doing: str, act: Callable[[], object], *, by_user: bool = True) -> None:
        def run() -> None:
            if self._is_open:
                act()
            elif by_user:
                raise RoadError(f"{doing} was not done, as the scene changed just then.")

        self._actions.submit(doing, run, by_user=by_user)

    def watch(self, names: tuple[str, ...], redraw: Redraw) -> None:
        self.on_close(self.state.watch(names, redraw))

    def on_close(self, callback: Callable[[], object]) -> None:
        self._closing.callback(callback)

    def edit(self, change: Callable[[Workspace], Result]) -> Result:
        """Change the annotations, as a step of this browser's own undo."""
        return self.workspace.edit(change, self.under_way.undo_stack)

    def ask(
        self, doing: str, question: str, answers: Mapping[str, Callable[[], object]], decline: str = "Cancel"
    ) -> None:
        """Put a question to this browser's user. The chosen answer runs as an action."""

        def answer(act: Callable[[], object] | None) -> None:
            modal.close()
            if act:
                self.submit(doing, act)

        if self._question and not self._question.closed:
            self._question.close()
        with self.gui.add_modal(doing) as modal:
            self.gui.add_html(text.box(text.line(question)))
            for label, act in answers.items():
                self.gui.add_button(label).on_click(at_once(partial(answer, act)))
            self.gui.add_button(decline, color="gray").on_click(at_once(partial(answer, None)))
        self._question = modal

    def close(self) -> None:
        """Take the controls away, once what was pressed is done. This does not wait for that."""

        def take_away() -> None:
            with self.state.lock:
                self._is_open = False
            self._closing.close()

        self._actions.show_errors = None
        self._actions.clear_errors(failed_writes=False)
        self._actions.submit("Closing a page", take_away, by_user=False)

    def _forget_outdated_errors(self, now: Snapshot) -> None:
        if _circumstances(now) != self._circumstances:
            self._circumstances = _circumstances(now)
            self._actions.clear_errors(failed_writes=False)

    def _dismiss_errors(self) -> None:
        self.state.set(errors={})
        self._actions.clear_errors(failed_writes=True)

    def _show_messages(self) -> None:
        with self.state.lock:
            if not self._is_open:
                return
            now = self.state.now
            errors = list(dict.fromkeys([*now.errors.values(), *self._actions.errors]))
            lines = [text.line(error, text.ERROR) for error in errors]
            if now.browsers > 1:
                others = "1 other browser is" if now.browsers == 2 else f"{now.browsers - 1} other browsers are"
                lines.insert(0, text.line(f"{others} connected.", text.WARNING))
            self._messages.content = text.box("".join(lines)) if lines else ""
            self._dismiss.visible = bool(errors)
