"""The example pictures of the demo's report: dark test images with each classifier's label."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from scotopic.api.load import load
from scotopic.corruptions.corrupt import corrupt
from scotopic.models.image_model import LoadedModel

SEVERITY = 5


class Example(NamedTuple):
    """A test image by day and at night, with the label that each model gives the night image."""

    day: NDArray[np.float32]  # [H, W] in 0..1.
    night: NDArray[np.float32]
    true_label: str
    labels: dict[str, str]


def label_dark_examples(sample: Path, runs: Mapping[str, Path]) -> list[Example]:
    """Darken the first test image of each class in `sample`, and label it with each run's model."""
    with np.load(sample) as arrays:
        classes, firsts = np.unique(arrays["y_test"], return_index=True)
        true_labels = arrays["classes"][classes].tolist()
        day = torch.from_numpy(arrays["x_test"][firsts]).reshape(-1, 1, 28, 28) / 255
    night = corrupt(day, "night", SEVERITY, seed=0)
    labels = {}
    for name, run in runs.items():
        model: LoadedModel = load(run)
        with torch.no_grad():
            labels[name] = [model.classes[index] for index in model(night).argmax(1).tolist()]
    return [
        Example(
            day[row, 0].numpy(),
            night[row, 0].numpy(),
            true_label,
            {name: labels[name][row] for name in runs},
        )
        for row, true_label in enumerate(true_labels)
    ]


def png_url(picture: NDArray[np.float32]) -> str:
    """Encode a grey picture [H, W] in 0..1 as a data URL for an `img` element."""
    file = io.BytesIO()
    Image.fromarray((255 * picture).round().astype(np.uint8)).save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
