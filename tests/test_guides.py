"""The manual's guides, run in order on small data. They must print what their pages show."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from scotopic.cli import main

from helpers import exporting

ROOT = Path(__file__).parents[1]
SHORTER = {
    "train photos": "--model fast --flip --exposure local --epochs 12",
    "train review/review.csv": "--flip --epochs 2",
    "train stack.tif": "--epochs 1 --epoch-patches 16",
    "compare photos": "--epochs 1 --flip --exposure local",
    "diagnose cmp/runs/erm/seed-0": "--images 4 --radii 0.05",
}


@exporting
@pytest.mark.parametrize("name", ["night", "denoise", "cameras", "compare"])
def test_a_guide_runs_and_prints_what_it_shows(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "scripts/guide_data.py"))["write"](60 if name == "night" else 20)
    page = (ROOT / f"docs/guide-{name}.md").read_text("utf-8")
    blocks, printed = re.findall("```(sh|text)\n(.*?)\n```", page, re.DOTALL), ""
    assert {kind for kind, _ in blocks} == {"sh", "text"}
    for kind, block in blocks:
        if kind == "text":
            for line in block.splitlines():
                assert re.search(re.sub(r"\d+", r"\\d+", re.escape(line)), printed), printed
            continue
        for _, *words in map(shlex.split, block.splitlines()):
            more = SHORTER.get(" ".join(words[:2]), "").split()
            assert main([*words, *more]) == 0, capsys.readouterr().err
        printed = "".join(capsys.readouterr())
