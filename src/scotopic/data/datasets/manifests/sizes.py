"""Fit boxes to their images, which may have been resized or rotated since the boxes were drawn."""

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
# Resizing rounds the sides, so aspect ratios may differ by this many pixels of the smaller size.
_ROUNDING = 1.5
_SAMPLE = 200  # About this many files are opened to check that boxes are in pixels.
_FEWEST_BOXES = 5  # With fewer boxes than this, that check is skipped.


class Frame(NamedTuple):
    """The size and EXIF orientation of a whole image. The size is that of the upright picture."""

    width: int
    height: int
    orientation: int  # The EXIF code. From 5 to 8, the stored picture lies on its side.


def read_frame_sizes(paths: Iterable[str], axes: str | None) -> dict[str, Frame]:
    """Read each file's upright size and orientation from its header, and return them by path.

    Unreadable files are left out, because they are reported later, when they are decoded.
    """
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
    """Adjust each row's box to the current size and orientation of its image.

    Return the files with boxes in the coordinates of the upright images, and an error message by
    row for each box that was drawn on an image of another aspect ratio. `box_columns` are the
    indices of the columns that hold the boxes.
    """
    stated = _stated_sizes(table, files, box_columns)
    if not context.options.box_columns and (not stated or not table.export_format):
        _check_pixels(table, files, context, sized=bool(stated))
    files = _with_rotations(table, files, stated, context)
    frames = read_frame_sizes((files[row].path for row in stated), context.options.axes)
    known = {
        row: (box, size, frames[files[row].path])
        for row, size in stated.items()
        if (box := files[row].box) and files[row].path in frames
    }
    # If the table states the size of the stored, unrotated pixels, the annotation tool ignored
    # EXIF. However, some tools display the upright picture and still record that size, which shows
    # in boxes that extend beyond it.
    sideways = [entry for entry in known.values() if _is_sideways(*entry[1:])]
    as_stored = bool(sideways) and not any(_overruns(box, size) for box, size, _ in sideways)
    fitted, faults, changed = list(files), {}, set()
    for row, (box, size, frame) in known.items():
        turn = as_stored and frame.orientation in range(2, 9)
        if _is_sideways(size, frame):
            size = size if turn else size[::-1]
        elif not _same_aspect_ratio(size, frame[:2]):
            faults[row] = (
                f"its box was drawn on {size[0]:g}×{size[1]:g} pixels, and {files[row].path} has "
                f"{frame.width}×{frame.height}. Use the images that were annotated, or correct "
                "the stated size and the box."
            )
            continue
        elif frame.orientation >= 5 and frame.width != frame.height:
            turn = False  # This row states the upright size.
        if turn or size != frame[:2]:
            relative_box = _as_fractions(box, size)
            relative_box = _upright(relative_box, frame.orientation) if turn else relative_box
            fitted[row] = files[row]._replace(
                box=relative_box if box.relative else in_pixels(relative_box, frame)
            )
            changed.add(files[row].path)
    if changed:
        context.choices.append(
            f"{len(changed):,} images have been resized or turned since the boxes in "
            f"{table.path.name} were drawn, so the boxes were adjusted to match."
        )
    return fitted, faults


def _with_rotations(
    table: Table, files: Sequence[ImageFile], stated: Mapping[int, Size], context: LoadContext
) -> list[ImageFile]:
    """Return `files` with each rotated box replaced by the axis-aligned box around it.

    `stated` holds the image size that the table gives for each row, where it gives one.
    """
    angles = {row: angle for row, angle in rotations_in(table).items() if files[row].box}
    unsized = (files[row].path for row in angles if row not in stated)
    frames, turned = read_frame_sizes(unsized, context.options.axes), list(files)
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
    """Return `box` in pixels of `frame`, converting it if its coordinates are fractions."""
    sides = (frame.width, frame.height) * 2 if box.relative else (1,) * 4
    left, top, right, bottom = (
        round(edge * side, 4) for edge, side in zip(box[:4], sides, strict=True)
    )
    return Box(left, top, right, bottom)


def _stated_sizes(
    table: Table, files: Sequence[ImageFile], box_columns: Sequence[int]
) -> dict[int, Size]:
    """Return, by row, the width and height of the image on which the table says a box was drawn."""
    for prefix in _PREFIXES:
        columns = [table.matching([prefix + name]) for name in ("width", "height")]
        if any(len(matches) != 1 or matches[0] in box_columns for matches in columns):
            continue
        sizes, is_box_size = {}, True
        for row, (cells, file) in enumerate(zip(table.rows, files, strict=True)):
            try:
                width, height = (float(cells[matches[0]].replace(",", ".")) for matches in columns)
            except ValueError:
                continue
            if (box := file.box) and 1 <= width < 2**31 and 1 <= height < 2**31:
                sizes[row] = width, height
                gaps = (width - box.right + box.left, height - box.bottom + box.top)
                is_box_size &= max(map(abs, gaps)) <= 1
        # Columns named just width and height may give the size of the box itself.
        return {} if is_box_size and not prefix else sizes
    return {}


def _check_pixels(
    table: Table, files: Sequence[ImageFile], context: LoadContext, *, sized: bool
) -> None:
    """Raise an error if the boxes are implausible as pixel coordinates of these images.

    They may be percentages, or may have been drawn on larger images. `sized` says whether the table
    states the image sizes, which rules out the second case.
    """
    boxes = {file.box for file in files if file.box and not file.box.relative}
    if len(boxes) < _FEWEST_BOXES:
        return
    sample = files[:: max(1, len(files) // _SAMPLE)]
    frames = read_frame_sizes((file.path for file in sample), context.options.axes)
    pairs = [(file.box, frames[file.path]) for file in sample if file.box and file.path in frames]
    override_hint = "If they are right as they are, name their columns with --box-columns."
    small = max(max(box[:4]) for box in boxes) <= 100 + 1e-3
    if small and pairs and all(min(frame[:2]) >= 200 for _, frame in pairs):
        raise InputError(
            f"All boxes in {table.path} lie in the top left 100 pixels of far larger images, so "
            f"they may be in per cent. If so, divide them by 100. {override_hint}"
        )
    # Objects that are merely cut off by the frame would also give negative coordinates.
    beyond = sum(_overruns(box, frame[:2]) for box, frame in pairs)
    if not sized and beyond > max(2, len(pairs) / 5) and min(min(box[:2]) for box in boxes) >= 0:
        raise InputError(
            f"Many boxes in {table.path} reach beyond their images, as if drawn on larger ones. "
            "Add the image size that they were drawn on, in the columns image_width and "
            f"image_height. {override_hint}"
        )


def _overruns(box: Box, size: Size) -> bool:
    """Return whether `box` passes the right or bottom edge of an image of `size` by over 5%."""
    return max(_as_fractions(box, size)[2:4]) > 1.05


def _same_aspect_ratio(first: Size, second: Size) -> bool:
    """Return whether two sizes have the same aspect ratio, up to rounding."""
    small, large = sorted((first, second))
    return abs(small[0] * large[1] - small[1] * large[0]) <= _ROUNDING * max(large)


def _is_sideways(size: Size, frame: Frame) -> bool:
    """Return whether the stated `size` matches the image only before its EXIF quarter turn."""
    turned = frame.orientation >= 5 and _same_aspect_ratio(size[::-1], frame[:2])
    return turned and not _same_aspect_ratio(size, frame[:2])


def _as_fractions(box: Box, size: Size) -> Box:
    """Return `box` with its coordinates as fractions of an image of `size`."""
    width, height = (1, 1) if box.relative else size
    return Box(box.left / width, box.top / height, box.right / width, box.bottom / height, True)


def _upright(box: Box, orientation: int) -> Box:
    """Map a box in fractions of the stored picture to the picture after its EXIF `orientation`."""
    left, top, right, bottom = box[:4]
    if orientation >= 5:
        left, top, right, bottom = top, left, bottom, right
    if orientation in (2, 3, 6, 7):
        left, right = 1 - right, 1 - left
    if orientation in (3, 4, 7, 8):
        top, bottom = 1 - bottom, 1 - top
    return Box(left, top, right, bottom, True)
