"""List the image files that `scotopic corrupt` copies, each at its own size and bit depth."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from torch import Tensor

from scotopic.data.context import LoadContext
from scotopic.data.datasets import white
from scotopic.data.datasets.annotations.rows import CORNERS
from scotopic.data.datasets.dataset import SOURCE_FILE, ImageDataset
from scotopic.data.datasets.layouts import list_data
from scotopic.data.datasets.layouts.manifest_search import is_manifest
from scotopic.data.datasets.manifests.boxes import is_geometry
from scotopic.data.datasets.manifests.columns import is_reserved
from scotopic.data.datasets.manifests.files import TABLE_SUFFIXES, suffix_of
from scotopic.data.datasets.manifests.sizes import in_pixels, read_frame_sizes
from scotopic.data.datasets.sources import format_failures
from scotopic.data.io.formats import npy
from scotopic.data.io.formats.decode import ImageFile, decode
from scotopic.data.io.images import FileImages
from scotopic.data.io.store import FACTS, Store, facts_of, read_headers, usable_image
from scotopic.data.io.walk import files_in, files_under, images_among, subfolders
from scotopic.data.pixels.arrays import to_unit
from scotopic.data.pixels.axes import channels_lead
from scotopic.data.pixels.white_level import pixel_statistics
from scotopic.errors import InputError, abbreviated_list
from scotopic.options.data import MANIFEST_OPTIONS


@dataclass(frozen=True)
class Originals:
    """The source image files from which corrupted copies are made, with their metadata.

    `split` holds the files' headers, pixel statistics and white levels, but no pixels: `image`
    decodes one file at a time.
    """

    files: list[Path]
    names: list[Path]  # Each file's path, relative to the folder that the user gave.
    # Each file's manifest rows (label, split and other columns): one row, or one for each of its
    # boxes.
    rows: list[list[dict[str, str]]]
    split: ImageDataset
    axes: str | None

    @cached_property
    def columns(self) -> list[dict[str, str]]:
        """Return each file's label, split and other metadata, from its first manifest row."""
        return [rows[0] for rows in self.rows]

    def has_channels_first(self, row: int) -> bool:
        """Return whether the file at `row` is an `.npy` array that is stored as [C, H, W]."""
        with self.files[row].open("rb") as file:
            is_npy = file.read(len(npy.SIGNATURE)) == npy.SIGNATURE
        shape = np.load(self.files[row], "r").shape if is_npy else ()
        return len(shape) == 3 and channels_lead(shape, self.axes)

    def white(self, row: int) -> float:
        """Return the white level of the file at `row`, as a fraction of its type's maximum."""
        return float(self.split.white_levels_of(self.split.rows[row]))

    def image(self, row: int) -> Tensor:
        """Decode the file at `row` into a tensor [C, H, W], scaled so that white is 1.

        Values are clipped at 1. Those of float and signed integer files may be negative.
        """
        pixels = decode(ImageFile(str(self.files[row])), self.axes)
        return to_unit(pixels).div_(self.white(row)).clamp_(max=1)


def list_originals(path: Path, context: LoadContext, *, labelled: bool) -> Originals:
    """List the image at `path`, or all images at any depth under it, with their metadata.

    Every file is decoded once, to check that it is usable. If `labelled` is true, labels that
    cannot be read are an error. Otherwise the files are listed without labels.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. Give an image file, or a folder of them.")
    paths = images_among(list(files_under(path)), path, context) if path.is_dir() else [str(path)]
    if not paths:
        raise InputError(f"{path} holds no images. Give an image file, or a folder of them.")
    root, rows_by_file = (
        (path, _manifest_rows(path, context, labelled)) if path.is_dir() else (path.parent, {})
    )
    if rows_by_file and is_manifest(path, context):
        listed = [file for file in paths if Path(file).resolve() in rows_by_file]
        if not listed:
            raise InputError(
                f"The manifest in {path} lists no image there. Give the folder that contains the "
                "images that it lists."
            )
        if unlisted := sorted({*paths} - {*listed}):
            context.choices.append(
                f"Left out what the manifest does not list: {abbreviated_list(unlisted)}."
            )
        paths = listed
    store = _check_and_measure(
        FileImages(list(map(ImageFile, paths)), None, context.options.axes), context
    )
    rows = np.flatnonzero(store.facts["usable"])
    split = ImageDataset(store, rows, np.zeros(len(rows), np.int64), (), {})
    split = white.apply_white_level(split, white.training_levels(split, context))
    white.check_range(split, "given", context, keeps_negatives=True)
    files = [Path(paths[row]) for row in rows]
    columns = [rows_by_file.get(file.resolve(), [{}]) for file in files]
    return Originals(
        files, [file.relative_to(root) for file in files], columns, split, context.options.axes
    )


def _check_and_measure(images: FileImages, context: LoadContext) -> Store:
    """Decode each file to check it, and return a store with its statistics but no pixels."""
    headers, facts, reasons = read_headers(images, context), np.zeros(len(images), FACTS), {}
    with context.bar() as bar:
        for row in bar.track(range(len(images)), description="checking images"):
            try:
                pixels = usable_image(images, row, images.header(row)[0])
            except InputError as error:
                reasons[images.name(row)] = str(error)
            else:
                values = pixel_statistics(pixels, int(headers["bits"][row]))
                facts[row] = (
                    True,
                    0,
                    *(statistic[0] for statistic in facts_of(pixels[None])),
                    0,
                    values,
                )
    if len(reasons) == len(images):
        raise InputError(format_failures(reasons))
    if reasons and not context.options.skip_unreadable:
        raise InputError(
            f"{format_failures(reasons)}\nTo go on without these, add --skip-unreadable."
        )
    if reasons:
        message = f"Skipped {len(reasons):,} unreadable files: {abbreviated_list(reasons)}."
        context.note("unreadable", message, "Run scotopic inspect on the data to see why.")
    return Store(images, headers, np.zeros((0, 1, 1, 1)), facts)


def _manifest_rows(
    folder: Path, context: LoadContext, labelled: bool
) -> dict[Path, list[dict[str, str]]]:
    """Return the manifest rows (label, split, box and other columns) of each file in `folder`.

    The result is empty if the folder holds images that do not form a labelled dataset.
    """
    rows_by_file: dict[Path, list[dict[str, str]]] = {}
    try:
        _, listings = list_data(folder, LoadContext(context.options))
    except InputError as error:
        has_manifest_options = any(getattr(context.options, name) for name in MANIFEST_OPTIONS)
        if has_manifest_options or (
            labelled and (is_manifest(folder, context) or subfolders(folder))
        ):
            raise
        if _has_labels(folder, context):
            context.choices.append(f"No labels or splits are copied. {error}")
    else:
        for name, listing in listings.items():
            files = listing.images.files if isinstance(listing.images, FileImages) else ()
            frames = read_frame_sizes(
                (file.path for file in files if file.box), context.options.axes
            )
            others = {
                key: values for key, values in listing.columns.items() if not is_reserved(key)
            }
            others.pop(SOURCE_FILE, None)
            if frames:  # The copies are saved upright, so their boxes are written afresh.
                others = {key: values for key, values in others.items() if not is_geometry(key)}
            for row, file in enumerate(files):
                box = file.box and file.path in frames and in_pixels(file.box, frames[file.path])
                cells = {
                    "label": listing.classes[listing.labels[row]],
                    **({} if list(listings) == ["train"] else {"split": name}),
                    **dict(zip(CORNERS, (f"{edge:.10g}" for edge in box or ()), strict=False)),
                    **{key: str(values[row]) for key, values in others.items()},
                }
                rows = rows_by_file.setdefault(Path(file.path).resolve(), [])
                if cells not in rows and (frames or not rows):
                    rows.append(cells)
    return rows_by_file


def _has_labels(folder: Path, context: LoadContext) -> bool:
    """Return whether `folder` contains a table or an annotation export."""
    try:
        tables = any(suffix_of(Path(name)) in TABLE_SUFFIXES for name in files_in(folder))
        return tables or is_manifest(folder, context)
    except InputError:  # The folder holds several manifests.
        return True
