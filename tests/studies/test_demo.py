from pathlib import Path

import numpy as np
import pytest

from scotopic.cli import main
from scotopic.runs.folder import Run
from scotopic.studies import demo

from helpers import read_splits


def test_the_sample_is_6000_balanced_images_with_their_licence():
    splits = read_splits(demo.SAMPLE)
    assert [list(split.counts().values()) for split in splits.values()] == [[500] * 10, [100] * 10]
    assert "Zalando" in demo.SAMPLE.with_name("LICENSE").read_text()


def test_the_demo_compares_two_arms_and_keeps_an_earlier_one(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with np.load(demo.SAMPLE) as sample:
        np.savez("few.npz", **{name: array[:200] for name, array in sample.items()})
    monkeypatch.setattr(demo, "SAMPLE", Path("few.npz"))
    monkeypatch.setitem(demo.OPTIONS, "epochs", 2)
    Path("scotopic-demo").mkdir()
    assert main(["demo"]) == 0
    results = Run(Path("scotopic-demo-2")).results
    erm, auto = (results["arms"][name]["test"]["groups"]["5"]["value"] for name in ("erm", "auto"))
    assert results["difference"]["value"] == pytest.approx(auto - erm)
    for text in (capsys.readouterr().out, Path("scotopic-demo-2/report.html").read_text()):
        assert all(part in text for part in ("At severity 5", f"{erm:.1%}", f"{auto:.1%}"))
    assert main(["demo", "--out", "scotopic-demo-2"]) == 2
