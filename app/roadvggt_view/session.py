"""What belongs to one browser alone: its tool, its unfinished work, and its connection to the open scene."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import viser
from viser._gui_handles import GuiModalHandle

from roadvggt.core.errors import RoadError
from roadvggt.core.settings import FusionSettings
from roadvggt.pipeline.review import Rank
from roadvggt.pipeline.workspace import Workspace
from roadvggt.vectors.feature import Feature, Kind
from roadvggt.vectors.undo import UndoStack
from roadvggt_view.actions import ActionQueue, Callback, at_once
from roadvggt_view.drawing import LINE_PX, Rgb, draw_lines
from roadvggt_view.panels import text
from roadvggt_view.scene_workspace import SceneWorkspace
from roadvggt_view.snapshot import Snapshot, VideoJob
from roadvggt_view.state import Redraw, State

Result = TypeVar("Result")

OWN_NODES = "/own"
"""The parent of what a session draws in its browser's 3D view."""


@dataclass
class WorkInProgress:
    """What one browser has under way in one scene."""

    selected: Feature | None = None
    drawn_kind: Kind = "line"
    drawn_points: list[np.ndarray] = field(default_factory=list)
    """Each [3], in the world."""
    measured_points: list[np.ndarray] = field(default_factory=list)
    """Each [3], in the world."""
    review_ranks: dict[str, Rank] = field(default_factory=dict)
    """For each review list, the rank of the last stop."""
    undo_stack: UndoStack = field(default_factory=UndoStack)


@dataclass(eq=False)
class Browser:
    """What is kept of one browser through a change of scene, and a reload of its page."""

    token: str
    tool: str = "Inspect"
    shows_vectors: bool = False
    actions: ActionQueue = field(default_factory=ActionQueue)
    in_progress: dict[str, WorkInProgress] = field(default_factory=lambda: defaultdict(WorkInProgress))
    """By the scene's title."""


class _Circumstances(NamedTuple):
    """What an action may have been refused for. Once that changes, the refusal is out of date."""

    is_final: bool
    wanted: FusionSettings
    video: VideoJob | None

    @classmethod
    def of(cls, now: Snapshot) -> "_Circumstances":
        return cls(now.is_final, now.wanted, now.video)


class Session:
    """One connection's controls on one scene. They are made anew for the next, so nothing can carry over."""

    def __init__(
        self,
        client: viser.ClientHandle,
        browser: Browser,
        state: State,
        workspace: SceneWorkspace,
        *,
        messages_order: float,
    ) -> None:
        """`messages_order` places its errors among the shared controls."""
        self.client = client
        self.gui = client.gui
        self.browser = browser
        self.state = state
        self.workspace = workspace
        self.in_progress = browser.in_progress[state.now.title]
        self._actions = browser.actions
        self._is_open = True
        self._question: GuiModalHandle | None = None
        self._cleanup = ExitStack()
        self.on_close(client.gui.reset)
        own_nodes = client.scene.add_frame(OWN_NODES, show_axes=False)
        self.on_close(own_nodes.remove)
        # When a page goes, viser makes its controls raise on any use, though what was pressed there may still be
        # waiting to run. They are removed by `close` instead, after that.
        client.gui._release_cross_scope_nesting = lambda: None  # type: ignore[method-assign]

        with self.gui.add_folder(None, order=messages_order):
            self._messages = self.gui.add_html("")
            self._dismiss = self.gui.add_button("Dismiss error", color="gray", visible=False)
        self._dismiss.on_click(at_once(self._dismiss_errors))
        self._actions.show_errors = self._show_messages
        self._circumstances = _Circumstances.of(state.now)
        self.watch(("errors", "browser_count"), lambda _: self._show_messages())
        self.watch(("shown", "wanted", "video"), self._forget_outdated_errors)

    def action(self, job: str, act: Callable[..., object], *inputs: Any) -> Callback:
        """A callback that queues `act`, which may then wait while the user carries on. `job` names it in errors.

        So `act` must read no control itself. Its arguments are the `inputs`, which are controls or functions, as they
        are at the press.
        """

        def press() -> None:
            values = [source() if callable(source) else source.value for source in inputs]
            self.submit(job, partial(act, *values))

        return at_once(press)

    def submit(self, job: str, act: Callable[[], object], *, by_user: bool = True) -> None:
        """Queue `act` behind this browser's other actions. It is dropped if the session has closed by then."""

        def run() -> None:
            if self._is_open:
                act()
            elif by_user:
                raise RoadError(f"{job} was not done, as the scene changed just then.")

        self._actions.submit(job, run, by_user=by_user)

    def watch(self, fields: tuple[str, ...], redraw: Redraw) -> None:
        """As `State.watch`, until the session closes."""
        stop_watching = self.state.watch(fields, redraw)
        self.on_close(stop_watching)

    def on_close(self, callback: Callable[[], object]) -> None:
        self._cleanup.callback(callback)

    def draw(self, name: str, lines: list[np.ndarray], color: Rgb, width_px: float = LINE_PX) -> None:
        """Draw [N,3] local polylines in this browser alone, in place of what it had under that name."""
        draw_lines(self.client.scene, f"{OWN_NODES}/{name}", lines, color, width_px)

    def edit(self, change: Callable[[Workspace], Result]) -> Result:
        """Change the annotations, as a step of this browser's own undo."""
        return self.workspace.edit(change, self.in_progress.undo_stack)

    def ask(
        self, job: str, question: str, answers: Mapping[str, Callable[[], object]], decline: str = "Cancel"
    ) -> None:
        """Put a question to this browser's user, with a button for each answer. The chosen one runs as an action."""

        def answer(act: Callable[[], object] | None) -> None:
            modal.close()
            if act:
                self.submit(job, act)

        if self._question and not self._question.closed:
            self._question.close()
        with self.gui.add_modal(job) as modal:
            self.gui.add_html(text.message(question))
            for label, act in answers.items():
                self.gui.add_button(label).on_click(at_once(partial(answer, act)))
            self.gui.add_button(decline, color="gray").on_click(at_once(partial(answer, None)))
        self._question = modal

    def close(self) -> None:
        """Take the controls away, once what was pressed is done. This does not wait for that."""

        def clean_up() -> None:
            with self.state.lock:
                self._is_open = False
            self._cleanup.close()

        self._actions.show_errors = None
        self._actions.clear_errors(failed_writes=False)
        self._actions.submit("Closing a page", clean_up, by_user=False)

    def _forget_outdated_errors(self, now: Snapshot) -> None:
        circumstances = _Circumstances.of(now)
        if circumstances != self._circumstances:
            self._circumstances = circumstances
            self._actions.clear_errors(failed_writes=False)

    def _dismiss_errors(self) -> None:
        self.state.set(errors={})
        self._actions.clear_errors(failed_writes=True)

    def _show_messages(self) -> None:
        with self.state.lock:
            if not self._is_open:
                return
            now = self.state.now
            lines = []
            other_count = now.browser_count - 1
            if other_count > 0:
                others = "1 other browser is" if other_count == 1 else f"{other_count} other browsers are"
                lines.append(text.line(f"{others} connected.", text.WARNING))
            distinct_errors = dict.fromkeys([*now.errors.values(), *self._actions.errors])
            lines += [text.line(error, text.ERROR) for error in distinct_errors]
            self._messages.content = text.box(*lines)
            self._dismiss.visible = bool(distinct_errors)
