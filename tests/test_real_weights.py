"""One run at the defaults with the published DINOv2 weights, which it downloads."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from scotopic.studies.demo import SAMPLE

ENVIRONMENT = dict(os.environ)  # As it was before the fixtures took the tests offline.


def test_a_few_images_of_each_class_are_enough_by_day_and_in_simulated_night(tmp_path):
    with np.load(SAMPLE) as sample:
        images, labels = sample["x_train"], sample["y_train"]
    # T-shirts, trousers, sandals, bags and ankle boots.
    ids = np.stack([np.flatnonzero(labels == label)[:24] for label in (0, 1, 5, 8, 9)])
    arrays = {}
    for split, chosen in (("train", ids[:, :14].ravel()), ("test", ids[:, 14:].ravel())):
        arrays |= {
            f"x_{split}": images[chosen],
            f"y_{split}": np.arange(5).repeat(len(chosen) // 5),
        }
    np.savez(tmp_path / "data.npz", **arrays)
    command = [sys.executable, "-m", "scotopic", "train", "data.npz", "--out", "run"]
    environment = ENVIRONMENT | {"SCOTOPIC_CACHE": str(tmp_path / "cache")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    if "Cannot download" in done.stderr and not os.environ.get("CI"):
        pytest.skip("needs a connection to download the weights")
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "run/results.json").read_text("utf-8"))
    assert results["options"]["model"].startswith("dinov2"), done.stderr
    assert results["test"]["as_given"]["value"] >= 0.88
    assert results["test"]["groups"]["3"]["value"] >= 0.8
