"""Read a run's own data by the rules that held before format 3.

Those rules ignored rotations, tracks, empty images and some ways of naming splits. They serve only
to resume such a run and to recognise its images. All other data is read by the present rules.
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

_LAST_FORMAT = 2  # The last that had the earlier rules.
OTHER_PIXELS = (
    "The version that began this run misread some videos and microscopes' files, which give other "
    "pixels now."
)


def may_have_other_pixels(first_format: int, names: Iterable[str]) -> bool:
    """Tell whether any of these images is in a format that such a run may have misread."""
    # An image's name may go on after its file's, with a time or a plane.
    suffixes = "|".join(map(re.escape, VIDEO_SUFFIXES + MICROSCOPE_SUFFIXES))
    pattern = re.compile(rf"({suffixes})\b", re.IGNORECASE)
    return has_earlier_rules(first_format) and any(map(pattern.search, names))


def has_earlier_rules(first_format: int) -> bool:
    """Tell whether a run that began in this format read its data by other rules."""
    return first_format <= _LAST_FORMAT


@contextmanager
def reading_as(first_format: int) -> Iterator[None]:
    """Read all data as a run that began in this format does."""
    token = EARLIER_RULES.set(has_earlier_rules(first_format))
    try:
        yield
    finally:
        EARLIER_RULES.reset(token)


def format_in_use() -> int:
    """Return the format that a new run begins in, which is earlier in a stored comparison."""
    return _LAST_FORMAT if EARLIER_RULES.get() else FORMAT


def own_source(
    list_data: Callable[[], Source], first_format: int, shape: Shape, prints: Mapping[str, str]
) -> Source | None:
    """List the data by the earlier rules, if that gives exactly the fingerprints of the run."""
    known = {name: value for name, value in prints.items() if name in SPLITS}
    with suppress(InputError):
        source = _listed_earlier(list_data, first_format) if known else None
        if source and source.listings.keys() == known.keys():
            # Reading adds notes, and the caller reads only the splits that it needs.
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
    """Extend a run's record to the crops that the present rules take from the files that it saw."""
    with suppress(InputError):
        if source := _listed_earlier(list_data, first_format):
            earlier, present = source.read(shape).values(), list_data().read(shape).values()
            crops = {_crop(file) for split in earlier for file in _files(split)}
            extended = {}
            for name, ids in (("trained", seen.trained), ("validated", seen.validated)):
                paths = {file.path for split in earlier for file in _files(_among(split, ids))}
                for split in present:
                    moved = [
                        file.path in paths and _crop(file) not in crops for file in _files(split)
                    ]
                    ids = np.union1d(ids, split.ids[moved])
                extended[name] = ids
            return replace(seen, trained=extended["trained"], validated=extended["validated"])
    return seen


def _listed_earlier(list_data: Callable[[], Source], first_format: int) -> Source | None:
    """List the data by the earlier rules, or return None if they make no difference."""
    if not has_earlier_rules(first_format):
        return None
    with reading_as(first_format):
        earlier = list_data()
    with suppress(InputError):  # The present rules may refuse what the earlier ones accepted.
        if not (rows := _rows(earlier)) or rows == _rows(list_data()):
            return None
    return earlier


def _rows(source: Source) -> dict[str, object]:
    return {
        name: (listing.images.files, listing.classes, set(listing.columns))
        for name, listing in source.listings.items()
        if isinstance(listing.images, FileImages)
    }


def _among(split: ImageDataset, ids: NDArray[np.uint64]) -> ImageDataset:
    return split.where(np.asarray(np.isin(split.ids, ids[ids != 0]).any(1)))


def _files(split: ImageDataset) -> list[ImageFile]:
    images = split.store.images
    assert isinstance(images, FileImages)
    return [images.files[row] for row in split.rows.tolist()]


def _crop(file: ImageFile) -> ImageFile:
    return file._replace(origin="")
