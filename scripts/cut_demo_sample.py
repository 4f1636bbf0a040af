"""Cut the demo's sample from Fashion-MNIST.

    apt-get install dataset-fashion-mnist
    python scripts/cut_demo_sample.py /usr/share/datasets/fashion-mnist

It takes the first 500 training images and the first 100 test images of each class, unchanged.
"""

import argparse
from pathlib import Path

import numpy as np

from scotopic.data.datasets.layouts.idx import read_idx
from scotopic.studies.demo import SAMPLE

CLASSES = [
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
]


def main() -> None:
    parser = argparse.ArgumentParser(description="Cut the demo's sample from Fashion-MNIST.")
    parser.add_argument("folder", type=Path, help="the folder of Fashion-MNIST's four IDX files")
    folder = parser.parse_args().folder
    arrays = {"classes": np.array(CLASSES)}
    for split, prefix, per_class in (("train", "train", 500), ("test", "t10k", 100)):
        images = read_idx(folder / f"{prefix}-images-idx3-ubyte.gz")
        labels = read_idx(folder / f"{prefix}-labels-idx1-ubyte.gz")
        firsts = [np.flatnonzero(labels == label)[:per_class] for label in range(len(CLASSES))]
        rows = np.sort(np.concatenate(firsts))
        arrays[f"x_{split}"], arrays[f"y_{split}"] = images[rows], labels[rows]
    np.savez_compressed(SAMPLE, **arrays)


if __name__ == "__main__":
    main()
