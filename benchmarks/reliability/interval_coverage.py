"""Measure how often the 95% intervals contain the true accuracy, for bursts of related frames.

    python benchmarks/reliability/interval_coverage.py

The sizes of the bursts follow a geometric distribution with a mean of 8. Each burst draws its
accuracy from a beta distribution around the true accuracy, so that its frames have the stated
correlation.
"""

import numpy as np
import torch

from scotopic.evaluation.intervals import accuracy

TRIALS = 2000
TRUTHS = (0.5, 0.8, 0.95)


def coverage(bursts: int, correlation: float, truth: float, *, as_units: bool) -> float:
    rng, covered = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        units, chances = np.repeat(np.arange(bursts), rng.geometric(1 / 8, bursts)), truth
        if correlation:
            shape = 1 / correlation - 1
            chances = rng.beta(truth * shape, (1 - truth) * shape, bursts)[units]
        right = torch.from_numpy(rng.random(len(units)) < chances)
        found = accuracy(right, torch.from_numpy(units) if as_units else None)
        covered += found["low"] <= truth <= found["high"]
    return covered / TRIALS


def main() -> None:
    print(f"| Bursts | Correlation | With `--split-by`, at a truth of {TRUTHS} | Without |")
    for bursts in (10, 30, 200):
        for correlation in (0, 0.3, 0.95):
            cells = (
                ", ".join(
                    f"{100 * coverage(bursts, correlation, t, as_units=u):.1f}" for t in TRUTHS
                )
                for u in (True, False)
            )
            print(f"| {bursts} | {correlation} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
