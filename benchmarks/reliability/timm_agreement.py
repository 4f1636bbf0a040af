"""`evaluate` on a published timm model, against timm's own pipeline on the same photographs.

    python benchmarks/reliability/timm_agreement.py PHOTOS --out runs/audit

PHOTOS holds files named as `n01440764_tench.JPEG`, such as those of the GitHub repository
EliSchwartz/imagenet-sample-images. `OUT/photos.csv` lists them, and `OUT/scores` has the report.
"""

import argparse
import csv
from pathlib import Path

import timm
import torch
from PIL import Image
from timm.data import ImageNetInfo, create_transform, resolve_model_data_config

import scotopic

MODEL = "resnet18.a1_in1k"


@torch.inference_mode()
def timms_labels(files: list[Path]) -> list[str]:
    network = timm.create_model(MODEL, pretrained=True).eval()
    transform, names = create_transform(**resolve_model_data_config(network)), ImageNetInfo()
    places = []
    for start in range(0, len(files), 8):
        images = [transform(Image.open(file).convert("RGB")) for file in files[start : start + 8]]
        places += network(torch.stack(images)).argmax(1).tolist()
    return list(map(names.index_to_label_name, places))


def main() -> None:
    parser = argparse.ArgumentParser(description="Set evaluate against timm's own pipeline.")
    parser.add_argument("photos", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    files, out = sorted(arguments.photos.resolve().glob("n*.JPEG")), arguments.out
    out.mkdir(parents=True, exist_ok=True)
    with (out / "photos.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *((one, one.stem) for one in files)])
    test = scotopic.evaluate(f"timm:{MODEL}", out / "photos.csv", out / "scores", overwrite=True)
    with (out / "scores/predictions.csv").open(newline="") as file:
        ours = [row["prediction"][:9] for row in csv.DictReader(file)]
    theirs = timms_labels(files)
    for title, others in (("right", [one.name[:9] for one in files]), ("as ours", ours)):
        same = sum(a == b for a, b in zip(theirs, others, strict=True))
        print(f"timm's labels that are {title}: {same} of {len(files)}")
    for title, groups in {"severity": test["test"]["groups"], **test["test"]["slices"]}.items():
        for name, one in groups.items():
            print(f"{title} {name}: {one['value']:.1%} of {one['count']}")


if __name__ == "__main__":
    main()
