"""Read animated GIF, WebP and PNG files with Pillow."""

from contextlib import suppress

import numpy as np
from PIL import Image, ImageSequence

from scotopic.data.io.formats.picture import check_size
from scotopic.data.io.formats.pillow import visible_pixels
from scotopic.data.io.formats.timeline import Timeline
from scotopic.data.pixels.arrays import Pixels

_SUFFIXES, _FORMATS = (".gif", ".webp", ".apng"), ("GIF", "WEBP", "PNG")
_USUAL_DELAY = 100  # Milliseconds, for a frame that states none.


def is_animation(path: str) -> bool:
    """Return whether `path` is a .gif, .webp or .apng file with more than one frame."""
    if path.lower().endswith(_SUFFIXES):
        with suppress(Exception), Image.open(path, formats=_FORMATS) as image:
            return bool(getattr(image, "is_animated", False))
    return False


def animation_timeline(path: str) -> Timeline:
    """Return the times and the shape of an animation's frames.

    Every frame is decoded, because Pillow only reports a frame's delay after decoding it.
    """
    with Image.open(path, formats=_FORMATS) as image:
        check_size(3, image.height, image.width)
        delays = [0]
        for frame in ImageSequence.Iterator(image):
            frame.load()
            delays.append(frame.info.get("duration") or _USUAL_DELAY)
        return Timeline(np.cumsum(delays[:-1]) / 1000, (3, image.height, image.width))


class AnimationDecoder:
    """A reader of frames from an open animation.

    Pillow continues from the last frame that was read, so reading in order is fastest.
    """

    def __init__(self, path: str) -> None:
        self._image = Image.open(path, formats=_FORMATS)

    def read(self, index: int) -> Pixels:
        """Return frame `index` as [H, W, 3], with transparency composited onto a background."""
        self._image.seek(index)
        return visible_pixels(self._image.convert("RGBA"))

    def close(self) -> None:
        self._image.close()
