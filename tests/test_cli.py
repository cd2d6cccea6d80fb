import json
import subprocess
import sys

import pytest

from roadvggt import open_log
from roadvggt.cli.main import main
from roadvggt_view.main import main as view


def test_reconstruct_writes_a_map_with_its_settings(short_log, tmp_path, capsys):
    main(
        [
            "reconstruct",
            "--log",
            str(short_log),
            "--out",
            str(tmp_path / "map"),
            "--frames",
            "1:3",
            "--resolution",
            "0.1",
        ]
    )
    manifest = json.loads((tmp_path / "map/manifest.json").read_text())
    assert (manifest["format_version"], manifest["counts"]["frames"], manifest["settings"]["fusion"]["resolution"]) == (
        1,
        2,
        0.1,
    )
    printed = capsys.readouterr().out
    assert f"{manifest['counts']['gaussians']:,} Gaussians" in printed
    assert f"Agreement: {manifest['agreement']['views_cm']} cm between views" in printed


def test_demo_writes_a_log_once(tmp_path):
    main(["demo", "--out", str(tmp_path)])
    assert len(open_log(tmp_path).frames[0].views) == 6
    with pytest.raises(SystemExit, match="already exists"):
        main(["demo", "--out", str(tmp_path)])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--log", "nowhere"], "nowhere: no such folder"),
        (["--log", "."], "is not a log"),
        (["--scene", "other"], "has no scene named 'other'"),
        (["--frames", "3"], "takes A:B"),
        (["--frames", "50:60"], "selects no picture"),
        (["--resolution", "5"], "from 0.02 to 0.5"),
        (["--out", "a-file/map"], "a-file: is not a folder"),
        (["--segmenter", "builtin", "--segmenter-weights", "a-file"], "a-file: cannot be read as a safetensors"),
    ],
)
def test_a_mistake_ends_in_one_message(flags, message, short_log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a-file").write_text("mine")
    with pytest.raises(SystemExit, match=message):
        main(["reconstruct", "--log", str(short_log), "--out", "map", *flags])
    assert [path.name for path in tmp_path.iterdir()] == ["a-file"]


@pytest.mark.parametrize(("flag", "message"), [("--log", "is not a log"), ("--map", "is not a map folder")])
def test_the_viewer_names_a_wrong_folder(flag, message, tmp_path):
    with pytest.raises(SystemExit, match=message):
        view([flag, str(tmp_path), "--no-browser"])


def test_help_does_not_load_torch():
    code = "import sys, roadvggt.cli.main, roadvggt_view.main; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
