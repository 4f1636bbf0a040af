"""Measure what each part of the night recipe contributes, in short runs.

    python benchmarks/night/ablation.py signs NIGHT    # or objects

NIGHT holds SET/train and SET/tune_night. Each run is scored on its validation images and on
tune_night, never on a test set. Finished runs are appended to --results and are not repeated.
"""

import argparse
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from feature_cache import remember_features
from night_results import RESULTS, add_row, rows_of

from scotopic.corruptions import night, suite
from scotopic.data.context import LoadContext
from scotopic.data.datasets.sources import Source
from scotopic.data.splits.missing import match_classes
from scotopic.tasks.classify.selection.trials import run_trial
from scotopic.tasks.registry import task_named

SMALL = {"model": "small", "exposure": "local", "batch_size": 64, "lr": 0.1}
FAST = {"model": "fast", "exposure": "local", "batch_size": 64}
HEAD = {"model": "dinov2", "exposure": "gain", "probe": False}
STEPS = 600
SIZES = {"signs": {"image_size": "32x32"}, "objects": {}}
PARTS = ("tone", "shade", "shadow", "tint", "haze", "noise", "grey", "smooth")
ARMS: dict[str, dict[str, dict[str, Any]]] = {
    "signs": {
        "fast": FAST,
        "fast, smoothed labels": FAST | {"label_smoothing": 0.2},
        "small": SMALL,
        "no simulation": SMALL | {"degrade": False},
        "no exposure": SMALL | {"exposure": "none"},
        "neither": SMALL | {"degrade": False, "exposure": "none"},
        "gain": SMALL | {"exposure": "gain"},
        "shot_noise": SMALL | {"corruption": "shot_noise", "ladder": "cifar"},
        "mirrored": SMALL | {"flip": True},
        "dinov2": HEAD,
        **{f"night without {part}": SMALL | {"night": {part: 0}} for part in PARTS},
    },
    "objects": {
        "default": HEAD,
        "no exposure": HEAD | {"exposure": "none"},
        "night once": HEAD | {"mix": "poisson"},
        "small": SMALL | {"network_size": 64},
    },
}


@contextmanager
def night_with(changes: Mapping[str, float]) -> Iterator[None]:
    severities = tuple(replace(severity, **changes) for severity in night.SEVERITIES)
    ladders = dict.fromkeys(night.LESS_LIGHT.ladders, severities)
    with patch.dict(suite._FIXED, night=replace(night.LESS_LIGHT, ladders=ladders)):
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=ARMS)
    parser.add_argument("night", type=Path)
    parser.add_argument("--arms", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--features", type=Path, help="a file that keeps DINOv2's features")
    parser.add_argument("--results", type=Path, default=RESULTS)
    given = parser.parse_args()
    if given.features:
        remember_features(given.features)
    root, arms = given.night / given.set, ARMS[given.set]
    for seed in given.seeds:
        untried = SMALL | SIZES[given.set] | {"flip": False, "seed": seed}
        run = task_named("classify").plan(root / "train", untried, progress=False)
        found = Source.of(root / "tune_night", LoadContext()).read(run.train.shape)["train"]
        dark = match_classes(found, run.train.classes, "tuning", LoadContext())
        for arm in given.arms or arms:
            key = {"study": "ablation", "set": given.set, "arm": arm, "seed": seed}
            if rows_of(given.results, **key):
                continue
            options = dict(arms[arm])
            with night_with(options.pop("night", {})):
                trial = run_trial(run.train, run.options, STEPS, **options)
            scores = {"val": trial.hits(run.val.split), "tune_night": trial.hits(dark)}
            add_row(given.results, key | {k: float(hits.mean()) for k, hits in scores.items()})


if __name__ == "__main__":
    main()
