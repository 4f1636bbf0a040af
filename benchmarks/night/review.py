"""Measure `scotopic review` and the detection of unknown classes on real night frames.

    python benchmarks/night/review.py STUDY objects NIGHT --runs RUNS [--features FILE]

The study `labelling` adds labels for the frames that the review suggests. `unknown` leaves three
classes out of training. `wrong` replaces 5% of the labels and compares the review with `cleanlab`,
which must be installed.
"""

import argparse
import csv
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from feature_cache import remember_features
from night_results import RESULTS, add_row, rows_of
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import cross_val_predict

import scotopic
from scotopic.data.context import LoadContext
from scotopic.data.datasets.sources import Source
from scotopic.evaluation.outputs import Outputs, outputs_of
from scotopic.models.config import ModelConfig
from scotopic.models.image_model import ImageModel
from scotopic.options.process import keep_freed_memory
from scotopic.reviewing.ranking import label_probabilities, likely_classes
from scotopic.runs.models import read_model

Rows = Iterator[dict[str, Any]]
# A quick recipe for each set, so that the studies need no search.
CHOSEN = {
    "objects": {"model": "dinov2", "exposure": "gain", "probe": False},
    "signs": {"model": "fast", "exposure": "local", "flip": False},
}
OFFERED, DRAWS = 50, 3


def train_quick_recipe(
    data: Path, root: Path, folder: Path, seed: int, **options: Any
) -> scotopic.Run:
    options = CHOSEN[root.name] | options
    return scotopic.train(data, folder, seed=seed, resume=True, progress=False, **options)


def day_and_night_accuracy(run: scotopic.Run, root: Path, **options: Any) -> dict[str, Any]:
    out = f"{run.folder}-test"
    test = scotopic.evaluate(run, root, out, seed=0, overwrite=True, **options)["test"]
    return {name: test["groups"][f"test_{name}"]["value"] for name in ("day", "night")}


def labelling(root: Path, runs: Path, seed: int) -> Rows:
    """Compare adding labels for the suggested frames with adding them for random frames.

    The labels come from the folders of the frames. The other unlabelled frames are dropped.
    """
    first = train_quick_recipe(root / "train", root, runs / f"{root.name}-{seed}", seed)
    out = runs / f"{root.name}-review-{seed}"
    scotopic.review(first, root / "train", out, unlabelled=root / "tune_night", overwrite=True)
    rows = list(csv.DictReader((out / "review.csv").read_text("utf-8").splitlines()))
    frames, rng = (
        sorted(row["path"] for row in rows if not row["label"]),
        np.random.default_rng(seed),
    )
    arms = [("review", [row["path"] for row in rows if row["issue"] == "label this"])]
    arms += [("random", rng.choice(frames, OFFERED, replace=False).tolist()) for _ in range(DRAWS)]
    for number, (arm, chosen) in enumerate(arms):
        paths = [row["path"] for row in rows if row["label"]] + chosen
        lines = ["path,label", *(f"{path},{Path(path).parent.name}" for path in paths)]
        (table := out / f"{number}.csv").write_text("\n".join(lines), "utf-8")
        run = train_quick_recipe(table, root, out / f"run-{number}", seed, corruption="none")
        found = day_and_night_accuracy(run, root)
        yield {"arm": arm, "day": found["day"], "night": found["night"]}


def outputs(run: scotopic.Run, folder: Path) -> tuple[ImageModel, Outputs, tuple[str, ...]]:
    model = read_model(run, ModelConfig, allow_code=False).build(ImageModel)
    split = Source.of(folder, LoadContext()).read(tuple(model.config.shape))["train"]
    return model, outputs_of(model, split), split.classes


def unknown(root: Path, runs: Path, seed: int) -> Rows:
    """Leave three classes out of training, and measure how well their images are detected.

    Each seed leaves out different classes. The unlabelled frames still include them.
    """
    classes = sorted(folder.name for folder in (root / "train").iterdir())
    left = np.random.default_rng(0).permutation(classes)[3 * seed : 3 * seed + 3].tolist()
    data = runs / f"{root.name}-known-{seed}"
    shutil.copytree(root / "train", data / "train", ignore=lambda *_: left, dirs_exist_ok=True)
    for name in sorted({*classes} - {*left}):  # The run's own test is not needed, so it is tiny.
        (data / "test" / name).mkdir(parents=True, exist_ok=True)
        shutil.copy(min((root / "test_day" / name).iterdir()), data / "test" / name)
    size = {"image_size": 159} if root.name == "objects" else {}  # As with all classes.
    run, taught = (
        train_quick_recipe(data, root, Path(f"{data}-{name}"), seed, **size, **options)
        for name, options in (("without", {}), ("with", {"unlabelled": root / "tune_night"}))
    )
    row: dict[str, Any] = {"arm": "three classes left out", "left_out": left}
    for name in ("day", "night"):
        model, found, names = outputs(run, root / f"test_{name}")
        strange = np.isin(np.take(names, found.labels), left)
        doubts = model.calibrator.doubts(found.features, found.light, found.structure)
        row[f"{name}_auroc"] = roc_auc_score(strange, doubts[:, 1])
        unknown_folders = [root / f"test_{name}" / label for label in left]
        trusted = [prediction.trusted for prediction in scotopic.predict(run, unknown_folders)]
        row[f"{name}_trusted"] = float(np.mean(trusted))
    for name, compared in (("without", run), ("with", taught)):
        row[f"night_{name}"] = day_and_night_accuracy(compared, root, corruption="none")["night"]
    yield row


def wrong(root: Path, runs: Path, seed: int) -> Rows:
    """Replace 5% of the labels, and measure how well the review and cleanlab find them.

    cleanlab gets the best of four regularization strengths, chosen on these same labels.
    """
    from cleanlab.rank import get_label_quality_scores

    first = train_quick_recipe(root / "train", root, runs / f"{root.name}-{seed}", seed)
    _, found, names = outputs(first, root / "train")
    rng, labels = np.random.default_rng(seed), found.labels.numpy()
    spoilt = rng.permutation(len(labels)) < len(labels) // 20
    labels = (labels + spoilt * rng.integers(1, len(names), len(labels))) % len(names)
    given = torch.from_numpy(labels)
    ours = label_probabilities(likely_classes(found.features, given, len(names)), given).numpy()
    theirs = [
        get_label_quality_scores(
            labels,
            cross_val_predict(
                LogisticRegression(C=strength, max_iter=300),
                found.features.numpy(),
                labels,
                method="predict_proba",
            ),
        )
        for strength in (3e-4, 1e-3, 3e-3, 1e-2)
    ]
    for arm, tries in (("review", [ours]), ("cleanlab", theirs)):
        best = max(tries, key=lambda quality: average_precision_score(spoilt, -quality))
        precision = average_precision_score(spoilt, -best)
        yield {"arm": arm, "precision": precision, "auroc": roc_auc_score(spoilt, -best)}


def main() -> None:
    studies = {study.__name__: study for study in (labelling, unknown, wrong)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("set", choices=CHOSEN)
    parser.add_argument("night", type=Path)
    parser.add_argument("--runs", type=Path, required=True)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--features", type=Path, help="a file that keeps DINOv2's features")
    parser.add_argument("--results", type=Path, default=RESULTS)
    given = parser.parse_args()
    if given.features:
        remember_features(given.features)
    for seed in given.seeds:
        key = {"study": given.study, "set": given.set, "seed": seed}
        if not rows_of(given.results, **key):
            for row in list(studies[given.study](given.night / given.set, given.runs, seed)):
                add_row(given.results, key | row)


if __name__ == "__main__":
    with keep_freed_memory():  # As the command does.
        main()
