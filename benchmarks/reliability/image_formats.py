"""Check the decoders against conformance files.

    python benchmarks/reliability/image_formats.py PNGSUITE TIFFS

PNGSUITE holds Willem van Schaik's files, and `expected-rgba.npz` with each valid file's pixels.
TIFFS holds encodings of one picture, with `shapes_uncompressed.tif` as the reference.
"""

import sys
from pathlib import Path

import numpy as np
import tifffile

import scotopic


def check_pngs(folder: Path) -> None:
    expected = np.load(folder / "expected-rgba.npz")
    tally = {"equal": 0, "refused": 0}
    for path in sorted(folder.glob("*.png")):
        try:
            image = scotopic.read_image(path).permute(1, 2, 0).numpy()
        except scotopic.InputError:
            if not path.name.startswith("x"):
                raise
            tally["refused"] += 1
            continue
        wanted = expected[path.name if path.name in expected else path.stem][..., :3]
        white = 65535 if path.stem.endswith("16") else 255
        assert (np.round(image * white) == wanted).all(), path
        tally["equal"] += 1
    print(f"PNG: {tally['equal']} valid files are equal, and {tally['refused']} invalid refused.")


def check_tiffs(folder: Path) -> None:
    reference = scotopic.read_image(folder / "shapes_uncompressed.tif").numpy()
    for path in sorted(folder.glob("*.tif")):
        try:
            image = scotopic.read_image(path).numpy()
        except scotopic.InputError as error:
            print(error)
            continue
        wanted = reference if image.shape == reference.shape else tifffile.imread(path)
        wanted = wanted if wanted.shape == image.shape else wanted.transpose(2, 0, 1)
        print(
            f"{path.name}: {image.shape}, mean error {np.abs(image - wanted).mean() * 255:.3f}/255"
        )


if __name__ == "__main__":
    check_pngs(Path(sys.argv[1]))
    check_tiffs(Path(sys.argv[2]))
