"""A contact sheet: pictures in a grid, with a title for each row and column."""

import io
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_SIDE, _GAP, _TEXT = 160, 4, 14


def sheet_png(
    rows: Sequence[tuple[str, Sequence[NDArray[np.float32]]]], heads: Sequence[str]
) -> bytes:
    """Draw pictures in a titled grid, and return it as a PNG.

    `rows` holds each row's title and pictures, and `heads` the columns' titles. Each picture is
    [C, H, W] in 0..1. Unless C is 3, the channels are averaged.
    """
    font = ImageFont.load_default(_TEXT)
    left = math.ceil(max(font.getlength(title) for title, _ in rows)) + 4 * _GAP
    tiles = [list(map(_tile, pictures)) for _, pictures in rows]
    height = max(2 * _TEXT, *(row[0].height for row in tiles))
    top, step, down = _TEXT + 3 * _GAP, _SIDE + _GAP, height + _GAP
    sheet = Image.new("RGB", (left + step * len(heads), top + down * len(rows)), "white")
    draw = ImageDraw.Draw(sheet)
    for column, head in enumerate(heads):
        draw.text((left + step * column + _SIDE / 2, top / 2), head, "black", font, "mm")
    for row, (title, _) in enumerate(rows):
        draw.text((2 * _GAP, top + down * row + height / 2), title, "black", font, "lm")
        for column, tile in enumerate(tiles[row]):
            x, y = (_SIDE - tile.width) // 2, (height - tile.height) // 2
            sheet.paste(tile, (left + step * column + x, top + down * row + y))
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()


def _tile(picture: NDArray[np.float32]) -> Image.Image:
    """Resize a picture to fit one cell, by nearest neighbour so that its noise stays visible."""
    values = picture.transpose(1, 2, 0) if len(picture) == 3 else picture.mean(0)
    image = Image.fromarray((values * 255).round().astype(np.uint8))
    width, height = (max(1, side * _SIDE // max(image.size)) for side in image.size)
    return image.resize((width, height), Image.Resampling.NEAREST)
