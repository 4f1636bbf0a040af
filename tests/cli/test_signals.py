"""Tests that send real signals to real training processes."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from scotopic.cli import main

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

TRAIN = ["train", "data.npz", "--epochs=12", "--batch-size=8", "--mix=poisson", "--device=cpu"]


def default_ctrl_c():
    """Restore the default SIGINT handler, which a test runner in the background may ignore."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGTERM", 143), ("SIGINT", 130)])
def test_a_signalled_run_resumes_to_the_weights_of_one_left_alone(name, status, capsys):
    command = [sys.executable, "-m", "scotopic", *TRAIN, "--out=run"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=default_ctrl_c
    ) as process:
        try:
            next(line for line in process.stderr if line.startswith("epoch  2/"))
            process.send_signal(signal.SIGSTOP)  # Held still, it cannot finish before the signal.
            for flag in ("--resume", "--overwrite"):
                assert main([*TRAIN, "--out=run", flag]) == 2
                assert "Another run is writing" in capsys.readouterr().err
            process.send_signal(getattr(signal, name))
            process.send_signal(signal.SIGCONT)
            last_words = process.stderr.read()
            assert process.wait(60) == status
        finally:
            process.kill()
    assert "Traceback" not in last_words
    assert ("--resume" in last_words) == (name != "SIGKILL")
    assert not Path("run/results.json").exists()

    assert main([*TRAIN, "--out=run", "--resume"]) == 0
    assert "epoch  1/" not in capsys.readouterr().err
    assert main([*TRAIN, "--out=alone"]) == 0
    assert (
        Path("run/model.safetensors").read_bytes() == Path("alone/model.safetensors").read_bytes()
    )
