"""Small exported models beside the default: size, latency on one core, and real accuracy.

    python benchmarks/night/small_models.py NIGHT --runs RUNS [--seeds S...]

The teacher is a head on frozen DINOv2-small.
The latencies of a seed are taken in turns, so only their ratios need a quiet machine.
"""

import argparse
from pathlib import Path
from statistics import median

from night_results import RESULTS, add_row

import scotopic
from scotopic.exporting.onnx_files import seconds_for_one
from scotopic.options.process import memory_kept


def accuracy(model: Path, folder: Path) -> float:
    rows = scotopic.predict(model, folder)
    return sum(row.label == Path(row.path).parent.name for row in rows) / len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("night", type=Path)
    parser.add_argument("--runs", type=Path, required=True)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--results", type=Path, default=RESULTS)
    given = parser.parse_args()
    root = given.night / "objects"
    for seed in given.seeds:
        teacher, student = (given.runs / f"objects{one}-{seed}" for one in ("", "-student"))
        scotopic.train(root / "train", teacher, resume=True, seed=seed, model="dinov2", probe=False)
        options = {"teacher": teacher, "unlabelled": root / "tune_night", "seed": seed}
        scotopic.train(root / "train", student, resume=True, **options)
        files = {}
        for name, run in (("default", teacher), ("--teacher", student)):
            for int8 in (False, True):
                path = run.with_name(f"{run.name}{'-int8' * int8}.onnx")
                try:
                    if not path.exists():
                        scotopic.export(run, path, int8=int8)
                    files[name + " --int8" * int8] = path
                except scotopic.InputError as refusal:
                    print(refusal)
        shape = scotopic.load(teacher).config.shape
        turns = [{k: seconds_for_one(one, shape, 1) for k, one in files.items()} for _ in range(5)]
        for arm, path in files.items():
            row = {"study": "small", "set": "objects", "seed": seed, "arm": arm}
            row["megabytes"] = path.stat().st_size / 1e6
            row["speed"] = median(turn["default"] / turn[arm] for turn in turns)
            row["milliseconds"] = 1000 * median(turn[arm] for turn in turns)
            add_row(given.results, row | {"night": accuracy(path, root / "test_night")})


if __name__ == "__main__":
    with memory_kept():  # As the command does.
        main()
