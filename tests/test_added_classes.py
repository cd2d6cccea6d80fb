"""Classes that are added to the table go through the stages with no other change. tests/fusion has fusion's."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    script = Path(__file__).with_name("with_added_classes.py")
    return json.loads(subprocess.check_output([sys.executable, script, tmp_path_factory.mktemp("demo")]))


def test_the_demos_road_is_still_road(results):
    assert "road" in results["demo"]
    assert not [name for name in results["demo"] if name == "parking" or name.startswith("test")]


def test_tidying_keeps_them(results):
    assert results["tidied"] == [["test pothole"], ["parking"], ["test tactile paving"]]


def test_a_lines_colour_is_judged_against_any_bare_carriageway(results):
    assert results["lines"] == {"road": ["white"], "parking": ["white"]}


def test_in_training_its_name_means_itself_though_other_sets_use_it_loosely(results):
    assert results["training"] == ["parking"]
