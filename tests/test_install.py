import json
import os
import re
import runpy
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

from support import unavailable

ROOT = Path(__file__).parent.parent


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments), "--no-deps"], check=True)


def installed(folder):
    return {path.relative_to(folder) for path in folder.glob("roadvggt*/**/*") if "dist-info" not in str(path)}


def test_a_wheel_and_a_git_url_install_a_product_that_runs_with_its_weights(short_log, tmp_path):
    if not (ROOT / ".git").exists():
        unavailable("this is not a git clone")
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    pip("wheel", tmp_path / "clone", "--wheel-dir", tmp_path)
    pip("install", *tmp_path.glob("*.whl"), "--target", tmp_path / "from-wheel")
    pip("install", f"git+{(tmp_path / 'clone').as_uri()}", "--target", tmp_path / "from-git")
    assert installed(tmp_path / "from-wheel") == installed(tmp_path / "from-git")

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "from-wheel")}
        return subprocess.run(
            [sys.executable, *command], cwd=tmp_path, env=environment, check=True, capture_output=True, text=True
        ).stdout

    assert (
        run("-c", "import roadvggt, roadvggt_view.app as a; print(roadvggt.__file__, a.__file__)").count("from-wheel")
        == 2
    )
    run("from-wheel/bin/roadvggt", "reconstruct", "--log", short_log, "--out", "map", "--segmenter", "builtin")
    assert json.loads((tmp_path / "map/manifest.json").read_text())["counts"]["gaussians"] > 50_000


def test_advice_to_install_an_extra_names_a_real_one_and_keeps_the_clone_editable():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    texts = [path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("roadvggt/**/*.py"))]
    advice = re.findall(r'pip install (-e )?"\.\[(\w+)\]"', "".join(texts))
    assert advice
    assert all(editable and extra in extras for editable, extra in advice)


def test_run_py_installs_again_where_a_copy_has_replaced_the_clone(tmp_path):
    script, commands = runpy.run_path(str(ROOT / "run.py"))["install"], []
    script.__globals__.update(ENVIRONMENT=tmp_path, PROGRAMS=tmp_path, run=lambda *words: commands.append(words))
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(tmp_path)}))
    packages.mkdir(parents=True)
    (tmp_path / "pip").touch()
    (packages / "__editable__.roadvggt-1.pth").touch()
    for _ in range(2):
        script("viewer", ".")
    assert len(commands) == 1
    (packages / "__editable__.roadvggt-1.pth").unlink()
    script("viewer", ".")
    assert len(commands) == 2
