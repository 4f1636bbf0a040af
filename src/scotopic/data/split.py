"""Labelled images, and the names that people give to splits."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from scotopic.data.pixels import Pixels, to_unit

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}

_CHUNK_VALUES = 2**19  # Larger chunks fall out of the processor's cache, and run slower.


@dataclass(frozen=True)
class Split:
    """`pixels` [N, C, H, W], and `labels` [N] that index `classes`."""

    pixels: Pixels
    labels: Tensor
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def shape(self) -> tuple[int, int, int]:
        """One image's (C, H, W)."""
        _, channels, height, width = self.pixels.shape
        return channels, height, width

    def images(self, ids: Tensor) -> Tensor:
        """float32 [n, C, H, W] in 0..1."""
        return to_unit(self.pixels[ids.numpy()])

    def chunks(self) -> Iterator[Tensor]:
        """All ids in order, as many at a time as a forward pass takes comfortably."""
        yield from torch.arange(len(self)).split(chunk_size(self.shape))

    def subset(self, keep: Tensor) -> Self:
        """The images for which `keep` [N] is true."""
        if keep.all():
            return self
        return replace(self, pixels=self.pixels[keep.numpy()], labels=self.labels[keep])

    def counts(self) -> dict[str, int]:
        counts = self.labels.bincount(minlength=len(self.classes)).tolist()
        return dict(zip(self.classes, counts, strict=True))

    def fingerprint(self) -> str:
        """Changes with any pixel, label or class name, or with the order."""
        header = json.dumps([self.classes, self.pixels.shape, self.pixels.dtype.name])
        digest = hashlib.sha256(header.encode())
        digest.update(self.labels.numpy().tobytes())
        for ids in self.chunks():
            digest.update(np.ascontiguousarray(self.pixels[ids.numpy()]).data)
        return digest.hexdigest()[:32]


def chunk_size(shape: Sequence[int]) -> int:
    return max(1, _CHUNK_VALUES // int(np.prod(shape)))
