"""Compare the sharpness and the out-of-distribution scores of ERM and SharpDRO.

    python benchmarks/papers/flatness.py COMPARISON

COMPARISON is the output folder of `scotopic compare` on the small protocol, with the methods `erm`
and `sharpdro`. Its runs are not modified. The measurements of each new run are appended to the
results file, and the table is printed for the seeds that both methods have.

The seed also selects the test images and their noise, identically for both methods, so the spread
over seeds includes the sampling error.
"""

import argparse
import json
import math
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from scipy.stats import ttest_rel

import scotopic

ARMS = ("erm", "sharpdro")
RHO, SHARPNESS_IMAGES, OOD_IMAGES = 0.05, 1000, 300
SCORES = {"paper": "the paper's score", "label_free": "label-free", "confidence": "confidence"}


def measure(run: Path, data: Path | None, seed: int) -> dict[str, Any]:
    def groups(**options: Any) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as out:
            return scotopic.diagnose(run, data, out, seed=seed, **options)["models"][0]["groups"]

    started = time.process_time()
    # Under BatchNorm, larger weights alone look flatter. A radius in step with them is the control.
    matrices = [weight.detach() for weight in scotopic.load(run).parameters() if weight.ndim > 1]
    size = math.hypot(*(float(matrix.norm()) for matrix in matrices))
    shape = groups(measures=["sharpness"], radii=[RHO, size / 400], images=SHARPNESS_IMAGES)
    rises = {n: {p["rho"]: p["value"] for p in group["sharpness"]} for n, group in shape.items()}
    areas = groups(measures=["ood"], images=OOD_IMAGES)["5"]["ood"]["auroc"]
    figures = {
        **{f"Sharpness, severity {n}": by_radius[RHO] for n, by_radius in rises.items()},
        "Norm of the weight matrices, ‖W‖": size,
        "Sharpness at ρ = ‖W‖/400, severity 5": rises["5"][size / 400],
        "Loss, severity 5": shape["5"]["loss"]["value"],
        **{f"AUROC, {title}": areas[kind]["value"] for kind, title in SCORES.items()},
    }
    rounded = {name: round(value, 4) for name, value in figures.items()}
    return {"figures": rounded, "cpu_seconds": round(time.process_time() - started)}


def print_table(rows: list[dict[str, Any]]) -> None:
    found = {(row["arm"], row["seed"]): row["figures"] for row in rows}
    seeds = sorted({seed for _, seed in found if all((arm, seed) in found for arm in ARMS)})
    if not seeds:
        raise SystemExit(f"No seed has a finished run of both {' and '.join(ARMS)}.")
    print(f"Seeds {seeds}: mean ± deviation, and the paired difference with its 95% interval.\n")
    print("| | ERM | SharpDRO | SharpDRO − ERM |\n|---|--:|--:|--:|")
    for name in rows[0]["figures"]:
        erm, sharpdro = ([found[arm, seed][name] for seed in seeds] for arm in ARMS)
        means = list(map(statistics.fmean, (erm, sharpdro)))
        cells = [f"{means[0]:.3f}", f"{means[1]:.3f}", f"{means[1] - means[0]:+.3f}"]
        if len(seeds) > 1:
            low, high = ttest_rel(sharpdro, erm).confidence_interval()
            cells[0] += f" ± {statistics.stdev(erm):.3f}"
            cells[1] += f" ± {statistics.stdev(sharpdro):.3f}"
            cells[2] += f" ({low:+.3f} to {high:+.3f})"
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the sharpness of ERM and SharpDRO.")
    parser.add_argument("comparison", type=Path, nargs="?", help="Without it, only print.")
    parser.add_argument("--data", type=Path, help="If it has moved since training.")
    default = Path(__file__).parents[1] / "results/flatness.jsonl"
    parser.add_argument("--results", type=Path, default=default)
    arguments = parser.parse_args()
    path = arguments.results
    rows = list(map(json.loads, path.read_text("utf-8").splitlines())) if path.exists() else []
    for arm in ARMS if arguments.comparison else ():
        for finished in sorted(arguments.comparison.glob(f"runs/{arm}/seed-*/results.json")):
            seed = int(finished.parent.name.removeprefix("seed-"))
            if not any((row["arm"], row["seed"]) == (arm, seed) for row in rows):
                rows.append(
                    {"arm": arm, "seed": seed} | measure(finished.parent, arguments.data, seed)
                )
                with path.open("a", encoding="utf-8") as file:
                    file.write(json.dumps(rows[-1], ensure_ascii=False) + "\n")
    print_table(rows)


if __name__ == "__main__":
    main()
