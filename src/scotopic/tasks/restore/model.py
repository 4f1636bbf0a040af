"""The restoration model: an image-to-image network together with its normalisation."""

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
from scotopic.models.factories import import_network_factory
from scotopic.models.float32 import without_tf32
from scotopic.models.layout import MemoryFormatModule
from scotopic.models.unet import STRIDE, UNet
from scotopic.options.models import UNET, check_restores
from scotopic.options.train import Brightness
from scotopic.tasks.restore.bad_planes import repair_neighbours
from scotopic.tasks.restore.detail import grain, local_brightness
from scotopic.tasks.restore.grid import without_grid
from scotopic.tasks.restore.tone import Tone, moments
from scotopic.tasks.restore.windows import window

Source = Literal["pairs", "clean", "noisy"]
# A function that runs a network on images, for example all at once or tile by tile.
Apply = Callable[[Callable[[Tensor], Tensor], Tensor], Tensor]

_CUSTOM_MODEL_STRIDE = 32  # A user's own network gets images padded to a multiple of this.
# The network's input is scaled so that this many times the image's `grain` is 1.
_GRAINS_PER_UNIT = 4
# In pixels. The receptive field of `unet` reaches less than the margin to each side.
_TILE, _MARGIN = 1024, 96


@dataclass(frozen=True)
class Scale:
    """The value range and the normalisation of a model's inputs, or of its targets."""

    mean: Sequence[float]  # One for each channel, in units where the white level is 1.
    std: Sequence[float]
    white: float  # The white level, as a fraction of the largest value that `bits` can hold.
    bits: int  # The bit depth of the training files, or 0 for floats.
    peak: float | None = None  # The brightest value in the training files.
    # The value that simulated noise treats as no light, in units where the white level is 1.
    black: float = 0
    # The white level of a few high-bit-depth files among mostly 8-bit ones. See `Levels`.
    deep: float | None = None

    @classmethod
    def of(cls, mean: list[float], std: list[float], levels: Levels, black: float) -> Self:
        """Build a scale from channel statistics, the files' white `levels` and a black level."""
        return cls(mean, std, levels.white, levels.bits or 0, levels.peak, black, levels.deep)

    @property
    def levels(self) -> Levels:
        """Return the white level, bit depth and peak of the training files as `Levels`."""
        peak = math.inf if self.peak is None else self.peak
        return Levels(self.white, self.bits, peak, deep=self.deep)


@dataclass(frozen=True)
class RestorerConfig:
    """The settings that are saved with a restoration model and needed to rebuild it."""

    model: str
    inputs: Scale
    targets: Scale
    source: Source  # The kind of data that the model was trained on.
    brightness: Brightness = "fixed"
    tone: Tone | None = None  # Predicts each output's brightness, if `brightness` is "estimate".
    width: int = 32  # The base number of feature channels of `unet`.
    depth: int = 1  # The number of input planes: the one to restore and its neighbours.
    axis: str = ""  # The axis, such as Z, along which the neighbours lay in training.
    spacing: float | None = None  # The distance between those planes, in µm or seconds.
    # Whether time series are denoised by the movie filter instead of the network.
    movie_filter: bool = False
    gated: bool = False  # Whether `unet` has a gate. With `brightness` "follow", it always has one.

    @property
    def channels(self) -> int:
        return len(self.inputs.mean)

    @property
    def alike(self) -> bool:
        """Return whether inputs and targets have the same bit depth and white level."""
        return (self.inputs.bits, self.inputs.white) == (self.targets.bits, self.targets.white)


class Restorer(MemoryFormatModule):
    """A network that restores images, wrapped in the normalisation of its inputs and targets.

    Calling it maps inputs [N, C, H, W] of any size, scaled so that white is 1, to standardised
    targets. The loss is computed on those. Use `restored` to get finished images.

    It also takes windows [N, depth·C, H, W], which hold a plane followed by its neighbours. A
    training patch may carry the `grain` (the size of the finest detail) of its whole image as one
    extra channel.
    """

    means: Tensor  # [2, C, 1, 1]: the inputs' channel means, then the targets'.
    stds: Tensor

    def __init__(self, config: RestorerConfig) -> None:
        super().__init__()
        self.config, channels = config, config.channels
        self._follows_brightness = config.brightness == "follow"
        check_restores(config.model)
        if config.model == UNET:
            gated = self._follows_brightness or config.gated
            gate = (0.5 if config.source == "noisy" else 1) if gated else None
            self.network = UNet(channels, config.width, config.depth, gate)
            self._stride = STRIDE
        else:
            shape = (config.depth * channels, 2 * _CUSTOM_MODEL_STRIDE, 2 * _CUSTOM_MODEL_STRIDE)
            self.network = import_network_factory(config.model, dense=True)(shape, channels)
            self._stride = _CUSTOM_MODEL_STRIDE
        self._lay_out(own_code=config.model != UNET)
        sides = (config.inputs, config.targets)
        for name, values in (("means", [s.mean for s in sides]), ("stds", [s.std for s in sides])):
            self.register_buffer(name, torch.tensor(values)[..., None, None], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Return the standardised outputs [N, C, H, W] for a batch of images or windows."""
        if images.shape[1] > self.config.depth * self.config.channels:
            return self._run_standardised(images[:, :-1], images[:, -1:, :1, :1])
        return self._run_standardised(images, self._grain(images))

    def _grain(self, images: Tensor) -> Tensor | None:
        """Measure each image's `grain` (roughly its noise level), or return None if it is unused.

        Only a model with the brightness mode "follow" scales its inputs by it.
        """
        return grain(images[:, : self.config.channels]) if self._follows_brightness else None

    def restored(
        self,
        images: Tensor,
        apply: Apply = lambda run, images: run(images),
        grains: Tensor | None = None,
    ) -> Tensor:
        """Restore whole images [N, C, H, W], or the first plane of each window of neighbours.

        The result is scaled so that the targets' white is 1, and is not clipped. A model that was
        trained on noisy images alone keeps the mean of each channel.

        Args:
            images: The inputs, scaled so that their white is 1.
            apply: Called as `apply(network, images)` to run the network, for example in tiles.
            grains: The `grain` [N, 1, 1, 1] of each image. By default it is measured on `images`.
        """
        if images.shape[1] > self.config.channels:
            images = repair_neighbours(images, self.config.depth)
        scale = grains if grains is not None and self._follows_brightness else self._grain(images)
        run = partial(self._run_in_target_units, scale=scale)
        if tone := self.config.tone:
            mean, std = moments(images)
            outputs = apply(run, (images - mean) / std)
            outputs = without_grid(outputs) if self.config.model == UNET else outputs
            return tone.applied(outputs * std + mean, images)
        outputs = apply(run, images)
        if self.config.source != "noisy":
            return outputs
        inputs = images[:, : outputs.shape[1]]
        has_content = inputs.amax((2, 3), keepdim=True) > inputs.amin((2, 3), keepdim=True)
        # A blank plane takes nothing from its neighbours.
        removed = (inputs - outputs) * has_content
        # Noise has a mean of zero, so the mean of what was removed is given back.
        return inputs - removed + removed.mean((2, 3), keepdim=True)

    def restored_stacks(self, stacks: Tensor) -> Tensor:
        """Restore each plane of `stacks` [N, C, Z, H, W] with the help of its neighbours.

        The result has the same shape, and the units of `restored`.
        """
        count, _, length = stacks.shape[:3]
        places = window(torch.arange(length), length, self.config.depth)
        windows = stacks.transpose(1, 2)[:, places].flatten(2, 3).flatten(0, 1)
        return torch.unflatten(self.restored(windows), 0, (count, length)).transpose(1, 2)

    def in_tiles(self, images: Tensor, grains: Tensor | None = None) -> Tensor:
        """Restore images as `restored` does, but tile by tile to limit the memory used."""
        return self.restored(
            images, lambda run, inputs: in_tiles(run, inputs, self.means.device), grains
        )

    def _run_in_target_units(self, images: Tensor, scale: Tensor | None) -> Tensor:
        """Run the network, and return outputs that are scaled so that the targets' white is 1."""
        return self._run_standardised(images, scale) * self.stds[1] + self.means[1]

    def _run_standardised(self, images: Tensor, scale: Tensor | None) -> Tensor:
        """Normalise and pad `images`, run the network, and return standardised outputs.

        If `scale` gives each image's grain, the local mean is subtracted before the network and
        added back after it, and the remaining detail is divided by a multiple of the grain.
        """
        depth, (_, channels, height, width) = self.config.depth, images.shape
        # A plane without neighbours stands in for them itself.
        if channels < depth * self.config.channels:
            images = images.repeat(1, depth, 1, 1)
        right, below = (
            (side + self._stride - 1) // self._stride * self._stride - side
            for side in (width, height)
        )
        mean, std = (statistic[0].repeat(depth, 1, 1) for statistic in (self.means, self.stds))
        padded = F.pad((images - mean) / std, (0, right, 0, below), "replicate")
        if scale is None:
            return self._run(padded)[:, :, :height, :width]
        # The network sees only detail, in units of the grain, so its result does not depend on the
        # image's gain or offset.
        local_mean, unit = (
            local_brightness(padded),
            _GRAINS_PER_UNIT * scale.to(std.device) / std.mean(),
        )
        # All planes share one local mean. With one each, coarse noise could not be averaged over
        # them.
        if depth > 1:
            local_mean = torch.stack(local_mean.chunk(depth, 1)).mean(0)
        outputs = self._run((padded - local_mean.repeat(1, depth, 1, 1)) / unit) * unit + local_mean
        return outputs[:, :, :height, :width]

    def _run(self, images: Tensor) -> Tensor:
        """Run the bare network on a copy of `images` in its preferred memory layout."""
        outputs: Tensor = self.network(images.clone(memory_format=self._layout))
        return outputs


class LoadedRestorer(Restorer):
    """A trained restoration model as `scotopic.load` returns it.

    It takes images [N, C, H, W] in the units of `read_image`, and returns restored images in the
    units that `read_image` would give for their targets. It also takes stacks [N, C, Z, H, W], and
    then uses each plane's neighbours.
    """

    @property
    def levels(self) -> Levels:
        """Return the white level and bit depth of the inputs that the model was trained on."""
        return self.config.inputs.levels

    def forward(self, images: Tensor) -> Tensor:
        """Check the shape and the range of `images`, and return them restored."""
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
    """Apply `restore` to `images` tile by tile on `device`, and return the assembled result.

    This limits the memory used. Each tile of `tile` × `tile` pixels is given a margin for context,
    which is then cut off.
    """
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
