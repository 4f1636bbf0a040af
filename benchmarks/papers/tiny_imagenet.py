"""Copy 30 classes of Tiny ImageNet into class folders, for `study sharpdro --tiny-imagenet`.

    python benchmarks/papers/tiny_imagenet.py tiny-imagenet-200 OUT

The classes are evenly spaced among the sorted WordNet ids. The dataset's labelled validation images
become the test split, because its own test images have no labels.
"""

import argparse
import shutil
from pathlib import Path

CLASSES = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    source, out = arguments.source, arguments.out
    names = sorted((source / "wnids.txt").read_text("utf-8").split())
    chosen = [names[index * len(names) // CLASSES] for index in range(CLASSES)]
    for name in chosen:
        shutil.copytree(source / "train" / name / "images", out / "train" / name)
        (out / "test" / name).mkdir(parents=True)
    for line in (source / "val/val_annotations.txt").read_text("utf-8").splitlines():
        file, name, *_ = line.split()
        if name in chosen:
            shutil.copy(source / "val/images" / file, out / "test" / name)


if __name__ == "__main__":
    main()
