"""The `roadvggt-view` command."""

import signal
import time
import webbrowser
from contextlib import closing, suppress
from threading import Thread

import tyro

from roadvggt.cli.console import as_command
from roadvggt_view.options import Options


def main(arguments: list[str] | None = None) -> None:
    with as_command():
        options = tyro.cli(Options, prog="roadvggt-view", args=arguments)
        from roadvggt_view.app import App  # after the arguments, so that --help does not wait for torch

        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with closing(App(options)) as app, suppress(KeyboardInterrupt):
            print(f"RoadVGGT is at {app.url}  (Ctrl-C stops it)", flush=True)
            if options.browser:  # in a thread, as some browsers do not return until they are closed
                Thread(target=webbrowser.open, args=(app.url,), daemon=True).start()
            while True:
                time.sleep(0.2)  # short: a signal that lands on another thread does not end a sleep
