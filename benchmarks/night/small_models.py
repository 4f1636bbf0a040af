"""Compare small exported models with `--model dinov2`: size, latency and real night accuracy.

    python benchmarks/night/small_models.py NIGHT --runs RUNS [--sets S...] [--seeds S...]

The models of one seed are timed in turns on one core, so their ratios need no idle machine.
"""

import argparse
import time
import timeit
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median

import numpy as np
from night_results import RESULTS, add_row, rows_of

import scotopic
from scotopic.models.onnx_session import OnnxSession
from scotopic.options.checks import Options
from scotopic.options.process import keep_freed_memory

# About 0.7 of the side at which dinov2 sees each set by default.
SMALLER_SIDES = {"objects": 112, "street": 70}
FINE_TUNED: Options = {"freeze": False, "probe": True, "epochs": 4}
BASELINE = "dinov2"


def exported_models(root: Path, runs: Path, seed: int) -> dict[str, Path]:
    """Train and export the models of one set and seed, and return their files by arm."""
    small = FINE_TUNED | {"network_size": SMALLER_SIDES[root.name]}
    frozen, tuned = (runs / f"{root.name}-{name}-{seed}" for name in ("frozen", "small"))
    for run, options in ((frozen, {}), (tuned, small)):
        if not (run / "results.json").exists():
            scotopic.train(root / "train", run, model="dinov2", seed=seed, resume=True, **options)
    files = {}
    for arm, run, flag in (
        (BASELINE, frozen, ""),
        ("dinov2 --int8", frozen, "int8"),
        ("dinov2 --int4", frozen, "int4"),
        ("smaller, fine-tuned --int4", tuned, "int4"),
    ):
        path = run.with_name(f"{run.name}{flag}.onnx")
        try:
            if not path.exists():
                scotopic.export(run, path, int8=flag == "int8", int4=flag == "int4")
            files[arm] = path
        except scotopic.InputError as refusal:
            print(f"{root.name}, seed {seed}, {arm}: {refusal}")
    return files


def processor_seconds(model: Path, shape: Sequence[int]) -> float:
    """Return the median processor time that an ONNX file takes for one image, on one thread."""
    session = OnnxSession(model, threads=1)
    image = np.random.default_rng(0).random((1, *shape), np.float32)
    timer = timeit.Timer(lambda: session.run(image, ["logits"]), timer=time.process_time)
    return median(timer.repeat(12, 1))


def night_scores(model: Path, folder: Path) -> Options:
    """Return the accuracy on a folder of classes, overall and among the trusted labels."""
    rows = scotopic.predict(model, folder)
    correct = [row.label == Path(row.path).parent.name for row in rows]
    trusted = [is_correct for is_correct, row in zip(correct, rows, strict=True) if row.trusted]
    return {"night": fmean(correct), "precision": fmean(trusted) if trusted else None}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("night", type=Path)
    parser.add_argument("--runs", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=SMALLER_SIDES, default=list(SMALLER_SIDES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--results", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        for name in arguments.sets:
            key = {"study": "small", "set": name, "seed": seed}
            if rows_of(arguments.results, **key):
                continue
            files = exported_models(arguments.night / name, arguments.runs, seed)
            shape = scotopic.load(arguments.runs / f"{name}-frozen-{seed}").config.shape
            turns = [
                {arm: processor_seconds(path, shape) for arm, path in files.items()}
                for _ in range(5)
            ]
            for arm, path in files.items():
                row = {
                    "arm": arm,
                    "megabytes": path.stat().st_size / 1e6,
                    "speed": median(turn[BASELINE] / turn[arm] for turn in turns),
                    "milliseconds": 1000 * median(turn[arm] for turn in turns),
                    **night_scores(path, arguments.night / name / "test_night"),
                }
                add_row(arguments.results, key | row)


if __name__ == "__main__":
    with keep_freed_memory():  # As the command does.
        main()
