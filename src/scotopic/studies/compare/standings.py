"""From the runs of several arms on one test set to a table, and to who is ahead."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import torch

from scotopic.evaluation.intervals import difference_over_seeds
from scotopic.runs.folder import SCORES, Run
from scotopic.runs.tensors import read_tensors


def standings(folders: Mapping[str, Sequence[Path]]) -> dict[str, Any]:
    """`folders` holds each arm's results, seed by seed. An arm's worst group is so on average."""
    rows, scores = {}, {}
    first: dict[str, Any] = {}
    for arm, runs in folders.items():
        results = [Run(folder).results for folder in runs]
        first, tests = results[0], [one["test"] for one in results]
        groups = {
            name: _spread([test["groups"][name]["value"] for test in tests])
            for name in tests[0]["groups"]
        }
        worst = min(reversed(groups), key=lambda name: groups[name]["mean"])
        mean = _spread([test["mean"] for test in tests])
        rows[arm] = {"groups": groups, "worst_group": worst, "worst": groups[worst], "mean": mean}
        stored = (read_tensors(one / SCORES, "Delete the run, and resume.")[0] for one in runs)
        scores[arm] = torch.stack([one[worst] for one in stored])
    by = first["test"]["by"] if first else []
    ranked = sorted(rows, key=lambda arm: -rows[arm]["worst"]["mean"])
    differences = []
    for ahead, behind in combinations(ranked, 2):
        same = not by or rows[ahead]["worst_group"] == rows[behind]["worst_group"]
        difference = difference_over_seeds(scores[ahead], scores[behind], same_images=same)
        differences.append({"arms": [ahead, behind], **difference})
    return {
        "by": by,
        "options": first.get("options"),
        "images": first["test"]["images"] if first else 0,
        "rows": rows,
        "ranking": ranked,
        "differences": differences,
    }


def _spread(values: Sequence[float]) -> dict[str, Any]:
    deviation = stdev(values) if len(values) > 1 else None
    return {"mean": fmean(values), "deviation": deviation, "values": list(values)}
