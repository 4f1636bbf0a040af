"""Compare group methods on digits whose background reveals the class in 95% of the images.

    python benchmarks/papers/own_groups.py MNIST --out DIR [--degrade] [--model fast]

The two classes are the digits below 5 and the rest. Every method uses the schedule, learning rate
and shifts of `auto`, and with --degrade also its fresh noise.
"""

import argparse
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

import scotopic
from scotopic.options.process import keep_freed_memory
from scotopic.reports.standings import score_rows
from scotopic.studies.regularization.data import load_examples

CLEAN = 'corruption = "none"'
NOISY = 'corruption = "shot_noise"\nladder = "imagenet"\ndegrade = true\ntilt = 0.15'
MODELS = {"small": 'model = "small"\nschedule = "cosine"\nlr = 0.1', "fast": 'model = "fast"'}
CONFIG = """
group = ["label", "background"]
flip = false
epochs = 10
shift = 0.0625
[arms.erm]
[arms.group-balanced]
[arms.groupdro]
[arms.probe]
method = "groupdro"
adversary = "probe"
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--degrade", action="store_true")
    parser.add_argument("--model", choices=MODELS, default="small")
    arguments, data, rng = parser.parse_args(), {}, np.random.default_rng(0)
    (images, targets), *_ = load_examples(arguments.mnist, 400, "cpu")
    images, labels = (
        torch.nn.functional.avg_pool2d(images, 2).numpy(),
        (targets.argmax(1) > 4).numpy(),
    )
    parts = np.split(rng.permutation(len(labels)), [2000, 2400])
    for split, ids, agreeing in zip(("train", "val", "test"), parts, (0.95, 0.5, 0.5), strict=True):
        background = labels[ids] ^ (rng.random(len(ids)) > agreeing)
        data[f"x_{split}"] = 0.7 * images[ids] + np.float32(0.3) * background[:, None, None, None]
        data[f"y_{split}"], data[f"background_{split}"] = labels[ids], background.astype(int)
    config = arguments.out.with_name(f"{arguments.out.name}.toml")
    config.write_text(
        "\n".join([NOISY if arguments.degrade else CLEAN, MODELS[arguments.model], CONFIG])
    )
    results = scotopic.compare(data, arguments.out, config=config, resume=True, progress=False)
    for row, arm in zip(
        score_rows(results, "test", 0), [None, *results["arms"].values()], strict=True
    ):
        runs = [scotopic.Run(arguments.out / run["folder"]) for run in (arm["runs"] if arm else ())]
        validation = (
            f"{100 * fmean(run.results['val']['worst'] for run in runs):.1f}" if runs else "val"
        )
        print(*row, validation, sep=" | ")
    for row in score_rows(results, "test, simulated") if arguments.degrade else ():
        print(*row, sep=" | ")


if __name__ == "__main__":
    with keep_freed_memory():  # As the command does.
        main()
