"""Tiny data and tiny networks that several test files use."""

import copy
import csv
import gzip
import struct
from importlib.util import find_spec
from pathlib import Path

import av
import imagecodecs
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from scipy import ndimage
from torch import nn

import scotopic
from scotopic.data.context import LoadContext
from scotopic.data.datasets.sources import Source
from scotopic.methods.eiil import EIIL
from scotopic.methods.registry import build_method
from scotopic.options.checks import validate_options
from scotopic.options.data import DATA_OPTIONS, data_options
from scotopic.tasks.classify.task import CLASSIFY

plan = CLASSIFY.plan

CLASSES = ("bottom", "middle", "top")
QUICK = {"epochs": 2, "batch_size": 16, "lr": 0.01, "progress": False, "device": "cpu"}
UNTRIED = {"model": "small", "exposure": "local", "flip": False}  # No trial has these to choose.
# Shot noise, with none of the defaults that are meant for real frames.
NOISY = {"ladder": "imagenet", "exposure": "none", "flip": True, "keep_together": False}
NOISY |= {"calibrate": False, "robust_light": False}

# onnxruntime comes to each new Python later than torch does.
RUNS_ONNX = find_spec("onnxruntime") is not None
EXPORTS = RUNS_ONNX and torch.__version__ >= "2.7"
exporting = pytest.mark.skipif(not EXPORTS, reason="needs onnxruntime and torch 2.7")


def pictures(per_class=30, size=(9, 12), channels=3, seed=0):
    """uint8 [N, H, W, C] with a bright band in the third that the label names, and the labels."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(3), per_class)
    images = rng.integers(0, 90, (len(labels), *size, channels), dtype=np.uint8)
    for image, label in zip(images, labels, strict=True):
        np.array_split(image, 3)[2 - label][:] += 140
    return images, labels


def arrays(seed=0, *, mislabelled=False):
    """Some `mislabelled` images leave a first stage errors to find."""
    x_train, y_train = pictures(seed=seed)
    y_train[::7] = (y_train[::7] + mislabelled) % 3
    x_test, y_test = pictures(10, seed=seed + 100)
    names = {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test}
    return names | {"classes": np.array(CLASSES)}


def write_folders(root, images, labels, classes=CLASSES):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / classes[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.squeeze()).save(root / classes[label] / f"{index:03}.png")
    return root


def write_video(path, frames, codec="libx264", rate=10, rotation=0, options=None):
    """Of uint8 `frames` [N, H, W, 3], with a key frame every twelve."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options=options or {}) as container:
        stream = container.add_stream(
            codec, rate, {"g": "12", "qmin": "1", "qmax": "2", "crf": "2"}
        )
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def write_manifest(root, images, labels, name="labels.csv", **columns):
    """The images as files in `root`/files, and a CSV file that lists them with `columns`."""
    (root / "files").mkdir(parents=True, exist_ok=True)
    rows = [["path", "label", *columns]]
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        imagecodecs.imwrite(root / f"files/{index:03}.png", image.squeeze())
        rows.append(
            [f"files/{index:03}.png", CLASSES[label], *(c[index] for c in columns.values())]
        )
    with (root / name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return root / name


def load_context(**options):
    return LoadContext(data_options(validate_options(options, DATA_OPTIONS)))


def read_splits(data, using=None, **options):
    """The splits as found, with their images back in the layout's own order."""
    source = Source.of(data, using or load_context(**options))
    splits = source.read(source.suggested_shape(next(iter(source.listings))))
    return {name: one.subset(torch.tensor(one.rows.argsort())) for name, one in splits.items()}


def split_of(pixels, labels, classes, **columns):
    """From pixels [N, C, H, W]."""
    named = {"x": pixels, "y": np.asarray(labels), "classes": classes, **columns}
    return read_splits(named, axes="CYX")["train"]


def everything(split):
    return split.images(torch.arange(len(split)))


def labels_of(split):
    return [split.classes[label] for label in split.labels]


class Payload:
    """Unpickling it would create the file `path`."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def write_idx(path, array):
    content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    content += array.astype(np.uint8).tobytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def weights_of(run):
    return load_file(f"{getattr(run, 'folder', run)}/model.safetensors")


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def network(*, batch_norm=False, dropout=0.0):
    """float64, from [N, 2, 4, 4] to three logits; the same weights each time."""
    with torch.random.fork_rng([]):
        torch.manual_seed(1)
        norm = nn.BatchNorm2d(4) if batch_norm else nn.Identity()
        layers = [nn.Conv2d(2, 4, 3), norm, nn.Tanh(), nn.Flatten(), nn.Dropout(dropout)]
        return nn.Sequential(*layers, nn.Linear(16, 3)).double()


def batch(count=32, seed=0):
    """Images, labels, and groups 0 to 2 of unequal size: group 3 of four is always absent."""
    generator = torch.Generator().manual_seed(seed)
    images = torch.randn(count, 2, 4, 4, dtype=torch.float64, generator=generator)
    labels = torch.randint(3, (count,), generator=generator)
    return images, labels, (torch.rand(count, generator=generator) ** 2 * 3).long()


def sgd(model):
    return torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=5e-4)


class _TwoGroupStep(scotopic.Step):
    """Stands in for EIIL's first stage, which gives two groups."""

    def __call__(self, images, labels, groups):
        return super().__call__(images, labels, groups.clamp(max=1))


class Rig:
    """A model, an optimizer and a step, for a method or its name."""

    def __init__(self, method, model=None, *, options=None, **step_options):
        self.model = network() if model is None else model
        self.optimizer = sgd(self.model)
        if isinstance(method, str):
            run = {"groups": 4, "sizes": [900, 90, 9, 0], "steps": 40, "outputs": (3,)}
            with torch.random.fork_rng([]):
                torch.manual_seed(2)
                method = build_method(method, options or {}, **run)
        step = _TwoGroupStep if isinstance(method, EIIL) else scotopic.Step
        self.step = step(self.model, self.optimizer, method, **step_options)

    def state(self):
        parts = {"model": self.model.state_dict(), "method": self.step.method.state_dict()}
        return copy.deepcopy(parts | {"momentum": self.optimizer.state_dict()["state"]})

    def after(self, *batches):
        for one in batches:
            self.step(*one)
        return self.state()


def pairs(count=8, size=(20, 27), seed=0):
    """uint8 [N, H, W] twice: dim noisy inputs, and the smooth targets that they were made from."""
    rng = np.random.default_rng(seed)
    rows, columns = np.indices(size)
    waves = rng.uniform(0, 0.3, (2, count, 1, 1))
    targets = 128 + 100 * np.sin(waves[0] * rows + waves[1] * columns + 20 * waves[0])
    inputs = rng.normal(0.6 * targets + 20, 15).clip(0, 255)
    return inputs.round().astype(np.uint8), targets.round().astype(np.uint8)


def cells(count, side, seed=0):
    """Scenes [N, side, side] in 0..1: soft discs on a dim ground."""
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(rng.normal(size=(count, side, side)), (0, 6, 6), mode="wrap")
    return 0.1 + 0.8 / (1 + np.exp(-5 * (fields / fields.std() - 0.6)))


class Unchanged(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(()))

    def forward(self, images):
        return self.gain * images


def write_pairs(root, inputs, targets):
    for side, images in (("input", inputs), ("target", targets)):
        (root / side).mkdir(parents=True, exist_ok=True)
        for index, image in enumerate(images):
            imagecodecs.imwrite(root / side / f"{index}.png", image)
    return root
