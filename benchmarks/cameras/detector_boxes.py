"""Compare `predict` on boxes in whole BDD100K frames with the same crops given as files.

    python benchmarks/cameras/detector_boxes.py RUN BDD --trained-on STREET/train --work DIR

RUN has trained on `street`. BDD holds `images/` and `labels/` with YOLO's polygons.
Rides that the model has seen are left out, and so are boxes too small to tell.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from PIL import Image

import scotopic
from scotopic.data.datasets.manifests.geometry import bounding_box

CLASSES = ("two-wheeler", "bus", "car", "two-wheeler", "person", None, "truck")  # Riders are out.
FRAMES, SMALLEST = 200, 24

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("frames", type=Path)
    parser.add_argument("--trained-on", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the crops")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    seen = {file.name[:8] for file in given.trained_on.glob("*/*")}
    files = [file for file in sorted(given.frames.glob("images/*")) if file.name[:8] not in seen]
    images, crops, truth = [], [], []
    for file in files[:FRAMES]:
        frame, boxes = Image.open(file), []
        for line in (given.frames / f"labels/{file.stem}.txt").read_text().splitlines():
            number, *points = map(float, line.split())
            shares = np.array(bounding_box(points))
            corners = shares * (frame.size * 2)
            if CLASSES[int(number)] and min(corners[2:] - corners[:2]) >= SMALLEST:
                bbox = [*shares[:2], *(shares[2:] - shares[:2])]
                boxes.append({"category": "1", "conf": 1.0, "bbox": bbox})
                crops.append(given.work / f"{len(crops)}.png")
                frame.crop(tuple(corners)).save(crops[-1])
                truth.append(CLASSES[int(number)])
        images.append({"file": str(file.resolve()), "detections": boxes})
    detections = given.work / "detections.json"
    detections.write_text(json.dumps({"images": images, "detection_categories": {"1": "object"}}))
    by_box = [row.label for row in scotopic.predict(given.run, detections) if row.box]
    by_file = [row.label for row in scotopic.predict(given.run, crops)]
    for name, first, second in (
        ("Right as boxes", by_box, truth),
        ("Right as files", by_file, truth),
        ("The same label", by_box, by_file),
    ):
        print(f"{name}: {np.mean(np.array(first) == second):.1%} of {len(truth):,}")
