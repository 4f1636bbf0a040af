"""Animated GIF, WebP and PNG files, through Pillow."""

from contextlib import suppress

import numpy as np
from PIL import Image, ImageSequence

from scotopic.data.io.formats.picture import check_size
from scotopic.data.io.formats.pillow import shown
from scotopic.data.io.formats.timeline import Timeline
from scotopic.data.pixels.arrays import Pixels

_SUFFIXES, _FORMATS = (".gif", ".webp", ".apng"), ("GIF", "WEBP", "PNG")
_USUAL_DELAY = 100  # Milliseconds, for a frame that states none.


def is_animation(path: str) -> bool:
    if path.lower().endswith(_SUFFIXES):
        with suppress(Exception), Image.open(path, formats=_FORMATS) as image:
            return bool(getattr(image, "is_animated", False))
    return False


def animation_timeline(path: str) -> Timeline:
    """Add up the frames' delays. Pillow gives a delay only once it has decoded the frame."""
    with Image.open(path, formats=_FORMATS) as image:
        check_size(3, image.height, image.width)
        delays = [0]
        for frame in ImageSequence.Iterator(image):
            frame.load()
            delays.append(frame.info.get("duration") or _USUAL_DELAY)
        return Timeline(np.cumsum(delays[:-1]) / 1000, (3, image.height, image.width))


class AnimationDecoder:
    """An open animation. Pillow goes on from the last frame read, unless asked for an earlier."""

    def __init__(self, path: str) -> None:
        self._image = Image.open(path, formats=_FORMATS)

    def read(self, index: int) -> Pixels:
        self._image.seek(index)
        return shown(self._image.convert("RGBA"))

    def close(self) -> None:
        self._image.close()
