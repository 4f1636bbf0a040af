"""cuDNN's setting exists in every build, so it can be watched without a GPU."""

import pytest
import torch
from torch import nn

import scotopic

from helpers import QUICK, UNTRIED, arrays


@pytest.fixture
def settings(monkeypatch):
    """Return a set that collects whether TF32 was allowed at each convolution."""
    seen, convolve = set(), nn.Conv2d._conv_forward

    def watched(*arguments):
        seen.add(torch.backends.cudnn.allow_tf32)
        return convolve(*arguments)

    monkeypatch.setattr(torch.backends.cudnn, "is_available", lambda: True)
    monkeypatch.setattr(nn.Conv2d, "_conv_forward", watched)
    return seen


USES = {
    "train": lambda run, out: scotopic.train(arrays(), out, **QUICK | UNTRIED | {"epochs": 1}),
    "evaluate": lambda run, out: scotopic.evaluate(run, arrays(), out),
    "diagnose": lambda run, out: scotopic.diagnose(
        run, arrays(), out=out, images=8, measures=["sharpness"]
    ),
    "load": lambda run, out: scotopic.load(run)(torch.rand(1, 3, 9, 12)),
}


@pytest.mark.parametrize("use", USES)
def test_no_convolution_runs_as_tf32_and_the_callers_setting_stays(
    trained, settings, tmp_path, use
):
    USES[use](trained, tmp_path)
    assert settings == {False}
    assert torch.backends.cudnn.allow_tf32


def test_files_are_restored_without_tf32(restorer, settings, tmp_path):
    scotopic.predict(restorer, restorer.folder.parent / "pairs/test/input", tmp_path / "out")
    assert settings == {False}
