"""Image files that are to be copied one by one, each at its own size and depth."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from torch import Tensor

from scotopic.data.context import LoadContext
from scotopic.data.datasets import white
from scotopic.data.datasets.annotations.rows import CORNERS
from scotopic.data.datasets.dataset import UNCROPPED, ImageDataset
from scotopic.data.datasets.layouts import list_data
from scotopic.data.datasets.layouts.manifest_search import is_manifest
from scotopic.data.datasets.manifests.boxes import is_geometry
from scotopic.data.datasets.manifests.columns import is_reserved
from scotopic.data.datasets.manifests.files import TABLE_SUFFIXES, suffix_of
from scotopic.data.datasets.manifests.sizes import frames_of, in_pixels
from scotopic.data.datasets.sources import all_of
from scotopic.data.io.formats import npy
from scotopic.data.io.formats.decode import ImageFile, decode
from scotopic.data.io.images import FileImages
from scotopic.data.io.store import FACTS, Store, facts_of, survey, usable_image
from scotopic.data.io.walk import files_in, files_under, images_among, subfolders
from scotopic.data.pixels.arrays import to_unit
from scotopic.data.pixels.axes import channels_lead
from scotopic.data.pixels.white_level import values_of
from scotopic.errors import InputError, some
from scotopic.options.data import MANIFEST_OPTIONS


@dataclass(frozen=True)
class Originals:
    """`split` has their headers, their facts and their white level, but none of their pixels."""

    files: list[Path]
    names: list[Path]  # Relative to the folder that was given.
    rows: list[list[dict[str, str]]]  # The label, the split and so on, of the file or each box.
    split: ImageDataset
    axes: str | None

    @cached_property
    def columns(self) -> list[dict[str, str]]:
        return [rows[0] for rows in self.rows]

    def has_channels_first(self, row: int) -> bool:
        """Of an `.npy` file."""
        with self.files[row].open("rb") as file:
            is_npy = file.read(len(npy.SIGNATURE)) == npy.SIGNATURE
        shape = np.load(self.files[row], "r").shape if is_npy else ()
        return len(shape) == 3 and channels_lead(shape, self.axes)

    def white(self, row: int) -> float:
        """As a share of the largest value of the file's type."""
        return float(self.split.white_of(self.split.rows[row]))

    def image(self, row: int) -> Tensor:
        """[C, H, W] with white at 1. Floats and signed counts may go below zero."""
        pixels = decode(ImageFile(str(self.files[row])), self.axes)
        return to_unit(pixels).div_(self.white(row)).clamp_(max=1)


def originals(path: Path, context: LoadContext, *, labelled: bool) -> Originals:
    """The image at `path`, or those at any depth under it. Every one is decoded, as a check.

    If they must be `labelled`, a manifest that cannot be read is an error.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. Give an image file, or a folder of them.")
    found = images_among(list(files_under(path)), path, context) if path.is_dir() else [str(path)]
    if not found:
        raise InputError(f"{path} holds no images. Give an image file, or a folder of them.")
    root, known = (path, _columns(path, context, labelled)) if path.is_dir() else (path.parent, {})
    if known and is_manifest(path, context):
        listed = [file for file in found if Path(file).resolve() in known]
        if not listed:
            raise InputError(f"The manifest in {path} lists no image there. Give their folder.")
        if others := sorted({*found} - {*listed}):
            context.choices.append(f"Left out what the manifest does not list: {some(others)}.")
        found = listed
    store = _surveyed(FileImages(list(map(ImageFile, found)), None, context.options.axes), context)
    rows = np.flatnonzero(store.facts["usable"])
    split = ImageDataset(store, rows, np.zeros(len(rows), np.int64), (), {})
    split = white.apply_white_level(split, white.levels_of(split, context))
    white.check_range(split, "given", context, keeps_negatives=True)
    files = [Path(found[row]) for row in rows]
    columns = [known.get(file.resolve(), [{}]) for file in files]
    return Originals(
        files, [file.relative_to(root) for file in files], columns, split, context.options.axes
    )


def _surveyed(images: FileImages, context: LoadContext) -> Store:
    headers, facts, reasons = survey(images, context), np.zeros(len(images), FACTS), {}
    with context.bar() as bar:
        for row in bar.track(range(len(images)), description="checking images"):
            try:
                pixels = usable_image(images, row, images.header(row)[0])
            except InputError as error:
                reasons[images.name(row)] = str(error)
            else:
                values = values_of(pixels, int(headers["bits"][row]))
                facts[row] = (True, 0, *(one[0] for one in facts_of(pixels[None])), 0, values)
    if len(reasons) == len(images):
        raise InputError(all_of(reasons))
    if reasons and not context.options.skip_unreadable:
        raise InputError(f"{all_of(reasons)}\nTo go on without these, add --skip-unreadable.")
    if reasons:
        message = f"Skipped {len(reasons):,} unreadable: {some(reasons)}."
        context.note("unreadable", message, "scotopic inspect gives the causes.")
    return Store(images, headers, np.zeros((0, 1, 1, 1)), facts)


def _columns(
    folder: Path, context: LoadContext, labelled: bool
) -> dict[Path, list[dict[str, str]]]:
    """What a data set says of each file. Any other tree of images says nothing."""
    known: dict[Path, list[dict[str, str]]] = {}
    try:
        _, listings = list_data(folder, LoadContext(context.options))
    except InputError as error:
        named = any(getattr(context.options, name) for name in MANIFEST_OPTIONS)
        if named or (labelled and (is_manifest(folder, context) or subfolders(folder))):
            raise
        if _has_labels(folder, context):
            context.choices.append(f"No labels or splits are copied. {error}")
    else:
        for name, listing in listings.items():
            files = listing.images.files if isinstance(listing.images, FileImages) else ()
            frames = frames_of((file.path for file in files if file.box), context.options.axes)
            others = {key: one for key, one in listing.columns.items() if not is_reserved(key)}
            others.pop(UNCROPPED, None)
            if frames:  # The copies are upright, and their boxes are written anew.
                others = {key: one for key, one in others.items() if not is_geometry(key)}
            for row, file in enumerate(files):
                box = file.box and file.path in frames and in_pixels(file.box, frames[file.path])
                cells = {
                    "label": listing.classes[listing.labels[row]],
                    **({} if list(listings) == ["train"] else {"split": name}),
                    **dict(zip(CORNERS, (f"{n:.10g}" for n in box or ()), strict=False)),
                    **{key: str(values[row]) for key, values in others.items()},
                }
                rows = known.setdefault(Path(file.path).resolve(), [])
                rows += [cells] * (cells not in rows and (bool(frames) or not rows))
    return known


def _has_labels(folder: Path, context: LoadContext) -> bool:
    try:
        tables = any(suffix_of(Path(name)) in TABLE_SUFFIXES for name in files_in(folder))
        return tables or is_manifest(folder, context)
    except InputError:  # There are several.
        return True
