"""`roadvggt demo`."""

from dataclasses import dataclass
from pathlib import Path

from roadvggt.cli.console import command_runtime


@dataclass(frozen=True)
class Demo:
    """Write the generated demo street as a plain-folder log."""

    out: Path
    """A new or empty folder."""

    def run(self) -> None:
        from roadvggt.demo import write_demo

        with command_runtime() as runtime:
            write_demo(self.out, runtime=runtime)
        print(f"{self.out}: the demo street.")
