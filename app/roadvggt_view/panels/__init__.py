"""One file for each part of the control panel. `open_scene.OpenScene` puts them in their tabs.

A shared panel takes the server's `gui` and the `State`, and shows the same in every browser. A browser's own panel
takes its `Session`. Either kind redraws from watchers of the state. Quick callbacks are wrapped in `at_once`, and
any that can wait or fail in `Session.action`.
"""
