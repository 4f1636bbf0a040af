"""Compare ways to find small subjects in whole frames, with frozen DINOv2 and no detector.

    python benchmarks/cameras/small_subjects.py BDD --work DIR

BDD holds `images/` and `labels/` of whole BDD100K frames. The four tasks ask whether a frame
contains a bus, a two-wheeler, a person or a truck. The figures are cross-validated AUROC.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold
from torch import Tensor

TASKS = {"bus": {1}, "two-wheeler": {0, 3}, "person": {4}, "truck": {6}}
FRAMES = 720
# The frame's (width, height), and the number of tiles along each side.
VIEWS = {"small": ((280, 168), 1), "large": ((560, 336), 1), "tiles": ((560, 336), 2)}
STRENGTHS = (0.001, 0.003, 0.01, 0.03)  # scikit-learn's C.
ATTENTION_EPOCHS = (4, 8, 12)
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]

# Each takes tokens [N, tiles, 1 + patches, F], whose first is the class token.
POOLINGS: dict[str, Callable[[Tensor], list[Tensor]]] = {
    "mean": lambda tokens: [tokens[:, :, 0].mean(1), tokens[:, :, 1:].mean((1, 2))],
    "maximum": lambda tokens: [tokens[:, :, 0].amax(1), tokens[:, :, 1:].amax((1, 2))],
}


def sample_frames(root: Path) -> tuple[list[Path], np.ndarray]:
    """Draw frames, favouring those with the two rare classes, and return them with their labels."""
    files, labels = sorted(root.glob("images/*")), []
    for file in files:
        lines = (root / f"labels/{file.stem}.txt").read_text("utf-8").splitlines()
        present = {int(line.split()[0]) for line in lines}
        labels.append([bool(present & classes) for classes in TASKS.values()])
    table = np.array(labels)
    priority = np.random.default_rng(0).random(len(files)) - 0.35 * table[:, :2].any(1)
    chosen = np.sort(priority.argsort()[:FRAMES])
    return [files[index] for index in chosen], table[chosen]


@torch.no_grad()
def tokens_of(files: list[Path], size: tuple[int, int], tiles: int) -> Tensor:
    """Return DINOv2's tokens for each tile of each frame, which is brightened as `gain` does."""
    network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True).eval()
    network.set_input_size((size[1] // tiles, size[0] // tiles))
    network.bfloat16()
    tokens = []
    for file in files:
        pixels = np.array(Image.open(file).convert("RGB").resize(size, Image.Resampling.BILINEAR))
        image = torch.from_numpy(pixels).permute(2, 0, 1) / 255
        image = ((image * (0.26 / image.mean()).clamp(1, 16)).clamp(0, 1) - MEAN) / STD
        parts = [tile for row in image.chunk(tiles, 1) for tile in row.chunk(tiles, 2)]
        tokens.append(network.forward_features(torch.stack(parts).bfloat16()))
    return torch.stack(tokens)


def probe_scores(features: Tensor, labels: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Return a linear probe's scores [settings, N, tasks] for every frame."""
    scaled = ((features - features[train].mean(0)) / features[train].std(0)).numpy()
    probes = [
        [LogisticRegression(C=strength).fit(scaled[train], task[train]) for task in labels.T]
        for strength in STRENGTHS
    ]
    return np.array([[probe.decision_function(scaled) for probe in row] for row in probes]).mT


def attention_scores(tokens: Tensor, labels: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Train a query and a linear layer for each task, and return scores as `probe_scores` does."""
    tokens = tokens.flatten(1, 2)
    sample = tokens[train[:50]].float()
    mean, std = sample.mean((0, 1)), sample.std((0, 1))
    weights = torch.zeros(tokens.shape[2], 2 * len(TASKS), requires_grad=True)
    bias = torch.zeros(len(TASKS), requires_grad=True)

    def logits(rows: Tensor) -> Tensor:
        scaled = weights / std[:, None]
        queries, values = ((tokens[rows] @ scaled.bfloat16()) - mean @ scaled).chunk(2, 2)
        return (queries.softmax(1) * values).sum(1) + bias

    optimizer, scores = torch.optim.AdamW([weights, bias], 2e-3, weight_decay=0.1), []
    torch.manual_seed(0)
    for epoch in range(1, max(ATTENTION_EPOCHS) + 1):
        for rows in torch.from_numpy(train)[torch.randperm(len(train))].split(32):
            optimizer.zero_grad()
            targets = torch.from_numpy(labels[rows]).float()
            F.binary_cross_entropy_with_logits(logits(rows), targets).backward()
            optimizer.step()
        if epoch in ATTENTION_EPOCHS:
            with torch.no_grad():
                scores.append(torch.cat([*map(logits, torch.arange(len(tokens)).split(32))]))
    return torch.stack(scores).numpy()


def cross_validate(
    score: Callable[..., np.ndarray], inputs: Tensor, labels: np.ndarray, rides: list[str]
) -> np.ndarray:
    """Return each task's AUROC in %, at the setting that is best for the tasks together."""
    folds = [
        [roc_auc_score(labels[test], scores[test], average=None) for scores in settings]
        for train, test in GroupKFold(3).split(labels, groups=rides)
        for settings in [score(inputs, labels, train)]
    ]
    by_setting = 100 * np.mean(folds, 0)
    return by_setting[by_setting.mean(1).argmax()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="a folder for 2 GB of tokens")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    files, labels = sample_frames(arguments.frames)
    rides = [file.name[:8] for file in files]
    print("view, pooling:", *TASKS, "mean")
    for view, (size, tiles) in VIEWS.items():
        if not (stored := arguments.work / f"{view}.pt").exists():
            started = time.process_time()
            torch.save(tokens_of(files, size, tiles), stored)
            print(f"{view}: {1000 * (time.process_time() - started) / FRAMES:.0f} ms a frame")
        tokens = torch.load(stored)
        results = {
            name: cross_validate(probe_scores, torch.cat(pool(tokens), 1).float(), labels, rides)
            for name, pool in POOLINGS.items()
        }
        results["attention"] = cross_validate(attention_scores, tokens, labels, rides)
        for name, aurocs in results.items():
            print(f"{view}, {name}:", *aurocs.round(1), aurocs.mean().round(1), flush=True)


if __name__ == "__main__":
    main()
