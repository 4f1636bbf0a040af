"""The tables of the night studies in docs/results.md, which protocol_tables.py writes."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from night_rows import RESULTS, rows_of

Runs = Sequence[dict[str, Any]]
Lines = list[list[str]]


_NO_SHARES = ("megabytes", "milliseconds", "speed")


def percents(runs: Runs, key: str) -> str:
    values = [run[key] * (1 if key in _NO_SHARES else 100) for run in runs]
    return f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if values[1:] else "")


def grouped(study: str, *by: str) -> dict[tuple[str, ...], Runs]:
    rows = rows_of(RESULTS, study=study)
    keys = dict.fromkeys(tuple(row[name] for name in by) for row in rows)
    return {key: [row for row in rows if tuple(row[name] for name in by) == key] for key in keys}


def by_arm(study: str, by: Sequence[str], columns: dict[str, str]) -> Lines:
    lines = [
        [": ".join(key), str(len(runs)), *(percents(runs, name) for name in columns)]
        for key, runs in sorted(grouped(study, *by).items(), key=lambda one: one[0][:-1])
    ]
    return [["", "Runs" if study == "labelling" else "Seeds", *columns.values()], *lines]


def lines_of(name: str) -> Lines:
    """The header, and then the rows."""
    real = {"day": "By day", "night": "At night"}
    unseen = {
        "as_given": "As given",
        "gaussian_noise/5": "`gaussian_noise` 5",
        "contrast/1": "`contrast` 1",
        "mean": "Mean of the 19",
    }
    trust = {
        f"{light}_{key}": f"{light.capitalize()}: {title}"
        for light in real
        for key, title in (("trusted", "trusted"), ("right", "right"), ("calibration", "error"))
    }
    unknown = {f"{light}_auroc": f"{light.capitalize()}: AUROC" for light in real}
    unknown |= {f"{light}_trusted": f"{light.capitalize()}: trusted" for light in real}
    small = {"megabytes": "MB", "milliseconds": "ms", "speed": "Times as fast"}
    studies = {
        "defaults": (["set", "model"], real | {"forecast": "Forecast"}),
        "ablation": (["set", "arm"], {"val": "Validation", "tune_night": "`tune_night`"}),
        "fastai": (["arm"], {"val": "Validation", "tune_night": "`tune_night`"} | real),
        "rare": (["set", "arm"], real),
        "unseen": (["arm"], unseen),
        "unlabelled": (["set", "arm"], {"own_test": "Own test"} | real | {"forecast": "Forecast"}),
        "trust": (["set", "arm"], trust),
        "unknown": (["set"], unknown),
        "labelling": (["arm"], real),
        "wrong": (["arm"], {"precision": "Average precision", "auroc": "AUROC"}),
        "small": (["arm"], small | {"night": "At night"}),
    }
    return by_arm("unlabelled" if name == "trust" else name, *studies[name])
