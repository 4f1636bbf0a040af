"""Write the tables of the night benchmarks into the documentation, from results/night.jsonl.

    python benchmarks/night/night_tables.py

Each table follows a comment `<!-- table: night_NAME -->` and an empty line. A test fails while a
table differs from the stored runs.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from night_results import RESULTS, rows_of

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("docs/**/*.md"), *ROOT.glob("benchmarks/**/*.md")]

Runs = Sequence[dict[str, Any]]
Lines = list[list[str]]


_NOT_FRACTIONS = ("megabytes", "milliseconds", "speed")


def percents(runs: Runs, key: str) -> str:
    values = [run[key] * (1 if key in _NOT_FRACTIONS else 100) for run in runs]
    return f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if values[1:] else "")


def grouped(study: str, *by: str) -> dict[tuple[str, ...], Runs]:
    rows = rows_of(RESULTS, study=study)
    keys = dict.fromkeys(tuple(row[name] for name in by) for row in rows)
    return {key: [row for row in rows if tuple(row[name] for name in by) == key] for key in keys}


def by_arm(study: str, by: Sequence[str], columns: dict[str, str]) -> Lines:
    lines = [
        [": ".join(key), str(len(runs)), *(percents(runs, name) for name in columns)]
        for key, runs in sorted(grouped(study, *by).items(), key=lambda item: item[0][:-1])
    ]
    return [["", "Runs" if study == "labelling" else "Seeds", *columns.values()], *lines]


SETS = ("trailcam", "street", "objects", "shadows", "signs")
ARMS = {
    "default": "**scotopic**",
    "script": "Logistic regression",
    "fine-tuning": "Plain fine-tuning",
    "dinov2": "`--model dinov2`",
    "attention": "`--model dinov2 --attention`",
}


def final_runs(name: str, arm: str) -> Runs:
    return rows_of(RESULTS, study="final", set=name, arm=arm)


def final() -> Lines:
    lines = [["", "Seeds", "By day", "At night", "Seconds"]]
    for name in SETS:
        for arm, title in ARMS.items():
            if runs := final_runs(name, arm):
                seconds = next(run["seconds"] for run in runs if run["seconds"])
                scores = percents(runs, "day"), percents(runs, "night")
                lines.append([f"`{name}`: {title}", str(len(runs)), *scores, str(seconds)])
    return lines


def unlabelled() -> Lines:
    """Compare runs of the same seeds, on the night frames that none of them was given."""
    lines = [["", "Seeds", "Without", "With", "Gain", "By day, with"]]
    for name in SETS:
        if runs := final_runs(name, "unlabelled"):
            seeds = {run["seed"] for run in runs}
            plain = [run for run in final_runs(name, "default") if run["seed"] in seeds]
            before, after = (fmean(run["night_unseen"] for run in arm) for arm in (plain, runs))
            scores = percents(plain, "night_unseen"), percents(runs, "night_unseen")
            gain = f"{100 * (after - before):+z.1f}"
            lines.append([f"`{name}`", str(len(runs)), *scores, gain, percents(runs, "day")])
    return lines


def trust() -> Lines:
    keys = ("trusted", "trusted_right", "trustable")
    lines = [["", "Trusted, %", "Of those, correct", "Largest possible share"]]
    for name in SETS:
        lines.append([f"`{name}`", *(percents(final_runs(name, "default"), key) for key in keys)])
    return lines


def forecast() -> Lines:
    lines = [["", "Forecast", "Real night", "Seeds within their forecast"]]
    for name in SETS:
        runs = final_runs(name, "default")
        low, high = (100 * fmean(run["forecast"][end] for run in runs) for end in ("low", "high"))
        held = sum(r["forecast"]["low"] <= r["night"] <= r["forecast"]["high"] for r in runs)
        expected, count = f"{low:.0f} to {high:.0f}", f"{held} of {len(runs)}"
        lines.append([f"`{name}`", expected, percents(runs, "night"), count])
    return lines


def lines_of(name: str) -> Lines:
    """Return the header, and then the rows."""
    if table := {make.__name__: make for make in (final, unlabelled, trust, forecast)}.get(name):
        return table()
    real = {"day": "By day", "night": "At night"}
    unseen = {
        "as_given": "As given",
        "gaussian_noise/5": "`gaussian_noise` 5",
        "contrast/1": "`contrast` 1",
        "mean": "Mean of the 19",
    }
    unknown = {f"{light}_auroc": f"{light.capitalize()}: AUROC" for light in real}
    unknown |= {f"{light}_trusted": f"{light.capitalize()}: trusted" for light in real}
    small = {"megabytes": "MB", "milliseconds": "ms", "speed": "Times as fast"}
    studies = {
        "ablation": (["set", "arm"], {"val": "Validation", "tune_night": "`tune_night`"}),
        "fastai": (["arm"], {"val": "Validation", "tune_night": "`tune_night`"} | real),
        "rare": (["set", "arm"], real),
        "unseen": (["arm"], unseen),
        "unknown": (["set"], unknown),
        "labelling": (["arm"], real),
        "wrong": (["arm"], {"precision": "Average precision", "auroc": "AUROC"}),
        "small": (["set", "arm"], small | {"night": "At night", "precision": "Trusted: correct"}),
    }
    return by_arm(name, *studies[name])


def markdown_table(lines: Lines) -> str:
    header, *rows = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([header, "|---" + "|--:" * (len(lines[0]) - 1) + "|", *rows])


def page(path: Path) -> str:
    """Return the text of a page with its night tables brought up to date."""
    return re.sub(
        r"(<!-- table: night_(\w+) -->\n\n)(\|.*\n)+",
        lambda found: f"{found[1]}{markdown_table(lines_of(found[2]))}\n",
        path.read_text("utf-8"),
    )


if __name__ == "__main__":
    for path in PAGES:
        if (text := page(path)) != path.read_text("utf-8"):
            path.write_text(text, "utf-8")
