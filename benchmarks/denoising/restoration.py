"""Score the BM3D baselines, or measure the time and memory needed to restore a large stack.

    python benchmarks/denoising/restoration.py bm3d W2S
    python benchmarks/denoising/restoration.py colour POLYU
    python benchmarks/denoising/restoration.py large RUN [PLANES]

`bm3d` and `colour` need the `bm3d` package, whose licence does not allow commercial use. For
`large`, 128 planes take 2 GiB.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile
import torch
from torch import Tensor

import scotopic
from scotopic.tasks.restore import measures as restore

TUNING_IMAGES, STRENGTHS = 6, (1.0, 1.2, 1.5)
SIGMA = 15


def read(folder: Path) -> tuple[Tensor, Tensor]:
    names = sorted(file.name for file in (folder / "input").iterdir())
    inputs, targets = (
        torch.stack([scotopic.read_image(folder / side / name) for name in names])
        for side in ("input", "target")
    )
    return inputs, targets


def apply_bm3d(image: Tensor, strength: float) -> Tensor:
    """Apply BM3D after a generalised Anscombe transform that is fitted to the image's noise."""
    import bm3d

    corners = [image[0, row::2, column::2] for row in (0, 1) for column in (0, 1)]
    means = sum(corners).flatten() / 4
    squares = (corners[0] - corners[1] - corners[2] + corners[3]).flatten().square() / 4
    smooth = torch.nn.functional.avg_pool2d(means.view(1, *corners[0].shape), 3, 1, 1, False, False)
    bins = smooth.flatten().argsort().tensor_split(20)[:-1]  # The brightest are clipped.
    points = [[float(values[ids].mean()) for ids in bins] for values in (means, squares)]
    gain, offset = np.polyfit(*points, 1)
    gain = max(gain, 1e-3)
    offset = max(offset, -gain * points[0][0] / 2)
    stable = 2 / gain * (gain * image[0].double() + offset + 3 / 8 * gain**2).clamp(min=0).sqrt()
    low, span = float(stable.min()), float(stable.max() - stable.min())
    result = bm3d.bm3d(((stable - low) / span).numpy(), strength / span) * span + low
    return torch.tensor((result / 2) ** 2 * gain - gain / 8 - offset / gain).float()[None]


def brightness_fit(outputs: Tensor, targets: Tensor) -> np.ndarray:
    return np.polyfit(outputs.flatten(), targets.flatten(), 1)


def run_bm3d(root: Path) -> None:
    """Score BM3D on W2S, with its strength and the brightness fitted on the training pairs."""
    inputs, targets = read(root / "train")
    few, scores = slice(None, None, len(inputs) // TUNING_IMAGES + 1), {}
    for strength in STRENGTHS:
        outputs = torch.stack([apply_bm3d(image, strength) for image in inputs[few]])
        scores[strength] = float(restore.fitted_psnr(outputs, targets[few]).mean())
    strength = max(scores, key=scores.__getitem__)
    # Smoothing keeps brightness, so blocks of the inputs stand in for their denoised pixels.
    gain, offset = brightness_fit(
        *(torch.nn.functional.avg_pool2d(images, 16) for images in (inputs, targets))
    )
    inputs, targets = read(root / "test")
    outputs = (
        gain * torch.stack([apply_bm3d(image, strength) for image in inputs]) + offset
    ).clamp(0, 1)
    print(f"strengths {scores}, brightness {gain:.3f}·x + {offset:.3f}")
    for measure in (restore.psnr, restore.fitted_psnr, restore.ssim):
        print(f"{measure.__name__}: {measure(outputs, targets).mean():.3f}")


def run_colour(root: Path) -> None:
    """Score colour BM3D on every tenth image of PolyU. Each image takes half a minute."""
    import bm3d

    inputs, targets = (
        torch.stack([scotopic.read_image(file) for file in sorted((root / side).iterdir())])
        for side in ("noisy", "clean")
    )

    inputs, targets = inputs[::10], targets[::10]
    print(f"inputs: {restore.psnr(inputs, targets).mean():.2f}")
    outputs = [bm3d.bm3d_rgb(image.movedim(0, 2).numpy(), SIGMA / 255) for image in inputs]
    found = torch.tensor(np.array(outputs)).movedim(3, 1).clamp(0, 1)
    print(f"psnr: {restore.psnr(found, targets).mean():.2f}")


def run_large(run: Path, count: int = 128) -> None:
    plane = np.random.default_rng(0).poisson(2000, (2048, 2048)).astype(np.float32) / 2**13
    with tempfile.TemporaryDirectory() as folder:
        file, planes = Path(folder, "large.tif"), (np.roll(plane, n) for n in range(count))
        tifffile.imwrite(
            file,
            planes,
            shape=(count, *plane.shape),
            dtype="f4",
            imagej=True,
            metadata={"axes": "ZYX"},
        )
        started, command = time.perf_counter(), [sys.executable, "-m", "scotopic", "predict"]
        subprocess.run(
            [*command, run, file, "--out", Path(folder, "out"), "--white-level", "1"], check=True
        )
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(f"{count}×2048×2048 floats: {peak / 1e9:.2f} GB, {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    name, path, *counts = sys.argv[1:]
    jobs: dict[str, Callable[..., None]] = {
        "bm3d": run_bm3d,
        "colour": run_colour,
        "large": run_large,
    }
    jobs[name](Path(path), *map(int, counts))
