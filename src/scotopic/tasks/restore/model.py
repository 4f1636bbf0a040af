"""An image-to-image network with its normalisation: what is trained, saved and loaded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.data.pixels.tensors import check_in_range
from scotopic.data.pixels.white_level import Levels
from scotopic.errors import InputError
from scotopic.models.factories import imported_factory
from scotopic.models.float32 import without_tf32
from scotopic.models.layout import LaidOut
from scotopic.models.unet import STRIDE, UNet
from scotopic.options.models import UNET, check_restores
from scotopic.options.train import Brightness
from scotopic.tasks.restore.bad_planes import with_sound_neighbours
from scotopic.tasks.restore.detail import grain, surroundings
from scotopic.tasks.restore.grid import without_grid
from scotopic.tasks.restore.tone import Tone, moments
from scotopic.tasks.restore.windows import window

Source = Literal["pairs", "clean", "noisy"]
Apply = Callable[[Callable[[Tensor], Tensor], Tensor], Tensor]  # Runs a network on images.

_STRIDE_OF_OTHERS = 32
_DETAIL = 4  # Grains, which the network takes for 1.
_TILE, _MARGIN = 1024, 96  # `unet` sees less than the margin to each side.


@dataclass(frozen=True)
class Scale:
    """Of the inputs, or of the targets."""

    mean: Sequence[float]  # For each channel, with white at 1.
    std: Sequence[float]
    white: float  # As a share of the largest value of `bits`.
    bits: int  # 0 for floats.
    peak: float | None = None  # Training's brightest value.
    black: float = 0  # Where simulated noise takes the light to start, with white at 1.
    deep: float | None = None  # As in `Levels`.

    @classmethod
    def of(cls, mean: list[float], std: list[float], levels: Levels, black: float) -> Self:
        return cls(mean, std, levels.white, levels.bits or 0, levels.peak, black, levels.deep)

    @property
    def levels(self) -> Levels:
        peak = math.inf if self.peak is None else self.peak
        return Levels(self.white, self.bits, peak, deep=self.deep)


@dataclass(frozen=True)
class RestorerConfig:
    model: str
    inputs: Scale
    targets: Scale
    source: Source  # What it learned from.
    brightness: Brightness = "fixed"
    tone: Tone | None = None  # Where the brightness is estimated.
    width: int = 32  # Of `unet`.
    depth: int = 1  # The planes that it takes: one, and its neighbours.
    axis: str = ""  # Along which they lay in training, such as Z.
    spacing: float | None = None  # Between them: µm or seconds.
    movie_filter: bool = False  # Whether time series get it, in place of the network.
    gated: bool = False  # Whether `unet` has a gate. One that follows the brightness always has.

    @property
    def channels(self) -> int:
        return len(self.inputs.mean)

    @property
    def alike(self) -> bool:
        """Whether inputs and targets are in the same units."""
        return (self.inputs.bits, self.inputs.white) == (self.targets.bits, self.targets.white)


class Restorer(LaidOut):
    """Inputs [N, C, H, W] of any size, with white at 1, to standardised targets.

    It also takes windows [N, depth·C, H, W]: a plane, and then its neighbours.
    A patch may bring the `grain` of its whole image as one more channel.
    """

    means: Tensor  # [2, C, 1, 1]: the inputs', and the targets'.
    stds: Tensor

    def __init__(self, config: RestorerConfig) -> None:
        super().__init__()
        self.config, channels = config, config.channels
        self._follows = config.brightness == "follow"
        check_restores(config.model)
        if config.model == UNET:
            gated = self._follows or config.gated
            gate = (0.5 if config.source == "noisy" else 1) if gated else None
            self.network = UNet(channels, config.width, config.depth, gate)
            self._stride = STRIDE
        else:
            shape = (config.depth * channels, 2 * _STRIDE_OF_OTHERS, 2 * _STRIDE_OF_OTHERS)
            self.network = imported_factory(config.model, dense=True)(shape, channels)
            self._stride = _STRIDE_OF_OTHERS
        self._lay_out(own_code=config.model != UNET)
        sides = (config.inputs, config.targets)
        for name, values in (("means", [s.mean for s in sides]), ("stds", [s.std for s in sides])):
            self.register_buffer(name, torch.tensor(values)[..., None, None], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[1] > self.config.depth * self.config.channels:
            return self._standard(images[:, :-1], images[:, -1:, :1, :1])
        return self._standard(images, self._grain(images))

    def _grain(self, images: Tensor) -> Tensor | None:
        return grain(images[:, : self.config.channels]) if self._follows else None

    def restored(
        self,
        images: Tensor,
        apply: Apply = lambda run, images: run(images),
        grains: Tensor | None = None,
    ) -> Tensor:
        """Restore whole images. The result has the targets' white at 1, and is not clipped.

        `grains` replace those that would be measured on the images.
        """
        if images.shape[1] > self.config.channels:
            images = with_sound_neighbours(images, self.config.depth)
        scale = grains if grains is not None and self._follows else self._grain(images)
        run = partial(self._unit, scale=scale)
        if tone := self.config.tone:
            mean, std = moments(images)
            outputs = apply(run, (images - mean) / std)
            outputs = without_grid(outputs) if self.config.model == UNET else outputs
            return tone.applied(outputs * std + mean, images)
        outputs = apply(run, images)
        if self.config.source != "noisy":
            return outputs
        own = images[:, : outputs.shape[1]]
        shown = own.amax((2, 3), keepdim=True) > own.amin((2, 3), keepdim=True)
        removed = (own - outputs) * shown  # A blank plane takes nothing from its neighbours.
        return own - removed + removed.mean((2, 3), keepdim=True)  # Noise has a mean of zero.

    def restored_stacks(self, stacks: Tensor) -> Tensor:
        """As `restored`, for [N, C, Z, H, W]."""
        count, _, length = stacks.shape[:3]
        places = window(torch.arange(length), length, self.config.depth)
        windows = stacks.transpose(1, 2)[:, places].flatten(2, 3).flatten(0, 1)
        return torch.unflatten(self.restored(windows), 0, (count, length)).transpose(1, 2)

    def in_tiles(self, images: Tensor, grains: Tensor | None = None) -> Tensor:
        """As `restored`, in bounded memory."""
        return self.restored(
            images, lambda run, each: in_tiles(run, each, self.means.device), grains
        )

    def _unit(self, images: Tensor, scale: Tensor | None) -> Tensor:
        return self._standard(images, scale) * self.stds[1] + self.means[1]

    def _standard(self, images: Tensor, scale: Tensor | None) -> Tensor:
        depth, (_, channels, height, width) = self.config.depth, images.shape
        if channels < depth * self.config.channels:  # A plane without neighbours.
            images = images.repeat(1, depth, 1, 1)
        right, below = (
            (side + self._stride - 1) // self._stride * self._stride - side
            for side in (width, height)
        )
        mean, std = (one[0].repeat(depth, 1, 1) for one in (self.means, self.stds))
        padded = F.pad((images - mean) / std, (0, right, 0, below), "replicate")
        if scale is None:
            return self._run(padded)[:, :, :height, :width]
        # The network sees only detail, in units of the grain. So it knows neither gain nor offset.
        light, unit = surroundings(padded), _DETAIL * scale.to(std.device) / std.mean()
        if depth > 1:  # With a light for each plane, coarse noise could not be averaged over them.
            light = torch.stack(light.chunk(depth, 1)).mean(0)
        outputs = self._run((padded - light.repeat(1, depth, 1, 1)) / unit) * unit + light
        return outputs[:, :, :height, :width]

    def _run(self, images: Tensor) -> Tensor:
        outputs: Tensor = self.network(images.clone(memory_format=self._layout))
        return outputs


class LoadedRestorer(Restorer):
    """Images [N, C, H, W] as `read_image` gives them, to what it would give for their targets.

    It also takes stacks [N, C, Z, H, W], and then uses each plane's neighbours.
    """

    @property
    def levels(self) -> Levels:
        return self.config.inputs.levels

    def forward(self, images: Tensor) -> Tensor:
        config = self.config
        if (
            images.ndim not in (4, 5)
            or not images.is_floating_point()
            or images.shape[1] != config.channels
        ):
            raise InputError(
                f"The model takes floating-point images [N, {config.channels}, H, W], not "
                f"{images.dtype} {list(images.shape)}. For one file, pass "
                "scotopic.read_image(path)[None]."
            )
        check_in_range(images, self.levels)
        restore = self.restored if images.ndim == 4 else self.restored_stacks
        return restore(images / self.levels.as_read) * config.targets.levels.as_read


@torch.no_grad()
@without_tf32()
def in_tiles(
    restore: Callable[[Tensor], Tensor],
    images: Tensor,
    device: torch.device | str,
    tile: int = _TILE,
) -> Tensor:
    """`restore(images)`, in bounded memory. Each tile is given a margin, which is then cut off."""
    result, (height, width) = None, images.shape[2:]
    for top in range(0, height, tile):
        for left in range(0, width, tile):
            above, before = min(top, _MARGIN), min(left, _MARGIN)
            part = images[
                ..., top - above : top + tile + _MARGIN, left - before : left + tile + _MARGIN
            ]
            inner = restore(part.to(device))[..., above : above + tile, before : before + tile]
            if result is None:
                result = images.new_empty(*inner.shape[:2], height, width)
            result[..., top : top + tile, left : left + tile] = inner
    assert result is not None
    return result
