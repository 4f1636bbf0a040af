"""The public function `scotopic.corrupt`, and the checks of its arguments."""

from collections.abc import Sequence
from typing import get_args

import torch
from torch import Tensor

from scotopic.corruptions.base import ladder_for
from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import corrupter_for
from scotopic.errors import InputError
from scotopic.options.checks import validate_option
from scotopic.options.corruptions import SEVERITIES
from scotopic.options.noise import NOISE_OPTIONS, Ladder
from scotopic.options.sensor import Sensor

_ROUNDING = 1e-5  # Resizing overshoots black and white by a rounding error.


def corrupt(
    batch: Tensor,
    corruption: str | Sensor,
    severity: int | Sequence[int] | Tensor,
    ladder: Ladder | None = None,
    seed: int | None = None,
) -> Tensor:
    """Return a corrupted copy of `batch` that is contiguous and has its shape, type and device.

    Args:
        batch: Floating-point images [N, C, H, W] in 0..1.
        corruption: `night`, or one of Hendrycks and Dietterich's 19 corruptions, such as
            `shot_noise` or `motion_blur`. To simulate a camera's noise, give a `Sensor`, or
            `sensor` for the default camera.
        severity: From 0 (unchanged) to 5. Give one number for all images, or one for each, [N].
        ladder: The set of published severity constants: `cifar`, `imagenet64` or `imagenet`.
            By default it is chosen from the size of the images.
        seed: The same seed gives the same pixels; each image of the batch gets its own noise.
            By default the seed is drawn from torch's global generator, so each call differs.
    """
    batch = _checked_images(batch)
    # MPS lacks the float64 that exact counts need.
    device = torch.device("cpu") if batch.is_mps else batch.device
    severities = _severities(severity, len(batch)).cpu()
    # `validate_option` takes longer than corrupting a small image, so obviously valid values
    # skip it.
    if ladder not in (None, *get_args(Ladder)):
        ladder = validate_option("ladder", NOISE_OPTIONS["ladder"], ladder)
    if seed is not None and type(seed) is not int:
        seed = validate_option("seed", int, seed)
    corrupter = corrupter_for(corruption, ladder or ladder_for(*batch.shape[2:]))
    corrupter.check(batch.shape[1:])
    seed = int(torch.randint(2**62, ())) if seed is None else seed
    streams = Streams.of(torch.arange(len(batch), device=device), seed, "corrupt")
    precise = batch.detach().to(device, torch.promote_types(batch.dtype, torch.float32))
    return corrupter(precise, severities, streams).to(batch.device, batch.dtype)


def _checked_images(batch: Tensor) -> Tensor:
    """Validate a batch of images, and return it contiguous and clamped to 0..1."""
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
    # The corruptions work on one channel at a time, so channels-last images are converted once,
    # here. Even the check of their range is several times as fast afterwards.
    batch = batch.contiguous()
    least, most = map(float, batch.detach().aminmax()) if len(batch) else (0, 0)
    if not -_ROUNDING <= least <= most <= 1 + _ROUNDING:
        raise InputError(
            f"{expected}, but these run from {least:.7g} to {most:.7g}. "
            "Corrupt before you normalise, and replace any NaN."
        )
    return batch if 0 <= least <= most <= 1 else batch.clamp(0, 1)


def _severities(severity: int | Sequence[int] | Tensor, count: int) -> Tensor:
    """Validate `severity`, and return it as a tensor with one value for each of `count` images."""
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
