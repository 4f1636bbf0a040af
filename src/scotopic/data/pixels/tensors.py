"""Check and resize image tensors inside a model, as the neighbouring modules do for arrays."""

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.data.pixels.arrays import TINT, TINTED_SHARE
from scotopic.data.pixels.white_level import BYTE, ROUNDING, WORD, Levels
from scotopic.data.pixels.windows import WINDOWS, Proportions
from scotopic.errors import InputError

_FAR_TOO_BRIGHT = 2  # Input whose mean exceeds this multiple of white is refused.


def has_values(images: Tensor) -> bool:
    """Return whether `images` hold concrete values that Python code can inspect.

    They do not on the meta device, or while a model is exported, compiled, traced or run by `vmap`.
    """
    symbolic = torch.compiler.is_compiling() or torch._C._is_tracing() or images.is_meta
    return not (symbolic or torch._C._functorch.is_functorch_wrapped_tensor(images))


def is_grey(image: Tensor) -> bool:
    """Return whether an image [3, H, W] in 0..1 is grey, by the rule of `arrays.holds_grey`."""
    tinted = image.amax(0) - image.amin(0) > (image.mean().abs() / 10).clamp(max=TINT)
    return bool(tinted.float().mean() <= TINTED_SHARE)


def check_in_range(images: Tensor, levels: Levels) -> None:
    """Raise `InputError` if a loaded model's input is clearly on the wrong intensity scale.

    `levels` describe the scale that the model was trained on.
    """
    if not has_values(images) or not images.numel():
        return
    images, white = images.detach(), levels.as_read
    mean, low, top = (float(statistic) for statistic in (images.mean(), *images.aminmax()))
    faint = low < top <= min(ROUNDING, white / BYTE - 1e-9) and (
        white >= BYTE or not levels.counted
    )
    # Refuse 8-bit counts that were saved in a 16-bit file, but accept a very dark frame.
    if faint and not levels.counted:
        faint = levels.bits == 8 and float((images * WORD + 0.1).frac().max()) < 0.2
    if faint or mean > _FAR_TOO_BRIGHT * white * levels.ceiling / levels.level:
        raise InputError(
            f"These images average {mean:.3g}, and the model takes values from 0 to {white:.4g}. "
            "Read files with scotopic.read_image(path, like=model). Divide arrays of 8-bit values "
            "by 255, and of 16-bit ones by 65535."
        )


def stretched(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize a batch [N, C, H, W] to `size` (H, W), with the filter of `resize_to_shape`."""
    if images.shape[2:] == size:
        return images
    if size[1] == 1 < size[0]:  # torch's antialiased kernel gives wrong values for one column.
        return stretched(images.mT, (1, size[0])).mT
    # MPS lacks the antialiased kernel in some releases. Only shrinking needs it.
    antialias = not images.is_mps or images.shape[2] > size[0] or images.shape[3] > size[1]
    source = images.cpu() if images.is_mps and antialias else images
    resized: Tensor = F.interpolate(source, size, mode="bilinear", antialias=antialias)
    return resized.to(images.device) if images.is_mps else resized


def windows(images: Tensor, size: tuple[int, int], proportions: Proportions) -> Tensor:
    """Resize a batch [N, C, H, W] and crop it into windows of the model's input `size`.

    Return [1, N, C, *size] if the images' aspect ratio is within `proportions`. Otherwise return
    [3, N, C, *size]: windows at one end of the frame, in its middle and at the other end.
    """
    height, width = proportions.cover(images.shape[2:], size, torch.sym_min, torch.sym_max)
    source = images.cpu() if images.is_mps else images  # MPS lacks the antialiased kernel.
    covering = F.interpolate(source, (height, width), mode="bilinear", antialias=True)
    count = 1 + (WINDOWS - 1) * torch.sym_min(1, height - size[0] + width - size[1])
    parts = []
    for index in range(WINDOWS):
        part = covering
        for axis, whole, side in ((2, height, size[0]), (3, width, size[1])):
            start = index * (whole - side) // (WINDOWS - 1)
            part = part.index_select(axis, torch.arange(side, device=part.device) + start)
        parts.append(part)
    indices = torch.arange(count, device=covering.device)
    return torch.stack(parts).index_select(0, indices).to(images.device)
