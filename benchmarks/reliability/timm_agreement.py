"""Compare `evaluate` on a published timm model with timm's own pipeline.

    python benchmarks/reliability/timm_agreement.py PHOTOS --out runs/audit

PHOTOS holds files with names such as `n01440764_tench.JPEG`, as in the GitHub repository
EliSchwartz/imagenet-sample-images. The script lists them in `OUT/photos.csv`, and writes the report
to `OUT/scores`.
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
    parser = argparse.ArgumentParser(description="Compare evaluate with timm's own pipeline.")
    parser.add_argument("photos", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    files, out = sorted(arguments.photos.resolve().glob("n*.JPEG")), arguments.out
    out.mkdir(parents=True, exist_ok=True)
    with (out / "photos.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *((path, path.stem) for path in files)])
    test = scotopic.evaluate(f"timm:{MODEL}", out / "photos.csv", out / "scores", overwrite=True)
    with (out / "scores/predictions.csv").open(newline="") as file:
        ours = [row["prediction"][:9] for row in csv.DictReader(file)]
    theirs = timms_labels(files)
    for title, others in (("right", [path.name[:9] for path in files]), ("as ours", ours)):
        same = sum(a == b for a, b in zip(theirs, others, strict=True))
        print(f"timm's labels that are {title}: {same} of {len(files)}")
    for title, groups in {"severity": test["test"]["groups"], **test["test"]["slices"]}.items():
        for name, group in groups.items():
            print(f"{title} {name}: {group['value']:.1%} of {group['count']}")


if __name__ == "__main__":
    main()
