"""A class that is added to the table goes through fusion with no other change."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import random_gaussians

from roadvggt import DenseCache, fuse


@pytest.fixture(scope="module")
def fused():
    """By each path, the class and height of the Gaussians that come out of the script's one cell."""
    # This leaves kernels on disk that were compiled for eight classes, as after any earlier use.
    fuse(DenseCache.from_gaussians(random_gaussians(10)))
    script = Path(__file__).with_name("with_ninth_class.py")
    return json.loads(subprocess.check_output([sys.executable, script]))


@pytest.mark.parametrize("path", ["torch", "tiles"])
def test_the_papers_rule_gives_it_a_group_of_its_own(fused, path):
    assert fused[path] == [["marking", 0.6], ["rail", -3.5], ["road", -1.2]]


@pytest.mark.parametrize("path", ["torch sums", "surface"])
def test_it_has_a_group_on_each_deck(fused, path):
    assert fused[path] == [["marking", 0.6], ["rail", -5.5], ["rail", 0.5], ["road", -5.2], ["road", 0.8]]


def test_it_wins_the_vote_of_a_coarser_cell_where_it_weighs_most(fused):
    assert [name for name, _ in fused["coarser"]] == ["rail", "road"]
    assert [height for _, height in fused["coarser"]] == pytest.approx([-5.4, 0.675], abs=0.01)
