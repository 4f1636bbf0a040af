"""Time `scotopic train` on the SharpDRO benchmark, and compare it with the paper's recipe.

    python benchmarks/speed/time_to_accuracy.py NAME DATA [--seeds S...] -- OPTIONS...

Use an idle machine. The time of the paper's recipe is projected from a plain SharpDRO step, which
is timed before and after the run. The shorter time is used, because a busy moment would make
scotopic look better. Each run is appended to --results under NAME.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from training_steps import BATCH, PLAIN, timer

import scotopic

PAPER_STEPS = 200 * math.ceil(40_000 / BATCH)


def paper_seconds() -> float:
    step = timer(PLAIN, "wrn-28-2", "cpu")
    return PAPER_STEPS * median(step() for _ in range(7))


def timed_run(data: str, options: list[str]) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        command = [sys.executable, "-m", "scotopic", "train", data, "--out", out, "--device", "cpu"]
        subprocess.run([*command, *options], check=True, stdout=sys.stderr)
        seconds, run = time.perf_counter() - started, scotopic.Run(Path(out))
        results, history = run.results, run.history
    training, batching, validation = (
        sum(epoch[f"{part}_seconds"] for epoch in history) for part in ("train", "batch", "val")
    )
    row = {name: results["options"].get(name) for name in ("model", "width", "epochs", "precision")}
    for split in ("val", "test"):
        row[split] = [round(100 * group["value"], 2) for group in results[split]["groups"].values()]
    times = {"steps": training - batching, "batching": batching, "validation": validation}
    return row | {name: round(value, 1) for name, value in (times | {"seconds": seconds}).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("data")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument(
        "--results", type=Path, default=Path(__file__).parents[1] / "results/minutes.jsonl"
    )
    own, options = sys.argv[1 : sys.argv.index("--")], sys.argv[sys.argv.index("--") + 1 :]
    given = parser.parse_args(own)
    before = paper_seconds()
    for seed in given.seeds:
        row = {"name": given.name, "options": " ".join(options), "seed": seed}
        row |= timed_run(given.data, [*options, "--seed", str(seed)])
        after = paper_seconds()
        row["paper_seconds"], before = round(min(before, after)), after
        with given.results.open("a", encoding="utf-8") as file:
            print(json.dumps(row), file=file)
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
