"""Read an old run's data by the rules that applied before format 3.

Those rules ignored rotations, tracks, empty images and some ways of naming splits. They are used
only to resume such a run and to recognise its images. All other data is read by the current rules.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from scotopic.data.datasets.dataset import ImageDataset, fingerprints
from scotopic.data.datasets.sources import Source
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.formats.suffixes import MICROSCOPE_SUFFIXES, VIDEO_SUFFIXES
from scotopic.data.io.images import FileImages
from scotopic.data.names import SPLITS
from scotopic.data.pixels.arrays import Shape
from scotopic.data.splits.seen import SeenImages
from scotopic.errors import InputError
from scotopic.runs.files import FORMAT

_LAST_FORMAT = 2  # The last format that used the earlier rules.
OTHER_PIXELS = (
    "The version that began this run misread some videos and microscopes' files, which give other "
    "pixels now."
)


def may_have_other_pixels(first_format: int, names: Iterable[str]) -> bool:
    """Return whether a run begun in `first_format` may have misread any of the images `names`.

    This concerns videos and microscope files, which older versions decoded differently.
    """
    # An image's name may continue after the file's suffix, with a time or a plane.
    suffixes = "|".join(map(re.escape, VIDEO_SUFFIXES + MICROSCOPE_SUFFIXES))
    pattern = re.compile(rf"({suffixes})\b", re.IGNORECASE)
    return has_earlier_rules(first_format) and any(map(pattern.search, names))


def has_earlier_rules(first_format: int) -> bool:
    """Return whether a run that began in `first_format` read its data by the earlier rules."""
    return first_format <= _LAST_FORMAT


@contextmanager
def reading_as(first_format: int) -> Iterator[None]:
    """Read all data inside the block by the rules of a run that began in `first_format`."""
    token = EARLIER_RULES.set(has_earlier_rules(first_format))
    try:
        yield
    finally:
        EARLIER_RULES.reset(token)


def format_in_use() -> int:
    """Return the format in which a new run begins.

    It is the current one, unless the run joins a comparison that began under the earlier rules.
    """
    return _LAST_FORMAT if EARLIER_RULES.get() else FORMAT


def source_by_earlier_rules(
    list_data: Callable[[], Source],
    first_format: int,
    shape: Shape,
    run_fingerprints: Mapping[str, str],
) -> Source | None:
    """List the data by the earlier rules, and return it if it is exactly what an old run read.

    `list_data` lists the data, `shape` is the image shape, and `run_fingerprints` are the run's
    hashes of its splits. Return None if those differ, or if the earlier rules make no difference.
    """
    known = {name: value for name, value in run_fingerprints.items() if name in SPLITS}
    with suppress(InputError):
        source = _list_by_earlier_rules(list_data, first_format) if known else None
        if source and source.listings.keys() == known.keys():
            # Read a copy, because reading adds notes and the caller may not need every split.
            trial = replace(source, context=replace(source.context, problems=[], choices=[]))
            if fingerprints(trial.read(shape)) == known:
                source.context.choices.append(
                    "The data is read as it was when the run began, so that its scores are "
                    "repeated. A new run may find other boxes or splits in it."
                )
                return source
    return None


def with_present_crops(
    seen: SeenImages, list_data: Callable[[], Source], first_format: int, shape: Shape
) -> SeenImages:
    """Return an old run's record `seen`, extended to the crops that the current rules take.

    The current rules may crop a file differently, and such crops of a file that the run saw must
    count as seen too. `list_data` lists the data under whichever rules are active.
    """
    with suppress(InputError):
        if source := _list_by_earlier_rules(list_data, first_format):
            earlier, present = source.read(shape).values(), list_data().read(shape).values()
            crops = {_crop_key(file) for split in earlier for file in _files(split)}
            extended = {}
            for name, ids in (("trained", seen.trained), ("validated", seen.validated)):
                paths = {
                    file.path for split in earlier for file in _files(_select_by_ids(split, ids))
                }
                for split in present:
                    moved = [
                        file.path in paths and _crop_key(file) not in crops
                        for file in _files(split)
                    ]
                    ids = np.union1d(ids, split.ids[moved])
                extended[name] = ids
            return replace(seen, trained=extended["trained"], validated=extended["validated"])
    return seen


def _list_by_earlier_rules(list_data: Callable[[], Source], first_format: int) -> Source | None:
    """List the data by the earlier rules, or return None if they make no difference."""
    if not has_earlier_rules(first_format):
        return None
    with reading_as(first_format):
        earlier = list_data()
    with suppress(InputError):  # The present rules may refuse what the earlier ones accepted.
        if not (rows := _comparable_listing(earlier)) or rows == _comparable_listing(list_data()):
            return None
    return earlier


def _comparable_listing(source: Source) -> dict[str, object]:
    """Return the files, classes and column names of each split, for comparing two listings."""
    return {
        name: (listing.images.files, listing.classes, set(listing.columns))
        for name, listing in source.listings.items()
        if isinstance(listing.images, FileImages)
    }


def _select_by_ids(split: ImageDataset, ids: NDArray[np.uint64]) -> ImageDataset:
    """Return the images of `split` whose content hashes are among `ids`."""
    return split.where(np.asarray(np.isin(split.ids, ids[ids != 0]).any(1)))


def _files(split: ImageDataset) -> list[ImageFile]:
    """Return the file of each image in `split`."""
    images = split.store.images
    assert isinstance(images, FileImages)
    return [images.files[row] for row in split.rows.tolist()]


def _crop_key(file: ImageFile) -> ImageFile:
    """Return `file` without its `origin`, so that identical crops compare equal."""
    return file._replace(origin="")
