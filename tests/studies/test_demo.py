import logging
from pathlib import Path

import numpy as np
import pytest

from scotopic.cli import main
from scotopic.messages import log
from scotopic.runs.folder import Run
from scotopic.studies import demo, demo_movie

from helpers import read_splits


def test_the_sample_is_6000_balanced_images_with_their_licence():
    splits = read_splits(demo.SAMPLE)
    assert [list(split.counts().values()) for split in splits.values()] == [[500] * 10, [100] * 10]
    assert "Zalando" in demo.SAMPLE.with_name("LICENSE").read_text()


def test_the_demo_classifies_and_denoises_and_keeps_an_earlier_one(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with np.load(demo.SAMPLE) as sample:
        np.savez("few.npz", **{name: array[:200] for name, array in sample.items()})
    monkeypatch.setattr(demo, "SAMPLE", Path("few.npz"))
    monkeypatch.setitem(demo.OPTIONS, "epochs", 2)
    monkeypatch.setattr(demo_movie, "FRAMES", 60)
    Path("scotopic-demo").mkdir()
    assert main(["demo"]) == 0

    results = Run(Path("scotopic-demo-2")).results
    assert set(results) == {"format", "description", "difference", "arms", "denoising"}
    erm, auto = (results["arms"][name]["test"]["groups"]["5"]["value"] for name in ("erm", "auto"))
    assert results["difference"]["value"] == pytest.approx(auto - erm)
    psnr = results["denoising"]["psnr"]
    assert psnr["noisy"] + 8 < psnr["blurred"] < psnr["denoised"] - 2

    printed, page = capsys.readouterr(), Path("scotopic-demo-2/report.html").read_text("utf-8")
    figures = [f"{erm:.1%}", f"{auto:.1%}", *(f"{value:.1f} dB" for value in psnr.values())]
    for text in (printed.out, page):
        assert all(part in text for part in ("are simulated", *figures))
    assert page.count("<figure>") == 10 + 4
    # Models that are trained on so few images draw warnings, which the demo does not hide.
    progress = [line for line in printed.err.splitlines() if not line.startswith("warning: ")]
    assert [line[:5] for line in progress] == ["[1/4]", "[2/4]", "[3/4]", "[4/4]"]
    assert main(["demo", "--out", "scotopic-demo-2"]) == 2


def test_a_step_hides_notes_but_not_warnings(caplog):
    with demo._step("erm"):
        log.info("hidden")
        log.warning("a warning")
    log.info("a later note")
    assert caplog.messages == ["a warning", "a later note"]
    assert log.level == logging.INFO


def test_the_baseline_blur_is_not_limited_by_the_widths_that_it_tries():
    rng = np.random.default_rng(0)
    truth = demo_movie.simulate_cells(rng)
    assert truth.mean() == pytest.approx(demo_movie.PHOTONS)
    _, (frames, pixels) = demo_movie.best_blur(rng.poisson(truth).astype(np.float32), truth)
    assert 0 < frames < max(demo_movie._BLUR_FRAMES)
    assert 0 < pixels < max(demo_movie._BLUR_PIXELS)
