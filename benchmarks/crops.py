"""Each test image's input, the outputs of several restorers, and its target, side by side.

    python benchmarks/crops.py PAIRS OUT.png RUN...

PAIRS holds test/input and test/target. Every fifth image is shown, at its central 96 pixels.
"""

import sys
from pathlib import Path

import torch
from torchvision.transforms.v2.functional import center_crop
from torchvision.utils import save_image

import scotopic


@torch.no_grad()
def main(pairs: str, out: str, *runs: str) -> None:
    models, crops = list(map(scotopic.load, runs)), []
    for file in sorted(Path(pairs, "test/input").iterdir())[::5]:
        noisy, target = map(scotopic.read_image, (file, Path(pairs, "test/target", file.name)))
        row = noisy, *(model(noisy[None])[0] for model in models), target
        crops += [center_crop(one, [96, 96]) for one in row]
    doubled = torch.stack(crops).repeat_interleave(2, 2).repeat_interleave(2, 3)
    save_image(doubled, out, nrow=len(runs) + 2, pad_value=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
