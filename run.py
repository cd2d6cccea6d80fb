"""Set up this clone in .venv, then start the viewer or the tests.

python3 run.py view [FLAGS OF roadvggt-view]
python3 run.py test [FLAGS OF pytest]
python3 run.py lint
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def run(program: str, *arguments: str, cwd: Path | None = ROOT) -> None:
    with subprocess.Popen([PROGRAMS / program, *arguments], cwd=cwd) as process:
        while process.poll() is None:
            try:
                process.wait()
            except KeyboardInterrupt:  # the program gets Ctrl-C too, and may be finishing a save
                continue
    if process.returncode:
        sys.exit(process.returncode)


def runs_this_clone() -> bool:
    """A plain `pip install .` leaves a copy in place of the editable install, which a pull would not change."""
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(ENVIRONMENT)}))
    return any(packages.glob("__editable__*roadvggt*"))


def install(name: str, requirement: str) -> None:
    """Install unless pyproject.toml is as it was at the last install, and the environment still runs this clone."""
    stamp, project = ENVIRONMENT / f"installed-{name}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == project and runs_this_clone():
        return
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True)
    run("python", "-m", "pip", "install", "--editable", requirement)
    if name == "dev":
        run("python", "-m", "pip", "install", "--no-deps", "nuscenes-devkit==1.2.0")
    if name == "dev" and not shutil.which("chromium"):
        subprocess.run([PROGRAMS / "playwright", "install", "chromium"], check=False)
    stamp.write_bytes(project)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("RoadVGGT needs Python 3.11 or newer.")
    command, *flags = sys.argv[1:] or [""]
    if command == "view":
        install("viewer", ".")
        run("roadvggt-view", *flags, cwd=None)
    elif command == "test":
        install("dev", ".[dev]")
        run("pytest", *flags)
    elif command == "lint":
        install("dev", ".[dev]")
        run("ruff", "check", ".")
        run("ruff", "format", "--check", ".")
        run("mypy")
        run("lint-imports", "--no-cache")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
