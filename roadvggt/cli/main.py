"""The `roadvggt` command."""

from typing import Any

import tyro

from roadvggt.cli.check import Check
from roadvggt.cli.console import as_command
from roadvggt.cli.demo import Demo
from roadvggt.cli.evaluate import Evaluate
from roadvggt.cli.export import Export, Import, Project, Render
from roadvggt.cli.fleet import Batch, Merge
from roadvggt.cli.history import History, Redo, Undo
from roadvggt.cli.reconstruct import Reconstruct
from roadvggt.cli.train import Train, TrainSegmenter

_COMMANDS: dict[str, Any] = {
    "reconstruct": Reconstruct,
    "check": Check,
    "demo": Demo,
    "batch": Batch,
    "merge": Merge,
    "export": Export,
    "import": Import,
    "history": History,
    "undo": Undo,
    "redo": Redo,
    "project": Project,
    "render": Render,
    "eval": Evaluate,
    "train": Train,
    "train-segmenter": TrainSegmenter,
}


def main(arguments: list[str] | None = None) -> None:
    with as_command():
        tyro.extras.subcommand_cli_from_dict(_COMMANDS, prog="roadvggt", args=arguments).run()
