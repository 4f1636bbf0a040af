"""Rank the arms of a comparison on one test set, with intervals for their differences."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev

import torch

from scotopic.evaluation.intervals import difference_over_seeds
from scotopic.options.checks import Options
from scotopic.options.noise import NOISE_OPTIONS
from scotopic.reports.comparison_results import ArmDifference, ArmScores, SeedScores, Standings
from scotopic.reports.metrics import metric_of
from scotopic.runs.folder import SCORES, Run
from scotopic.runs.tensors import read_tensors


def standings(folders: Mapping[str, Sequence[Path]], *, simulated: bool) -> Standings:
    """Rank the arms by their worst group's score, and estimate the difference between each pair.

    The worst group is the one with the lowest mean over the seeds. `folders` maps each arm's name
    to its result folders, one for each seed. If `simulated`, the groups are the simulated noise
    levels that are scored beside the user's own groups, and arms without them are left out.
    """
    rows: dict[str, ArmScores] = {}
    scores, widest, images = {}, 1.0, 0
    by: list[str] = []
    noise: Options | None = None
    for arm, runs in folders.items():
        results = [Run(folder).results for folder in runs]
        summaries = [run["test"] for run in results]
        tests = [test.get("simulated", {}) if simulated else test["groups"] for test in summaries]
        if not tests[0]:
            continue
        widest = metric_of(results[0]).widest
        by = [] if simulated else summaries[0]["by"]
        noise = {k: v for k, v in results[0]["options"].items() if k in NOISE_OPTIONS}
        images = tests[0]["0"]["count"] if simulated else summaries[0]["images"]
        groups = {name: _spread([test[name]["value"] for test in tests]) for name in tests[0]}
        worst = min(reversed(groups), key=lambda name: groups[name]["mean"])
        mean = _spread([fmean(group["value"] for group in test.values()) for test in tests])
        rows[arm] = {"groups": groups, "worst_group": worst, "worst": groups[worst], "mean": mean}
        stored = (read_tensors(run / SCORES, "Delete the run, and resume.")[0] for run in runs)
        key = f"{'simulated' if simulated else 'groups'}/{worst}"
        scores[arm] = torch.stack([tensors[key] for tensors in stored])
    ranked = sorted(rows, key=lambda arm: -rows[arm]["worst"]["mean"])
    differences: list[ArmDifference] = []
    for ahead, behind in combinations(ranked, 2):
        same = not by or rows[ahead]["worst_group"] == rows[behind]["worst_group"]
        difference = difference_over_seeds(
            scores[ahead], scores[behind], same_images=same, widest=widest
        )
        differences.append({"arms": [ahead, behind], **difference})
    return {
        "by": by,
        "options": noise,
        "images": images,
        "rows": rows,
        "ranking": ranked,
        "differences": differences,
    }


def _spread(values: Sequence[float]) -> SeedScores:
    """Return the mean and the standard deviation of one score's `values` over the seeds."""
    deviation = stdev(values) if len(values) > 1 else None
    return {"mean": fmean(values), "deviation": deviation, "values": list(values)}
