"""Write the small data that the manual's guides run on, into the current folder.

    python scripts/guide_data.py [IMAGES_OF_EACH_CLASS]

The pictures are the bundled sample of Fashion-MNIST, and their darkness and noise are simulated.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tifffile
import torch
from PIL import ExifTags, Image
from scipy import ndimage

import scotopic
from scotopic.studies.demo import SAMPLE

PLANES, TILES, ZOOM = 12, 2, 4
FRAMES_PER_BURST, FRAME_SIDE = 3, 112
BURST_CLASSES = (1, 0, 1, 0, 1)  # The subject of each burst is a pair of trousers or a T-shirt.


def write(count: int) -> None:
    """Write every guide's data, with `count` day images and half as many night frames per class."""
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
    _write_card([images[labels == label][-1 - burst] for burst, label in enumerate(BURST_CLASSES)])


def _write_card(subjects: list[np.ndarray]) -> None:
    """Write a burst of camera frames for each subject, and their boxes in MegaDetector's format.

    The subject crosses the frame, and has left it in the last frame of each burst.
    """
    folder, entries = Path("card"), []
    folder.mkdir(exist_ok=True)
    for burst, subject in enumerate(subjects):
        for second in range(FRAMES_PER_BURST):
            frame, boxes = Image.new("L", (FRAME_SIDE, FRAME_SIDE)), []
            if second < FRAMES_PER_BURST - 1:
                corner = (14 + 42 * second, 42)
                frame.paste(Image.fromarray(subject), corner)
                box = [value / FRAME_SIDE for value in (*corner, *subject.shape[::-1])]
                boxes.append({"category": "1", "conf": 0.9, "bbox": box})
            exif = Image.Exif()
            exif[ExifTags.Base.DateTime] = f"2024:06:01 1{burst}:00:0{second}"
            name = f"IMG_{len(entries):04}.jpg"
            frame.save(folder / name, exif=exif, quality=95)
            entries.append({"file": name, "detections": boxes})
    categories = {"1": "animal", "2": "person", "3": "vehicle"}
    document = {"images": entries, "detection_categories": categories}
    (folder / "md.json").write_text(json.dumps(document, indent=1), "utf-8")


def _save(images: np.ndarray, folder: Path, prefix: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{prefix}{number:03}.png")


if __name__ == "__main__":
    write(int(sys.argv[1]) if sys.argv[1:] else 150)
