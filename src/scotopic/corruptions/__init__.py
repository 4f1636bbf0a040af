"""Tensors in, tensors out: the corruptions, by name."""

from collections.abc import Sequence
from typing import Any, get_args

import torch
from torch import Tensor

from scotopic.corruptions.base import SEVERITIES, Corrupter, Corruption, ladder_for
from scotopic.corruptions.blur import DEFOCUS_BLUR, GAUSSIAN_BLUR, MOTION_BLUR, ZOOM_BLUR
from scotopic.corruptions.colour import BRIGHTNESS, CONTRAST, SATURATE
from scotopic.corruptions.elastic import ELASTIC_TRANSFORM
from scotopic.corruptions.fog import FOG
from scotopic.corruptions.frost import FROST
from scotopic.corruptions.glass import GLASS_BLUR
from scotopic.corruptions.jpeg import JPEG_COMPRESSION
from scotopic.corruptions.noise import GAUSSIAN_NOISE, IMPULSE_NOISE, SHOT_NOISE, SPECKLE_NOISE
from scotopic.corruptions.pixelate import PIXELATE
from scotopic.corruptions.snow import SNOW
from scotopic.corruptions.spatter import SPATTER
from scotopic.corruptions.streams import Streams
from scotopic.errors import InputError, suggest
from scotopic.options.checks import checked
from scotopic.options.train import COMMON_OPTIONS, Ladder

# The 15 that the mean corruption error averages, in the paper's order, and the four it holds out.
STANDARD = (
    "gaussian_noise",
    "shot_noise",
    "impulse_noise",
    "defocus_blur",
    "glass_blur",
    "motion_blur",
    "zoom_blur",
    "snow",
    "frost",
    "fog",
    "brightness",
    "contrast",
    "elastic_transform",
    "pixelate",
    "jpeg_compression",
)
EXTRA = ("speckle_noise", "gaussian_blur", "spatter", "saturate")

CORRUPTIONS: dict[str, Corruption[Any]] = {
    "gaussian_noise": GAUSSIAN_NOISE,
    "shot_noise": SHOT_NOISE,
    "impulse_noise": IMPULSE_NOISE,
    "defocus_blur": DEFOCUS_BLUR,
    "glass_blur": GLASS_BLUR,
    "motion_blur": MOTION_BLUR,
    "zoom_blur": ZOOM_BLUR,
    "snow": SNOW,
    "frost": FROST,
    "fog": FOG,
    "brightness": BRIGHTNESS,
    "contrast": CONTRAST,
    "elastic_transform": ELASTIC_TRANSFORM,
    "pixelate": PIXELATE,
    "jpeg_compression": JPEG_COMPRESSION,
    "speckle_noise": SPECKLE_NOISE,
    "gaussian_blur": GAUSSIAN_BLUR,
    "spatter": SPATTER,
    "saturate": SATURATE,
}


def corrupter_for(name: str, ladder: Ladder | None) -> Corrupter[Any] | None:
    """What a run's resolved options name. `none` has no ladder, and no corrupter."""
    return None if ladder is None else Corrupter(CORRUPTIONS[name], ladder)


def corrupt(
    batch: Tensor,
    corruption: str,
    severity: int | Sequence[int] | Tensor,
    ladder: Ladder | None = None,
    seed: int | None = None,
) -> Tensor:
    """A corrupted copy of `batch`, of the same shape, type and device.

    Args:
        batch: Floating-point images [N, C, H, W] in 0..1.
        corruption: One of Hendrycks and Dietterich's 19, such as `shot_noise` or `motion_blur`.
        severity: 0 (unchanged) to 5: one for all images, or one for each, [N].
        ladder: Which published constants. By default, those for the images' size.
        seed: The same seed gives the same pixels; each image of the batch gets its own noise.
            By default the seed is drawn from torch's global generator, so each call differs.
    """
    if corruption not in CORRUPTIONS:
        advice = suggest(str(corruption), CORRUPTIONS)
        raise InputError(f"There is no corruption {corruption!r}. {advice}")
    _check_images(batch)
    severities = _severities(severity, len(batch)).to(batch.device)
    # `checked` takes longer than corrupting a small image, so plainly good values go past it.
    if ladder not in (None, *get_args(Ladder)):
        ladder = checked("ladder", COMMON_OPTIONS["ladder"], ladder)
    if seed is not None and type(seed) is not int:
        seed = checked("seed", int, seed)
    corrupter = Corrupter(CORRUPTIONS[corruption], ladder or ladder_for(*batch.shape[2:]))
    corrupter.check(batch.shape[1:])
    seed = int(torch.randint(2**62, ())) if seed is None else seed
    streams = Streams.of(torch.arange(len(batch), device=batch.device), seed, "corrupt")
    precise = batch.detach().to(torch.promote_types(batch.dtype, torch.float32))
    return corrupter(precise, severities, streams).to(batch.dtype)


def _check_images(batch: Tensor) -> None:
    expected = "corrupt takes a floating-point tensor [N, C, H, W] with values in 0..1"
    if not isinstance(batch, Tensor):
        raise InputError(f"{expected}, not a {type(batch).__name__}. Use torch.as_tensor.")
    if not batch.is_floating_point():
        raise InputError(f"{expected}, not {batch.dtype}. Divide by the white level, such as 255.")
    if batch.ndim != 4 or 0 in batch.shape[1:]:
        raise InputError(f"{expected}, not {list(batch.shape)}. For one image, pass image[None].")
    if batch.shape[3] <= 4 < min(batch.shape[1:3]):
        raise InputError(
            f"{expected}, but {list(batch.shape)} seems to have its channels last. "
            "Pass batch.permute(0, 3, 1, 2)."
        )
    least, most = map(float, batch.detach().aminmax()) if len(batch) else (0, 0)
    if not 0 <= least <= most <= 1:
        raise InputError(
            f"{expected}, but these run from {least:g} to {most:g}. "
            "Corrupt before you normalise, and replace any NaN."
        )


def _severities(severity: int | Sequence[int] | Tensor, count: int) -> Tensor:
    problem = InputError(
        f"severity must be a whole number from 0 to 5, or {count} of them (one for each image), "
        f"not {severity!r}."
    )
    try:
        severities = torch.as_tensor(severity)
    except (TypeError, ValueError, RuntimeError):
        raise problem from None
    allowed = torch.arange(SEVERITIES, device=severities.device)
    if (
        severities.shape not in ((), (count,))
        or not (severities[..., None] == allowed).any(-1).all()
    ):
        raise problem
    return severities.long().expand(count)
