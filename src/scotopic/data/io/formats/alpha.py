"""Composite a picture with transparency onto a background, as an image viewer does."""

import numpy as np

from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import InputError

_NEARLY_WHITE = 0.9


def composite_alpha(pixels: Pixels, *, premultiplied: bool = False) -> Pixels:
    """Composite `pixels` [H, W, C + 1], whose last channel is alpha, onto a plain background.

    Return [H, W, C] of the same dtype. The background is white, or black if the visible content is
    so nearly white that it would vanish. `premultiplied` says that the colours have already been
    multiplied by alpha.
    """
    colours, alpha = pixels[..., :-1], pixels[..., -1:]
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
    if alpha.min() >= white:
        return colours
    if not alpha.any() and (colours != colours[0, 0]).any():
        raise InputError(
            "it is wholly transparent, with a picture hidden underneath. "
            "Save it without its alpha channel, or remove it."
        )
    opacity = (alpha / np.float32(white)).clip(0, 1)
    drawn = colours * (opacity > 0 if premultiplied else opacity).astype(np.float32)
    if drawn.min(2).mean() <= _NEARLY_WHITE * white * opacity.mean():
        drawn += white * (1 - opacity)
    return np.asarray(drawn if white == 1 else drawn.round().clip(0, white), pixels.dtype)
