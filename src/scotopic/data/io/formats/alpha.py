"""Lay a picture with transparency on a background, as a viewer does."""

import numpy as np

from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import InputError

_NEARLY_WHITE = 0.9


def flattened(pixels: Pixels, *, premultiplied: bool = False) -> Pixels:
    """`pixels` [H, W, C + 1], whose last channel is alpha, as [H, W, C] of the same type.

    The background is white, or black if what is drawn is so nearly white that it would vanish.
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
    cover = (alpha / np.float32(white)).clip(0, 1)
    drawn = colours * (cover > 0 if premultiplied else cover).astype(np.float32)
    if drawn.min(2).mean() <= _NEARLY_WHITE * white * cover.mean():
        drawn += white * (1 - cover)
    return np.asarray(drawn if white == 1 else drawn.round().clip(0, white), pixels.dtype)
