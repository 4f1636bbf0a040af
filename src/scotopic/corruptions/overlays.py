"""Find and remove what a camera stamps on its frames: a white information bar, or a timestamp.

An overlay is as bright at night as by day, so it says nothing about the light in the scene. The
functions here run inside models: they treat each image on its own, and export to ONNX.

Stored models depend on these rules. A change to them needs a new field in the model's config.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

_SMALLEST_SIDE = 16  # In a smaller image, an overlay cannot be told from the scene.
_MARGIN = 0.2  # The share of the height, at the top and at the bottom, that may hold an overlay.

_BAR_LEVEL = 0.65  # The least mean of a bar, including its dark text, as a share of white.
_BAR_STEP = 0.15  # The least drop in brightness from a bar to the scene beside it.
_BAR_WIDTH = 0.9  # The share of the columns that must show this drop.

_TEXT_LEVEL = 0.4  # The least brightness of text, as a share of white.
_TEXT_CONTRAST = 3  # Text is at least this many times as bright as the scene's highlights.
_TEXT_STROKES = 6  # A row of pixels through text crosses at least this many strokes.

_TINY = 1e-6


def overlay_mask(images: Tensor) -> Tensor:
    """Return a boolean mask [N, 1, H, W] of the overlays in `images` [N, C, H, W], in 0..1.

    A white bar is found in any frame. Bright text is found only in a frame that is much darker
    than the text, since elsewhere it hardly changes a measurement.
    """
    images = images.detach()
    height, width = images.shape[2:]
    if height < _SMALLEST_SIDE or width < _SMALLEST_SIDE:
        return torch.zeros_like(images[:, :1], dtype=torch.bool)
    margin = int(_MARGIN * height)
    middle = images[:, :, margin:-margin]
    text_level = (_TEXT_CONTRAST * highlights(middle)).clamp(min=_TEXT_LEVEL).view(-1, 1, 1, 1)
    top, bottom = (
        _bar_mask(edge) | _text_mask(edge[:, :, :margin], text_level)
        for edge in (images[:, :, : margin + 2], images[:, :, -margin - 2 :].flip(2))
    )
    return torch.cat([top, torch.zeros_like(middle[:, :1], dtype=torch.bool), bottom.flip(2)], 2)


def without_overlays(images: Tensor, mask: Tensor | None = None) -> Tensor:
    """Replace the overlays in `images` [N, C, H, W] with the mean colour of the rest of the image.

    An image without an overlay is returned unchanged. `mask` defaults to `overlay_mask(images)`.
    """
    mask = overlay_mask(images) if mask is None else mask
    scene = (~mask).to(images.dtype)
    return torch.where(mask, _channel_means(images * scene) / _channel_means(scene), images)


def highlights(images: Tensor) -> Tensor:
    """Estimate the brightness [N] of the bright parts of each image, as Σx² / Σx.

    This is a mean in which each value is weighted by itself, so that black areas do not count.
    """
    squares, values = (_channel_means(x).mean((1, 2, 3)) for x in (images.square(), images))
    return squares / values.clamp(min=_TINY)


def _bar_mask(edge: Tensor) -> Tensor:
    """Detect a white information bar at the edge of a frame, and return a mask of its rows.

    `edge` [N, C, R + 2, W] is a strip of the frame, with the outermost row first. The mask is
    [N, 1, R, 1]. A bar ends in a straight line across the whole frame, which a bright sky seldom
    does.
    """
    white = edge.amin(1, keepdim=True)
    rows = white[:, :, :-2]
    # The drop is measured over two rows, because resizing blurs the edge.
    drops = (rows - white[:, :, 2:] > _BAR_STEP).float().mean(3, keepdim=True)
    levels = rows.mean(3, keepdim=True)
    mean_so_far = levels.cumsum(2) / torch.ones_like(levels).cumsum(2)
    ends = ((drops >= _BAR_WIDTH) & (mean_so_far >= _BAR_LEVEL)).float()
    inside = ends.flip(2).cumsum(2).flip(2)
    with_blurred_row = torch.cat([inside[:, :, :1], inside[:, :, :-1]], 2)
    return with_blurred_row > 0


def _text_mask(edge: Tensor, level: Tensor) -> Tensor:
    """Detect bright text in `edge` [N, C, R, W], a strip from the top or bottom of a frame.

    Returns a mask [N, 1, R, W] of the pixels that are brighter than `level`, and their neighbours.
    It is all false for an image in which no row crosses enough bright strokes to be text.
    """
    bright = (edge.amax(1, keepdim=True) > level).float()
    strokes = (bright[..., 1:] - bright[..., :-1]).clamp(min=0).sum(3, keepdim=True)
    has_text = strokes.amax(2, keepdim=True) >= _TEXT_STROKES
    return has_text & (F.max_pool2d(bright, 3, stride=1, padding=1) > 0)


def _channel_means(images: Tensor) -> Tensor:
    """Average row by row, to [N, C, 1, 1], so that the rounding is the same in every batch."""
    return images.mean(3, keepdim=True).mean(2, keepdim=True)
