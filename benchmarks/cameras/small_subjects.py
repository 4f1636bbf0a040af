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
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold
from torch import Tensor

from scotopic.training.probe.attention import fit_query

TASKS = {"bus": {1}, "two-wheeler": {0, 3}, "person": {4}, "truck": {6}}
FRAMES = 720
# The frame's (width, height), and the number of tiles along each side.
VIEWS = {"small": ((280, 168), 1), "large": ((560, 336), 1), "tiles": ((560, 336), 2)}
STRENGTHS = (0.0003, 0.001, 0.003, 0.01)  # scikit-learn's C.
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]

# From tokens [N, tiles, 1 + patches, F], the labels and the training rows, to features [N, 2F].
# Each tile's first token is its class token.
Pooling = Callable[[Tensor, Tensor, Tensor], Tensor]


def mean_pooling(tokens: Tensor, labels: Tensor, train: Tensor) -> Tensor:
    return torch.cat([tokens[:, :, 0].mean(1), tokens[:, :, 1:].mean((1, 2))], 1)


def max_pooling(tokens: Tensor, labels: Tensor, train: Tensor) -> Tensor:
    return torch.cat([tokens[:, :, 0].amax(1), tokens[:, :, 1:].amax((1, 2))], 1)


def attention_pooling(tokens: Tensor, labels: Tensor, train: Tensor) -> Tensor:
    """Pool as `--attention` does, with a query that is fitted to the training rows alone."""
    patches = tokens[:, :, 1:].flatten(1, 2)
    query = fit_query(patches[train], labels[train], 2)
    pooled = [(image @ query).softmax(0) @ image for image in map(Tensor.float, patches)]
    return torch.cat([tokens[:, :, 0].mean(1), torch.stack(pooled)], 1)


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


def cross_validate(pool: Pooling, tokens: Tensor, labels: Tensor, rides: list[str]) -> np.ndarray:
    """Return the AUROC of a linear probe on one task, for each strength of regularization."""
    folds = []
    for train, test in GroupKFold(3).split(labels, groups=rides):
        features = pool(tokens, labels, torch.from_numpy(train)).float()
        scaled = ((features - features[train].mean(0)) / features[train].std(0)).numpy()
        probes = (LogisticRegression(C=c).fit(scaled[train], labels[train]) for c in STRENGTHS)
        folds.append(
            [roc_auc_score(labels[test], p.decision_function(scaled[test])) for p in probes]
        )
    return np.array(folds).mean(0)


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
        tasks = torch.from_numpy(labels).long().T
        for pool in (mean_pooling, max_pooling, attention_pooling):
            aurocs = 100 * np.array([cross_validate(pool, tokens, task, rides) for task in tasks])
            best = aurocs[:, aurocs.mean(0).argmax()]  # One strength serves all four tasks.
            print(f"{view}, {pool.__name__}:", *best.round(1), best.mean().round(1), flush=True)


if __name__ == "__main__":
    main()
