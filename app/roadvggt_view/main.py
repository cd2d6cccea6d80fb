"""The `roadvggt-view` command."""

import signal
import time
import webbrowser
from contextlib import closing, suppress
from threading import Thread

import tyro

from roadvggt.cli.console import as_command
from roadvggt_view.options import Options

_SLEEP_S = 0.2
"""Short, as a signal that lands on another thread does not end a sleep."""


def main(arguments: list[str] | None = None) -> None:
    """Serve the viewer until Ctrl-C or SIGTERM."""
    with as_command():
        options = tyro.cli(Options, prog="roadvggt-view", args=arguments)
        from roadvggt_view.launch import Launch  # after the arguments, so that --help does not wait for it

        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with closing(Launch(options)) as launch, suppress(KeyboardInterrupt):
            print(f"RoadVGGT is at {launch.url}  (Ctrl-C stops it)", flush=True)
            if options.browser:  # in a thread, as some browsers do not return until they are closed
                Thread(target=webbrowser.open, args=(launch.url,), daemon=True).start()
            from roadvggt_view.app import App  # it imports torch, while the page loads

            with closing(App(launch)):
                while True:
                    time.sleep(_SLEEP_S)
