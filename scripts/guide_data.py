"""Write the small data that the manual's guides run on, into the current folder.

    python scripts/guide_data.py [IMAGES_OF_EACH_CLASS]

The pictures are the bundled sample of Fashion-MNIST, and their darkness and noise are simulated.
"""

import sys
from pathlib import Path

import numpy as np
import tifffile
import torch
from PIL import Image
from scipy import ndimage

import scotopic
from scotopic.studies.demo import SAMPLE

PLANES, TILES, ZOOM = 12, 2, 4


def write(count: int) -> None:
    sample, rng = np.load(SAMPLE), np.random.default_rng(0)
    images, labels = sample["x_train"].reshape(-1, 28, 28), sample["y_train"]
    for label, name in enumerate(sample["classes"][:5]):
        own = images[labels == label]
        day, night = own[:count], own[count : count + count // 2]
        dark = scotopic.corrupt(torch.from_numpy(night)[:, None] / 255, "night", 4, seed=label)
        _save(day, Path("photos", str(name).replace("/", " or ")), "")
        _save((255 * dark[:, 0]).round().byte().numpy(), Path("night-frames"), "abcde"[label])
    scene = np.block([list(row) for row in images[-(TILES**2) :].reshape(TILES, TILES, 28, 28)])
    scene = ndimage.zoom(scene.astype(float), ZOOM, order=1)  # A lens blurs over several pixels.
    drifting = np.stack([np.roll(scene, plane, 1) for plane in range(PLANES)])
    counts = (100 + 8 * rng.poisson(2 + drifting / 16)).astype(np.uint16)
    tifffile.imwrite("stack.tif", counts, imagej=True, metadata={"axes": "TYX"})


def _save(images: np.ndarray, folder: Path, prefix: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{prefix}{number:03}.png")


if __name__ == "__main__":
    write(int(sys.argv[1]) if sys.argv[1:] else 150)
