"""Fit boxes to their images, which may have been resized or turned since the boxes were drawn."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests.rotations import rotated, rotations_in
from scotopic.data.datasets.manifests.table import Table
from scotopic.data.io.formats.clips import is_clip
from scotopic.data.io.formats.decode import Box, ImageFile, opened_picture
from scotopic.errors import InputError

Size = tuple[float, float]  # Width and height.

_PREFIXES = ("image", "img", "original", "")
_ROUNDING = 1.5  # Pixels of the smaller of two sizes, by which resizing may change the proportions.
_SAMPLE, _FEWEST = 200, 5


class Frame(NamedTuple):
    """A whole image file. Its size is that of the upright picture."""

    width: int
    height: int
    orientation: int  # As in EXIF: from 5 on, the stored picture lies on its side.


def frames_of(paths: Iterable[str], axes: str | None) -> dict[str, Frame]:
    """From the headers. Files that cannot be read are left out, for decoding to name."""
    frames = {}
    for path in dict.fromkeys(paths):
        try:
            with opened_picture(
                ImageFile(path, time=0.0 if is_clip(path) else None), axes
            ) as picture:
                _, height, width = picture.shape
                size = (height, width) if 5 <= picture.orientation <= 8 else (width, height)
                frames[path] = Frame(*size, picture.orientation)
        except InputError:
            continue
    return frames


def fitted_boxes(
    table: Table, files: Sequence[ImageFile], box_columns: Sequence[int], context: LoadContext
) -> tuple[list[ImageFile], dict[int, str]]:
    """The files with boxes for their upright pictures; and by row, why some have none that fits."""
    stated = _stated_sizes(table, files, box_columns)
    if not context.options.box_columns and (not stated or not table.form):
        _check_pixels(table, files, context, sized=bool(stated))
    files = _with_rotations(table, files, stated, context)
    frames = frames_of((files[row].path for row in stated), context.options.axes)
    known = {
        row: (box, size, frames[files[row].path])
        for row, size in stated.items()
        if (box := files[row].box) and files[row].path in frames
    }
    # The size of the stored pixels shows that the tool ignored EXIF. But some tools show the
    # upright picture and still note that size, and then their boxes overrun it.
    sideways = [one for one in known.values() if _is_sideways(*one[1:])]
    as_stored = bool(sideways) and not any(_overruns(box, size) for box, size, _ in sideways)
    fitted, faults, changed = list(files), {}, set()
    for row, (box, size, frame) in known.items():
        turn = as_stored and frame.orientation in range(2, 9)
        if _is_sideways(size, frame):
            size = size if turn else size[::-1]
        elif not _alike(size, frame[:2]):
            faults[row] = (
                f"its box was drawn on {size[0]:g}×{size[1]:g} pixels, and {files[row].path} has "
                f"{frame.width}×{frame.height}. Use the images that were annotated, or correct "
                "the stated size and the box."
            )
            continue
        elif frame.orientation >= 5 and frame.width != frame.height:
            turn = False  # This row states the upright size.
        if turn or size != frame[:2]:
            shares = _shares(box, size)
            shares = _upright(shares, frame.orientation) if turn else shares
            fitted[row] = files[row]._replace(
                box=shares if box.relative else in_pixels(shares, frame)
            )
            changed.add(files[row].path)
    if changed:
        context.choices.append(
            f"{len(changed):,} images have been resized or turned since the boxes in "
            f"{table.path.name} were drawn, and the boxes follow them."
        )
    return fitted, faults


def _with_rotations(
    table: Table, files: Sequence[ImageFile], stated: Mapping[int, Size], context: LoadContext
) -> list[ImageFile]:
    """Replace each rotated box by the upright one around it."""
    angles = {row: angle for row, angle in rotations_in(table).items() if files[row].box}
    unsized = (files[row].path for row in angles if row not in stated)
    frames, turned = frames_of(unsized, context.options.axes), list(files)
    at_corner = bool(table.matching(["original_width"]))  # Only Label Studio writes that column.
    for row, degrees in angles.items():
        file = files[row]
        if file.box and (size := stated.get(row) or frames.get(file.path)):
            box = rotated(file.box, degrees, size[:2], at_corner=at_corner)
            turned[row] = file._replace(box=box)
    if angles:
        pivot = "top left corners" if at_corner else "centres"
        context.choices.append(
            f"{len(angles):,} boxes in {table.path.name} are turned clockwise about their {pivot}, "
            "by the degrees in the column rotation. If it means something else, rename it."
        )
    return turned


def in_pixels(box: Box, frame: Frame) -> Box:
    sides = (frame.width, frame.height) * 2 if box.relative else (1,) * 4
    left, top, right, bottom = (round(n * side, 4) for n, side in zip(box[:4], sides, strict=True))
    return Box(left, top, right, bottom)


def _stated_sizes(
    table: Table, files: Sequence[ImageFile], box_columns: Sequence[int]
) -> dict[int, Size]:
    """By row, the size of the image on which its box was drawn."""
    for prefix in _PREFIXES:
        columns = [table.matching([prefix + name]) for name in ("width", "height")]
        if any(len(found) != 1 or found[0] in box_columns for found in columns):
            continue
        sizes, of_the_box = {}, True
        for row, (cells, file) in enumerate(zip(table.rows, files, strict=True)):
            try:
                width, height = (float(cells[found[0]].replace(",", ".")) for found in columns)
            except ValueError:
                continue
            if (box := file.box) and 1 <= width < 2**31 and 1 <= height < 2**31:
                sizes[row] = width, height
                gaps = (width - box.right + box.left, height - box.bottom + box.top)
                of_the_box &= max(map(abs, gaps)) <= 1
        # A bare width and height may be those of the box itself.
        return {} if of_the_box and not prefix else sizes
    return {}


def _check_pixels(
    table: Table, files: Sequence[ImageFile], context: LoadContext, *, sized: bool
) -> None:
    """Refuse boxes that cannot well be in pixels of these images."""
    boxes = {file.box for file in files if file.box and not file.box.relative}
    if len(boxes) < _FEWEST:
        return
    sample = files[:: max(1, len(files) // _SAMPLE)]
    frames = frames_of((file.path for file in sample), context.options.axes)
    pairs = [(file.box, frames[file.path]) for file in sample if file.box and file.path in frames]
    trust = "If they are right as they are, name their columns with --box-columns."
    small = max(max(box[:4]) for box in boxes) <= 100 + 1e-3
    if small and pairs and all(min(frame[:2]) >= 200 for _, frame in pairs):
        raise InputError(
            f"All boxes in {table.path} lie in the top left 100 pixels of far larger images, so "
            f"they may be in per cent. If so, divide them by 100. {trust}"
        )
    # Objects that leave the frame do so on every side.
    beyond = sum(_overruns(box, frame[:2]) for box, frame in pairs)
    if not sized and beyond > max(2, len(pairs) / 5) and min(min(b[:2]) for b in boxes) >= 0:
        raise InputError(
            f"Many boxes in {table.path} reach beyond their images, as if drawn on larger ones. "
            f"Add the size that they were drawn on, as image_width and image_height. {trust}"
        )


def _overruns(box: Box, size: Size) -> bool:
    return max(_shares(box, size)[2:4]) > 1.05


def _alike(first: Size, second: Size) -> bool:
    """Whether the two have the same proportions."""
    small, large = sorted((first, second))
    return abs(small[0] * large[1] - small[1] * large[0]) <= _ROUNDING * max(large)


def _is_sideways(size: Size, frame: Frame) -> bool:
    turned = frame.orientation >= 5 and _alike(size[::-1], frame[:2])
    return turned and not _alike(size, frame[:2])


def _shares(box: Box, size: Size) -> Box:
    width, height = (1, 1) if box.relative else size
    return Box(box.left / width, box.top / height, box.right / width, box.bottom / height, True)


def _upright(shares: Box, orientation: int) -> Box:
    """From the stored picture to the upright one."""
    left, top, right, bottom = shares[:4]
    if orientation >= 5:
        left, top, right, bottom = top, left, bottom, right
    if orientation in (2, 3, 6, 7):
        left, right = 1 - right, 1 - left
    if orientation in (3, 4, 7, 8):
        top, bottom = 1 - bottom, 1 - top
    return Box(left, top, right, bottom, True)
