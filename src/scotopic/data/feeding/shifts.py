"""Random shifts by whole pixels, which leave each pixel's noise as it is."""

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.corruptions.streams import Streams


def shifted(images: Tensor, share: float, streams: Streams) -> Tensor:
    """Each of `images` [N, C, H, W], moved by up to `share` of each side; edges are mirrored."""
    count, _, height, width = images.shape
    down, across = round(share * height), round(share * width)
    padded = F.pad(images, (across, across, down, down), mode="reflect")
    choices = torch.tensor([2 * down + 1, 2 * across + 1])
    top, left = (streams.uniform(2).double() * choices).long().unbind(1)
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    return windows[torch.arange(count), :, top, left].contiguous()
