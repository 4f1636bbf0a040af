"""Help, usage errors and `inspect` must not import the heavy libraries."""

import json
import subprocess
import sys

import numpy as np
import pytest

from scotopic.cli import COMMANDS

from helpers import write_folders

HEAVY = {"torch", "torchvision", "timm", "matplotlib"}

# One process runs every command line, and reports the imported modules after each.
PROGRAM = """
import contextlib, io, json, sys
from scotopic.cli import main

for line in sys.argv[1:]:
    with contextlib.redirect_stdout(output := io.StringIO()), contextlib.redirect_stderr(output):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
    print(json.dumps([line, status, output.getvalue(), list(sys.modules)]))
"""

TRAIN = "train data.npz --out run"
MISTAKES = {
    f"{TRAIN} --epoch 3": "--epoch",
    f"{TRAIN} --epochs 0": "--epochs cannot be 0",
    f"{TRAIN} --method ermm": "Did you mean erm?",
    f"{TRAIN} --model smal": "Did you mean small?",
    f"{TRAIN} --method sam --model wrn-11-2": "the depth D",
    f"{TRAIN} --method erm --rho 0.1": "--rho does not apply",
    f"{TRAIN} --corruption snoww": "Did you mean snow?",
    f"{TRAIN} --patch-size 32": "is for --task restore",
    f"{TRAIN} --task restore --model small": "cannot restore",
    f"{TRAIN} --config absent.toml": "Cannot read",
    "train absent --out run": "absent does not exist. Give class folders",
    "train absent --out run --task restore": "absent does not exist. Give a folder",
    "inspect absent": "absent does not exist",
    "compare data.npz --out runs --epochs 0": "--epochs cannot be 0",
    "evaluate run data.npz --out scores --seed -1": "--seed cannot be -1",
    "export run --out model.txt": "does not say which format",
}


def outputs(lines, status):
    """Return each command line's output, after checking its `status` and its imports."""
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, *lines], text=True)
    output_by_line = {}
    for line, ended, output, modules in map(json.loads, printed.splitlines()):
        assert (line, ended, HEAVY.intersection(modules)) == (line, status, set()), output
        output_by_line[line] = output
    assert list(output_by_line) == list(lines)
    return output_by_line


def test_help_needs_no_torch():
    outputs(["--help", *(f"{command} --help" for command in COMMANDS)], 0)


def test_a_mistake_is_refused_without_torch():
    for line, output in outputs(MISTAKES, 2).items():
        assert MISTAKES[line] in output


@pytest.fixture
def _photos(tmp_path):
    """Noisy ramps, so that the fit of the noise runs to its end."""
    light = np.geomspace(4, 200, 24)[:, None, None] * np.linspace(0.8, 1, 64) * np.ones((64, 1))
    images = np.random.default_rng(0).poisson(light).clip(0, 255).astype(np.uint8)
    for split in ("train", "test"):
        write_folders(tmp_path / "photos" / split, images, np.arange(24) % 2, ("a", "b"))


@pytest.mark.usefixtures("_photos")
def test_inspect_needs_no_torch():
    lines = ["inspect photos", "inspect photos --image-size 16 --group label", "inspect data.npz"]
    output = outputs(lines, 0)["inspect photos"]
    assert "Gain" in output
    assert "duplicates" in output
