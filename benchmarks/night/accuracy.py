"""Train on the day images of each night dataset, and score real day and night frames.

    python benchmarks/night/accuracy.py NIGHT --runs RUNS
    python benchmarks/night/accuracy.py NIGHT --runs RUNS --final [--arms ARM...] [--sets SET...]

Without --final, the runs are scored on tune_night, for development. With --final, they are scored
on test_day and test_night. Finished runs are appended to --results and are not repeated.

All runs share DINOv2's features through a file in RUNS. The first seed computes its own features,
and is the only one that is timed.
"""

import argparse
import shutil
import time
from pathlib import Path
from typing import Any

import baselines
import numpy as np
from feature_cache import remember_features
from night_results import RESULTS, add_row, rows_of

import scotopic
from scotopic.options.process import keep_freed_memory

SETS = tuple(baselines.SIDES)
OPTIONS = {
    "default": {},
    "dinov2": {"model": "dinov2"},
    "attention": {"model": "dinov2", "attention": True},
    "unlabelled": {},
}
ARMS = (*OPTIONS, "script", "fine-tuning")
PRECISION = 0.95


def files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/*"))


def frames_of(root: Path, *, final: bool) -> tuple[dict[str, list[Path]], list[Path]]:
    """Return the files to score, by light, and the night frames that may be given as unlabelled."""
    tuning = files_in(root / "tune_night")
    if not final:
        return {"night": tuning}, tuning[::2]
    scored = {light: files_in(root / f"test_{light}") for light in ("day", "night")}
    return scored, tuning or scored["night"][::2]


def accuracies(
    labels: list[str], files: list[Path], light: str, unlabelled: list[Path]
) -> dict[str, float]:
    """Score all `files`. At night, also score those that no arm is given as unlabelled frames."""
    right = np.array([label == file.parent.name for label, file in zip(labels, files, strict=True)])
    found = {light: float(right.mean())}
    if light == "night":
        found["night_unseen"] = float(right[~np.isin(files, unlabelled)].mean())
    return found


def trust_figures(rows: list[Any], files: list[Path]) -> dict[str, float | None]:
    """Compare the trusted rows with the most that any threshold on confidence could have passed."""
    right = np.array([row.label == file.parent.name for row, file in zip(rows, files, strict=True)])
    trusted = np.array([row.trusted for row in rows])
    ranked = right[np.argsort([-row.confidence for row in rows], kind="stable")]
    enough = np.flatnonzero(ranked.cumsum() / np.arange(1, len(rows) + 1) >= PRECISION)
    return {
        "trusted": float(trusted.mean()),
        "trusted_right": float(right[trusted].mean()) if trusted.any() else None,
        "trustable": (int(enough[-1]) + 1) / len(rows) if len(enough) else 0.0,
    }


def run_scotopic(root: Path, folder: Path, arm: str, seed: int, *, final: bool) -> dict[str, Any]:
    scored, unlabelled = frames_of(root, final=final)
    options: dict[str, Any] = dict(OPTIONS[arm])
    if arm == "unlabelled":  # Without their folders, which are their labels.
        (frames := folder.with_name(f"{folder.name}-frames")).mkdir(exist_ok=True)
        for number, file in enumerate(unlabelled):
            shutil.copyfile(file, frames / f"{number}{file.suffix}")
        options["unlabelled"] = frames
    timing = folder.with_suffix(".seconds")
    timed = seed == 0 and arm != "unlabelled" and not folder.exists()
    remember_features(folder.with_name("features.sqlite"), reuse=not timed)
    started = time.process_time()
    run = scotopic.train(root / "train", folder, seed=seed, resume=True, **options)
    if timed:
        timing.write_text(f"{time.process_time() - started:.0f}")
    row: dict[str, Any] = {"train_seconds": int(timing.read_text()) if timing.exists() else None}
    started = time.process_time()
    names = ("model", "freeze", "network_size", "epochs", "flip")
    row |= {name: run.results["options"].get(name) for name in names}
    row["forecast"] = run.results.get("night_forecast")
    for light, files in scored.items():
        rows = scotopic.predict(folder, files)
        row |= accuracies([found.label for found in rows], files, light, unlabelled)
    scoring = round(time.process_time() - started)
    row["seconds"] = row["train_seconds"] + scoring if timed else None
    return row | trust_figures(rows, scored["night"])


def run_baseline(
    root: Path, arm: str, seed: int, ours: list[dict[str, Any]], *, final: bool
) -> dict[str, Any]:
    """Train and score a baseline.

    `ours` holds the results of the default recipe, from which fine-tuning takes its backbone and
    its training time.
    """
    scored, unlabelled = frames_of(root, final=final)
    train, side = files_in(root / "train"), baselines.SIDES[root.name]
    started = time.process_time()
    if arm == "script":
        label = baselines.script(train, side)
    else:
        (timed,) = (row for row in ours if row["train_seconds"])
        name = baselines.BASE if timed["model"] == "dinov2-base" else baselines.SMALL
        label = baselines.fine_tuned(train, side, name, timed["train_seconds"], seed)
    row: dict[str, Any] = {}
    for light, files in scored.items():
        row |= accuracies(label(files), files, light, unlabelled)
    return row | {"seconds": round(time.process_time() - started)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("night", type=Path)
    parser.add_argument("--runs", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=["script", "default"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--final", action="store_true", help="score the test folders")
    parser.add_argument("--results", type=Path, default=RESULTS)
    given = parser.parse_args()
    given.runs.mkdir(parents=True, exist_ok=True)
    study = "final" if given.final else "tuning"
    for name in given.sets:
        root = given.night / name
        for arm in given.arms if given.final or (root / "tune_night").exists() else ():
            for seed in given.seeds[:1] if arm == "script" else given.seeds:
                key = {"study": study, "set": name, "arm": arm, "seed": seed}
                if rows_of(given.results, **key):
                    continue
                if arm in OPTIONS:
                    folder = given.runs / f"{name}-{arm}-{seed}"
                    row = run_scotopic(root, folder, arm, seed, final=given.final)
                else:
                    ours = rows_of(given.results, study=study, set=name, arm="default")
                    row = run_baseline(root, arm, seed, ours, final=given.final)
                add_row(given.results, key | row)


if __name__ == "__main__":
    with keep_freed_memory():  # As the command does.
        main()
