"""Define the baselines for the night benchmark: logistic regression and plain fine-tuning."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from scotopic.devices.device import fast_precision

Labeller = Callable[[list[Path]], list[str]]

SIDES = {"trailcam": 224, "street": 112, "objects": 154, "shadows": 98, "signs": 98}
SMALL, BASE = "vit_small_patch14_dinov2.lvd142m", "vit_base_patch14_dinov2.lvd142m"
_MEAN, _STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def _autocast() -> torch.autocast:
    """Use bfloat16 only where the processor has it, since emulation is slower than float32."""
    return torch.autocast("cpu", torch.bfloat16, fast_precision("cpu") == "bfloat16")


def _batch(files: list[Path], side: int) -> Tensor:
    pictures = [Image.open(file).convert("RGB").resize((side, side)) for file in files]
    return ((torch.from_numpy(np.stack(pictures)) / 255 - _MEAN) / _STD).permute(0, 3, 1, 2)


def _in_batches(run: Callable[[Tensor], Tensor], files: list[Path], side: int) -> Tensor:
    with torch.no_grad(), _autocast():
        starts = range(0, len(files), 16)
        return torch.cat([run(_batch(files[n : n + 16], side)).float() for n in starts])


def script(files: list[Path], side: int) -> Labeller:
    """Fit logistic regression to the class token and the mean patch of frozen DINOv2-small."""
    backbone = timm.create_model(SMALL, pretrained=True, img_size=side).eval()

    def pooled(images: Tensor) -> Tensor:
        tokens = backbone.forward_features(images)
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)

    model = make_pipeline(StandardScaler(), LogisticRegressionCV(max_iter=1000))
    model.fit(_in_batches(pooled, files, side).numpy(), [file.parent.name for file in files])
    return lambda asked: list(model.predict(_in_batches(pooled, asked, side).numpy()))


def fine_tuned(files: list[Path], side: int, name: str, seconds: float, seed: int) -> Labeller:
    """Train every layer with AdamW, for so many seconds of processor time."""
    torch.manual_seed(seed)
    classes = sorted({file.parent.name for file in files})
    labels = torch.tensor([classes.index(file.parent.name) for file in files])
    model = timm.create_model(name, pretrained=True, img_size=side, num_classes=len(classes))
    body = [value for key, value in model.named_parameters() if not key.startswith("head.")]
    rates = (2e-5, 1e-3)
    optimizer = torch.optim.AdamW([{"params": body}, {"params": model.head.parameters()}])
    started, queue = time.process_time(), []
    while (done := (time.process_time() - started) / seconds) < 1:
        queue = queue or list(torch.randperm(len(files)).split(16))
        ids = queue.pop()
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * min(done / 0.1 + 0.01, (1 - done) / 0.9)
        with _autocast():
            logits = model(_batch([files[n] for n in ids], side))
        optimizer.zero_grad()
        F.cross_entropy(logits.float(), labels[ids], label_smoothing=0.1).backward()
        optimizer.step()
    model.eval()
    return lambda asked: [classes[n] for n in _in_batches(model, asked, side).argmax(1)]
