"""Load photographs and corrupt them with both libraries, for the other scripts in this folder.

The peer library, `imagecorruptions-imaug`, depends on OpenCV and numba, so install it outside the
project's environment:

    pip install --target PEER imagecorruptions-imaug
    PYTHONPATH=PEER python benchmarks/corruptions/pixel_agreement.py PHOTOS
"""

import argparse
from pathlib import Path

import cv2
import imagecorruptions
import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

import scotopic
from scotopic.corruptions.base import Corrupter, Corruption
from scotopic.corruptions.elastic import Elastic
from scotopic.corruptions.registry import CORRUPTIONS
from scotopic.corruptions.streams import Streams
from scotopic.options.corruptions import EXTRA, STANDARD

NAMES = (*STANDARD, *EXTRA)

# The peer's elastic transform has no affine map, and constants of its own. Ours runs with those
# too, which tells a difference of definition from a fault.
CONTROL = "elastic_transform, peer's constants"
_CONTROL = Corruption(
    {"imagenet": [Elastic(1.25 * alpha, 0.01, 0) for alpha in (0.05, 0.065, 0.085, 0.1, 0.12)]},
    CORRUPTIONS["elastic_transform"].apply,
)

torch.set_num_threads(1)
cv2.setNumThreads(1)


def parser(description: str) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    made.add_argument("photos", type=Path, help="a folder of JPEG photographs")
    return made


def photographs(folder: Path, count: int, side: int = 224) -> tuple[np.ndarray, np.ndarray]:
    """Load `count` photographs, evenly spaced by name, and return them with their indices.

    The array is uint8 [N, side, side, 3]. Each photograph is cropped as in ImageNet-C, to the
    middle 224/256 of its shorter side.
    """
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg"))
    if len(paths) < count:
        raise SystemExit(f"{folder} holds {len(paths)} JPEG files, and {count} are needed.")
    places, margin = np.arange(count) * len(paths) // count, side // 14
    crops = []
    for place in places:
        with Image.open(paths[place]) as file:
            square = ImageOps.fit(file.convert("RGB"), (side + 2 * margin,) * 2, Image.BILINEAR)
        crops.append(np.asarray(ImageOps.crop(square, margin)))
    return np.stack(crops), places


def as_batch(pictures: np.ndarray) -> Tensor:
    return torch.from_numpy(pictures).permute(0, 3, 1, 2).contiguous() / 255


def ours(pictures: np.ndarray, name: str, severity: int, seed: int) -> np.ndarray:
    """Corrupt with scotopic, and return unrounded grey levels [N, H, W, 3]."""
    batch = as_batch(pictures)
    if name == CONTROL:
        ids = torch.arange(len(batch))
        severities = torch.full_like(ids, severity)
        batch = Corrupter(_CONTROL, "imagenet")(batch, severities, Streams.of(ids, seed))
    else:
        batch = scotopic.corrupt(batch, name, severity, "imagenet", seed)
    return batch.permute(0, 2, 3, 1).numpy() * 255


def theirs(pictures: np.ndarray, name: str, severity: int, seed: int) -> np.ndarray:
    """Corrupt with the peer, and return its truncated output as uint8 [N, H, W, 3]."""
    name = name.partition(",")[0]
    np.random.seed(seed)
    corrupted = []
    for picture in pictures:
        own_generator = name in ("impulse_noise", "glass_blur")
        options = {"seed": np.random.randint(2**31)} if own_generator else {}
        corrupted.append(imagecorruptions.corrupt(picture, severity, name, **options))
    return np.stack(corrupted)
